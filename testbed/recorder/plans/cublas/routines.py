"""The table of BLAS routines: parameters in order, element types and operand shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Shape:
    """A matrix, or a vector when `cols` is None. `diagonal` maps (j, ld) to an element's index."""

    rows: int
    cols: int | None = None
    diagonal: Callable[[int, int], int] | None = None


Shapes = Callable[[Sizes], dict[str, Shape]]


@dataclass(frozen=True)
class Routine:
    """One family of functions.

    `name` has `{}` where the type prefix goes. `types` maps each prefix to element types: first
    the default, then `parameter=type` exceptions; a list of them is a function that takes its
    types as arguments. A parameter ending in `:r` is real, and one in `[]` is a pointer array.
    """

    family: str
    name: str
    types: Mapping[str, list[str]]
    parameters: str
    writes: str
    shapes: Shapes


REAL = {"S": ["f32"], "D": ["f64"]}
COMPLEX = {"C": ["c32"], "Z": ["c64"]}
ALL = REAL | COMPLEX
REAL_SCALAR = {"Cs": ["c32"], "Zd": ["c64"]}
REAL_RESULT = REAL | {"Sc": ["c32"], "Dz": ["c64"]}
LOWER_CASE = {prefix.lower(): kinds for prefix, kinds in ALL.items()}
HALF = {"H": ["f16"]}
MIXED_GEMV = {
    "HSH": ["f32 A=f16 x=f16 y=f16"],
    "HSS": ["f32 A=f16 x=f16"],
    "TST": ["f32 A=bf16 x=bf16 y=bf16"],
    "TSS": ["f32 A=bf16 x=bf16"],
}
SINGLE_COMPLEX = {"C": ["c32"]}
COMPLEX_EX = {"C": ["c32", "c32 A=ci8 B=ci8"]}
REAL_EX = {"": ["f32", "f64", "f16 exec=f32", "bf16 exec=f32"]}
VECTOR_EX = {"": [*REAL_EX[""], "c32", "c64"]}
SCALED_EX = {"": ["f32", "f64", "c32", "c64", "f32 x=f16 y=f16", "f32 x=bf16 y=bf16"]}
NORM_EX = {"": [*REAL_EX[""], "c32 result=f32 exec=f32", "c64 result=f64 exec=f64"]}
ROT_EX = {"": [*VECTOR_EX[""], "c32 s=f32", "c64 s=f64"]}


def vectors(s: Sizes) -> dict[str, Shape]:
    return {"x": Shape(s["n"]), "y": Shape(s["n"])}


def general(s: Sizes) -> dict[str, Shape]:
    x, y = (s["m"], s["n"]) if s["trans"] else (s["n"], s["m"])
    return {"A": Shape(s["m"], s["n"]), "x": Shape(x), "y": Shape(y)}


def general_band(s: Sizes) -> dict[str, Shape]:
    return general(s) | {"A": Shape(s["kl"] + s["ku"] + 1, s["n"])}


def dominant(n: int) -> Shape:
    return Shape(n, n, lambda j, ld: j * ld + j)


def square(s: Sizes) -> dict[str, Shape]:
    """The same order stored in full (`A`) and packed (`AP`)."""
    n, upper = s["n"], s["uplo"] == 1

    def packed_diagonal(j: int, _: int) -> int:
        return j * (j + 3) // 2 if upper else j * (2 * n - j + 1) // 2

    return vectors(s) | {"A": dominant(n), "AP": Shape(n * (n + 1) // 2, None, packed_diagonal)}


def band(s: Sizes) -> dict[str, Shape]:
    row = s["k"] if s["uplo"] == 1 else 0
    return vectors(s) | {"A": Shape(s["k"] + 1, s["n"], lambda j, ld: j * ld + row)}


def outer(s: Sizes) -> dict[str, Shape]:
    return {"A": Shape(s["m"], s["n"]), "x": Shape(s["m"]), "y": Shape(s["n"])}


def stored(transposed: int, rows: int, cols: int) -> Shape:
    return Shape(cols, rows) if transposed else Shape(rows, cols)


def product(s: Sizes) -> dict[str, Shape]:
    m, n, k = s["m"], s["n"], s["k"]
    return {"A": stored(s["transa"], m, k), "B": stored(s["transb"], k, n), "C": Shape(m, n)}


def rank_k(s: Sizes) -> dict[str, Shape]:
    factor = stored(s["trans"], s["n"], s["k"])
    return {"A": factor, "B": factor, "C": Shape(s["n"], s["n"])}


def sided(s: Sizes) -> dict[str, Shape]:
    full = Shape(s["m"], s["n"])
    return {"A": dominant(s["n"] if s["side"] else s["m"]), "B": full, "C": full}


def matrix_sum(s: Sizes) -> dict[str, Shape]:
    m, n = s["m"], s["n"]
    return {"A": stored(s["transa"], m, n), "B": stored(s["transb"], m, n), "C": Shape(m, n)}


def diagonal_product(s: Sizes) -> dict[str, Shape]:
    full = Shape(s["m"], s["n"])
    return {"A": full, "x": Shape(s["n"] if s["side"] else s["m"]), "C": full}


def system(s: Sizes) -> dict[str, Shape]:
    n = s["n"]
    return {"A": dominant(n), "B": Shape(n, s["k"]), "C": Shape(n, n)}


def tall(s: Sizes) -> dict[str, Shape]:
    m, n = s["m"], s["n"]
    return {"A": Shape(m, n, lambda j, ld: j * ld + j), "C": Shape(m, s["k"]), "tau": Shape(n)}


X, XY = "x incx", "x incx y incy"
X_EX, XY_EX = "x xtype incx", "x xtype incx y ytype incy"
MV = "x incx beta y incy"
TRIANGLE = "uplo trans diag n"
GEMM = "transa transb m n k alpha"
GEMM_PLAIN = f"{GEMM} A lda B ldb beta C ldc"
GEMM_EX = f"{GEMM} A Atype lda B Btype ldb beta C Ctype ldc"
GEMM_BATCHED = f"{GEMM} A[] lda B[] ldb beta C[] ldc batch"
GEMM_STRIDED = f"{GEMM} A lda strideA B ldb strideB beta C ldc strideC batch"
RANK = "uplo trans n k"
RANK_2 = f"{RANK} alpha A lda B ldb"
SIDED = "side uplo trans diag m n alpha"

Row = tuple[str, Mapping[str, list[str]], str, str, Shapes]

LEVEL_1: list[Row] = [
    ("I{}amax", LOWER_CASE, f"n {X} index", "", vectors),
    ("I{}amin", LOWER_CASE, f"n {X} index", "", vectors),
    ("IamaxEx", VECTOR_EX, f"n {X_EX} index", "", vectors),
    ("IaminEx", VECTOR_EX, f"n {X_EX} index", "", vectors),
    ("{}asum", REAL_RESULT, f"n {X} result:r", "", vectors),
    ("{}nrm2", REAL_RESULT, f"n {X} result:r", "", vectors),
    (
        "AsumEx",
        {"": [*NORM_EX[""], "c32 result=f32", "c64 result=f64"]},
        f"n {X_EX} result resulttype exectype",
        "",
        vectors,
    ),
    ("Nrm2Ex", NORM_EX, f"n {X_EX} result resulttype exectype", "", vectors),
    ("{}dot", REAL, f"n {XY} result", "", vectors),
    ("{}dotu", COMPLEX, f"n {XY} result", "", vectors),
    ("{}dotc", COMPLEX, f"n {XY} result", "", vectors),
    ("DotEx", VECTOR_EX, f"n {XY_EX} result resulttype exectype", "", vectors),
    ("DotcEx", VECTOR_EX, f"n {XY_EX} result resulttype exectype", "", vectors),
    ("{}axpy", ALL, f"n alpha {XY}", "y", vectors),
    ("AxpyEx", SCALED_EX, f"n alpha alphatype {XY_EX} exectype", "y", vectors),
    ("{}scal", ALL, f"n alpha {X}", "x", vectors),
    ("{}scal", REAL_SCALAR, f"n alpha:r {X}", "x", vectors),
    (
        "ScalEx",
        {"": [*SCALED_EX[""], "c32 alpha=f32", "c64 alpha=f64"]},
        f"n alpha alphatype {X_EX} exectype",
        "x",
        vectors,
    ),
    ("{}copy", ALL, f"n {XY}", "y", vectors),
    ("CopyEx", VECTOR_EX, f"n {XY_EX}", "y", vectors),
    ("{}swap", ALL, f"n {XY}", "x y", vectors),
    ("SwapEx", VECTOR_EX, f"n {XY_EX}", "x y", vectors),
    ("{}rot", ALL, f"n {XY} c:r s", "x y", vectors),
    ("{}rot", REAL_SCALAR, f"n {XY} c:r s:r", "x y", vectors),
    ("RotEx", ROT_EX, f"n {XY_EX} c s stype exectype", "x y", vectors),
    ("{}rotm", REAL, f"n {XY} param", "x y", vectors),
    ("RotmEx", REAL_EX, f"n {XY_EX} param paramtype exectype", "x y", vectors),
]

LEVEL_2: list[Row] = [
    ("{}gemv", ALL, f"trans m n alpha A lda {MV}", "y", general),
    (
        "{}gemvBatched",
        ALL | MIXED_GEMV,
        "trans m n alpha A[] lda x[] incx beta y[] incy batch",
        "y",
        general,
    ),
    (
        "{}gemvStridedBatched",
        ALL | MIXED_GEMV,
        "trans m n alpha A lda strideA x incx stridex beta y incy stridey batch",
        "y",
        general,
    ),
    ("{}gbmv", ALL, f"trans m n kl ku alpha A lda {MV}", "y", general_band),
    ("{}symv", ALL, f"uplo n alpha A lda {MV}", "y", square),
    ("{}hemv", COMPLEX, f"uplo n alpha A lda {MV}", "y", square),
    ("{}sbmv", REAL, f"uplo n k alpha A lda {MV}", "y", band),
    ("{}hbmv", COMPLEX, f"uplo n k alpha A lda {MV}", "y", band),
    ("{}spmv", REAL, f"uplo n alpha AP {MV}", "y", square),
    ("{}hpmv", COMPLEX, f"uplo n alpha AP {MV}", "y", square),
    ("{}trmv", ALL, f"{TRIANGLE} A lda {X}", "x", square),
    ("{}trsv", ALL, f"{TRIANGLE} A lda {X}", "x", square),
    ("{}tbmv", ALL, f"{TRIANGLE} k A lda {X}", "x", band),
    ("{}tbsv", ALL, f"{TRIANGLE} k A lda {X}", "x", band),
    ("{}tpmv", ALL, f"{TRIANGLE} AP {X}", "x", square),
    ("{}tpsv", ALL, f"{TRIANGLE} AP {X}", "x", square),
    ("{}ger", REAL, f"m n alpha {XY} A lda", "A", outer),
    ("{}geru", COMPLEX, f"m n alpha {XY} A lda", "A", outer),
    ("{}gerc", COMPLEX, f"m n alpha {XY} A lda", "A", outer),
    ("{}syr", ALL, f"uplo n alpha {X} A lda", "A", square),
    ("{}her", COMPLEX, f"uplo n alpha:r {X} A lda", "A", square),
    ("{}spr", REAL, f"uplo n alpha {X} AP", "AP", square),
    ("{}hpr", COMPLEX, f"uplo n alpha:r {X} AP", "AP", square),
    ("{}syr2", ALL, f"uplo n alpha {XY} A lda", "A", square),
    ("{}her2", COMPLEX, f"uplo n alpha {XY} A lda", "A", square),
    ("{}spr2", REAL, f"uplo n alpha {XY} AP", "AP", square),
    ("{}hpr2", COMPLEX, f"uplo n alpha {XY} AP", "AP", square),
    ("{}tpttr", ALL, "uplo n AP A lda", "A", square),
    ("{}trttp", ALL, "uplo n A lda AP", "AP", square),
]

LEVEL_3: list[Row] = [
    ("{}syrk", ALL, f"{RANK} alpha A lda beta C ldc", "C", rank_k),
    ("{}herk", COMPLEX, f"{RANK} alpha:r A lda beta:r C ldc", "C", rank_k),
    ("{}syrkEx", COMPLEX_EX, f"{RANK} alpha A Atype lda beta C Ctype ldc", "C", rank_k),
    ("{}syrk3mEx", COMPLEX_EX, f"{RANK} alpha A Atype lda beta C Ctype ldc", "C", rank_k),
    ("{}herkEx", COMPLEX_EX, f"{RANK} alpha:r A Atype lda beta:r C Ctype ldc", "C", rank_k),
    ("{}herk3mEx", COMPLEX_EX, f"{RANK} alpha:r A Atype lda beta:r C Ctype ldc", "C", rank_k),
    ("{}syr2k", ALL, f"{RANK_2} beta C ldc", "C", rank_k),
    ("{}syrkx", ALL, f"{RANK_2} beta C ldc", "C", rank_k),
    ("{}her2k", COMPLEX, f"{RANK_2} beta:r C ldc", "C", rank_k),
    ("{}herkx", COMPLEX, f"{RANK_2} beta:r C ldc", "C", rank_k),
    ("{}symm", ALL, "side uplo m n alpha A lda B ldb beta C ldc", "C", sided),
    ("{}hemm", COMPLEX, "side uplo m n alpha A lda B ldb beta C ldc", "C", sided),
    ("{}trsm", ALL, f"{SIDED} A lda B ldb", "B", sided),
    ("{}trsmBatched", ALL, f"{SIDED} A[] lda B[] ldb batch", "B", sided),
    ("{}trmm", ALL, f"{SIDED} A lda B ldb C ldc", "C", sided),
    ("{}geam", ALL, "transa transb m n alpha A lda beta B ldb C ldc", "C", matrix_sum),
    ("{}dgmm", ALL, f"side m n A lda {X} C ldc", "C", diagonal_product),
]

GEMMS: list[Row] = [
    ("{}gemm", ALL | HALF, GEMM_PLAIN, "C", product),
    ("{}gemmBatched", ALL | HALF, GEMM_BATCHED, "C", product),
    ("{}gemmStridedBatched", ALL | HALF, GEMM_STRIDED, "C", product),
    ("{}gemm3m", COMPLEX, GEMM_PLAIN, "C", product),
    ("{}gemm3mBatched", SINGLE_COMPLEX, GEMM_BATCHED, "C", product),
    ("{}gemm3mStridedBatched", SINGLE_COMPLEX, GEMM_STRIDED, "C", product),
    ("{}gemm3mEx", COMPLEX_EX, GEMM_EX, "C", product),
    ("{}gemmEx", COMPLEX_EX, GEMM_EX, "C", product),
    (
        "Uint8gemmBias",
        {"": ["u8"]},
        "transa transb =0 m n k A =1 lda B =2 ldb C =3 ldc =5 =4",
        "C",
        product,
    ),
]

LAPACK: list[Row] = [
    ("{}matinvBatched", ALL, "n A[] lda C[] ldc infos batch", "C", system),
    ("{}getrfBatched", ALL, "n A[] lda pivots infos batch", "A", system),
    ("{}getriBatched", ALL, "n A[] lda pivots C[] ldc infos batch", "C", system),
    ("{}getrsBatched", ALL, "trans n k A[] lda pivots B[] ldb info batch", "B", system),
    ("{}geqrfBatched", ALL, "m n A[] lda tau[] info batch", "A tau", tall),
    ("{}gelsBatched", ALL, "=0 m n k A[] lda C[] ldc info infos batch", "A C", tall),
]

FAMILIES = {
    "level1": LEVEL_1,
    "level2": LEVEL_2,
    "level3": LEVEL_3,
    "gemm": GEMMS,
    "lapack": LAPACK,
}
ROUTINES = [Routine(family, *row) for family, rows in FAMILIES.items() for row in rows]
