"""cuBLASLt products: int8, vector alpha, FP8, algorithms and bad arguments."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from case import KINDS, Keep

from . import lt_matmul as lt
from .cublas_case import CublasCase
from .lt_matmul import Change, Matmul


def working(label: str) -> CublasCase:
    return CublasCase(label + "/0", Keep.IF_IT_WORKS)


def integers() -> Iterator[CublasCase]:
    """bitsandbytes multiplies in place, A transposed, with no algorithm and no workspace."""
    outputs = (("i32", "i32", 3, -2), ("i8", "f32", 0.375, 0.5), ("i8", "f32", 4, 0))
    for (output, scale, alpha, beta), search in itertools.product(outputs, (False, True)):
        for mode in range(5):
            yield Matmul(
                working(f"lt-matmul/i8-{output}-alpha{alpha}-mode{mode}-search{search:d}"),
                f"i8 i8 {output} {output}",
                compute=72,
                scale=scale,
                sizes=(16, 8, 32),
                padding=16 * search,
                pointer_mode=mode,
                alpha=alpha,
                beta=beta,
                in_place=not search,
            ).run(search)


def vector_alpha() -> Iterator[CublasCase]:
    kinds = ("f32 f32 f32 f32", "f16 f16 f16 f16", "bf16 bf16 bf16 bf16", "i8 i8 f32 f32")
    for types, mode, batch in itertools.product(kinds, (2, 3, 4), (1, 2)):
        case = working(f"lt-matmul/{types.split()[0]}-vector-mode{mode}-batch{batch}")
        product = Matmul(case, types, sizes=(16, 8, 32), padding=0, batch=batch, pointer_mode=mode)
        yield product.run(search=True)


def variations() -> Iterator[CublasCase]:
    for kind, compute in (("c32", 68), ("c64", 70)):
        for transposes in ((0, 0), (2, 1), (1, 2)):
            yield Matmul(
                working(f"lt-matmul/{kind}-trans{transposes[0]}{transposes[1]}"),
                " ".join([kind] * 4),
                compute,
                kind,
                (5, 3, 4),
                transposes,
                padding=1,
                alpha=1.5 - 0.5j,
                beta=0.25 + 1j,
            ).run()
    for kind in ("f32", "f16"):
        types = " ".join([kind] * 4)
        case = working(f"lt-matmul/{kind}-pointer-arrays")
        yield Matmul(case, types, sizes=(8, 4, 16), padding=8, batch=2, pointer_arrays=True).run()
        for name in "ABC":
            product = Matmul(working(f"lt-matmul/{kind}-broadcast-{name}"), types, batch=3)
            product.set_layout(name, lt.BATCH_STRIDE, 0, "i64")
            yield product.run()
        product = Matmul(working(f"lt-matmul/{kind}-bias-per-batch"), types, batch=2)
        product.set(lt.EPILOGUE, 4)
        product.set_pointer(lt.BIAS, product.case.filled("bias", kind, 24))
        product.set(lt.BIAS_STRIDE, 16, "i64")
        yield product.run()
        product = Matmul(working(f"lt-matmul/{kind}-bias-as-C-with-zero-ld"), types)
        product.set_layout("C", lt.LD, 0, "i64")
        yield product.run()
        product = Matmul(working(f"lt-matmul/{kind}-scale-pointers"), types)
        set_scales(product, (lt.A_SCALE, lt.B_SCALE))
        yield product.run()


SCALES = {lt.A_SCALE: 0.5, lt.B_SCALE: 4, lt.C_SCALE: 0.25, lt.D_SCALE: 0.125}


def set_scales(product: Matmul, numbers: tuple[int, ...]) -> None:
    for number in numbers:
        product.set_pointer(number, product.case.data(f"scale_{number}", "f32", [SCALES[number]]))


def fp8() -> Iterator[CublasCase]:
    inputs = ("e4m3 e4m3", "e4m3 e5m2", "e5m2 e4m3")
    outputs = ("f32 f32", "f16 f16", "bf16 bf16", "bf16 e4m3", "f16 e5m2")
    features = ("plain", "scaled", "bias", "amax", "rowwise")
    for pair, output, feature in itertools.product(inputs, outputs, features):
        if pair != inputs[0] and feature != "scaled":
            continue
        types = f"{pair} {output}"
        case = working(f"lt-fp8/{types.replace(' ', '-')}-{feature}")
        beta = 0 if feature == "rowwise" else -0.5
        product = Matmul(case, types, sizes=(16, 8, 32), padding=0, beta=beta)
        narrow = KINDS[output.split()[1]].size == 1
        if feature == "rowwise":
            product.set_pointer(lt.A_SCALE, case.filled("row_scales", "f32", 16))
            product.set_pointer(lt.B_SCALE, case.filled("column_scales", "f32", 8))
            product.set(lt.A_SCALE_MODE, 3)
            product.set(lt.B_SCALE_MODE, 3)
        elif feature != "plain":
            set_scales(product, (lt.A_SCALE, lt.B_SCALE, *([lt.D_SCALE] if narrow else [])))
        if feature == "bias":
            kind = "f16" if output.startswith("f16") else "bf16"
            product.set(lt.EPILOGUE, 6)
            product.set(lt.BIAS_TYPE, KINDS[kind].code)
            product.set(lt.FAST_ACCUM, 1, "i8")
            product.set_pointer(lt.BIAS, case.filled("bias", kind, 16))
        if feature == "amax":
            product.set_pointer(lt.AMAX_D, case.output(case.data("amax", "f32", [0]), "f32"))
        yield product.run(search=True)


CONFIG_SIZES = {0: 4, 1: 4, 2: 4, 3: 4, 4: 4, 5: 4, 6: 4, 7: 2, 8: 2, 99: 4}
# The tile and stage lists (6 and 13) are left out: their lengths depend on the GPU.
CAPABILITIES = (0, 1, 2, 3, 4, 5, 7, 10, 11, 12, 14, 15, 16, 17, 18, 19, 21, 99)


def algorithms() -> Iterator[CublasCase]:
    """Ids, tiles and counts depend on the GPU, so they go into scratch buffers."""

    def found(label: str) -> Matmul:
        product = Matmul(
            CublasCase(f"lt-algo/{label}/0", Keep.ALWAYS, "algo"), sizes=(4, 2, 3), padding=0
        )
        product.search()
        return product

    for number, size in CONFIG_SIZES.items():
        product = found(f"config-{number}")
        case, value = product.case, product.case.scratch("value", 16)
        case.call(
            "LtMatmulAlgoConfigGetAttribute", "algo", number, None, 0, case.result("n", "i64")
        )
        for given in (size, 16):
            case.call("LtMatmulAlgoConfigGetAttribute", "algo", number, value, given, None)
            case.call("LtMatmulAlgoConfigSetAttribute", "algo", number, value, given)
        yield product.finish()
    for number in CAPABILITIES:
        product = found(f"capability-{number}")
        case, size_buffer = product.case, product.case.result("size", "i64")
        case.call("LtMatmulAlgoCapGetAttribute", "algo", number, None, 0, size_buffer)
        if number != 99:
            value = case.scratch("value", 16)
            case.call("LtMatmulAlgoCapGetAttribute", "algo", number, value, "*size", None)
        yield product.finish()
    for label, changes in (("good", {}), ("null-algo", {"algo": None}), ("null", {"result": None})):
        product = found(f"check-{label}")
        product.changes.update(changes)
        result = product.case.scratch("result", 96)
        product.case.call("LtMatmulAlgoCheck", *product.arguments([*lt.PROBLEM, "algo", result]))
        yield product.finish()
    for label, requested in (("first", 1), ("none-requested", 0), ("bad-id", 1)):
        product = found(f"ids-{label}")
        case, types = product.case, (68, 0, 0, 0, 0, 0)
        case.call("LtMatmulAlgoGetIds", "*h", *types, requested, case.scratch("ids"), "found")
        if requested:
            case.call("LtMatmulAlgoInit", "*h", *types, "*ids" if label == "first" else -5, "algo")
        yield product.finish()


def with_aux(ld: int) -> Change:
    def change(product: Matmul) -> None:
        product.set(lt.EPILOGUE, 160)
        product.set_pointer(lt.AUX, product.case.scratch("aux", 1024, "device"))
        product.set(lt.AUX_LD, ld, "i64")

    return change


def with_null(name: str) -> Change:
    return lambda product: product.changes.update({name: None})


MISTAKES: dict[str, Change] = {
    "k-differs": lambda p: p.set_layout("B", lt.ROWS, 8, "i64"),
    "m-differs": lambda p: p.set_layout("A", lt.COLS, 4, "i64"),
    "C-differs-from-D": lambda p: p.set_layout("C", lt.COLS, 2, "i64"),
    "lda-short": lambda p: p.set_layout("A", lt.LD, 8, "i64"),
    "ldd-short": lambda p: p.set_layout("D", lt.LD, 4, "i64"),
    "batch-differs": lambda p: p.set_layout("A", lt.BATCH_COUNT, 2),
    "B-type-differs": lambda p: p.set_layout("B", lt.TYPE, 2),
    "C-type-differs": lambda p: p.set_layout("C", lt.TYPE, 2),
    "compute-type-differs": lambda p: p.set(0, 70),
    "scale-type-differs": lambda p: p.set(1, 2),
    "transposed-C": lambda p: p.set(5, 1),
    "bias-missing": lambda p: p.set(lt.EPILOGUE, 4),
    "aux-ld-short": with_aux(0),
} | {f"null-{name.lstrip('*')}": with_null(name) for name in ("*h", "desc", "lA", "lC", "lD")}


def mistakes() -> Iterator[CublasCase]:
    def start(label: str, keep: Keep = Keep.IF_HARMLESS) -> CublasCase:
        return CublasCase(f"lt-arguments/{label}/0", keep, "mistakes")

    for label, change in MISTAKES.items():
        product = Matmul(start(f"matmul-{label}"))
        change(product)
        yield product.run()
        product = Matmul(start(f"heuristic-{label}"))
        change(product)
        product.search()
        yield product.finish()
    for name in ("alpha", "beta", "A", "B", "C", "D"):
        yield Matmul(start(f"matmul-null-{name}"), changes={name: None}).run()
    yield Matmul(start("matmul-null-C-beta-zero", Keep.ALWAYS), beta=0, changes={"C": None}).run()
    for name in ("pref", "algo", "found"):
        product = Matmul(start(f"heuristic-null-{name}"), changes={name: None})
        product.search()
        yield product.finish()
    for requested in (0, -1):
        product = Matmul(start(f"heuristic-requests-{requested}"))
        product.search(requested)
        yield product.finish()
    for label, sizes in (("m", (0, 4, 12)), ("n", (8, 0, 12)), ("k", (8, 4, 0))):
        product = Matmul(start(f"matmul-{label}-zero", Keep.ALWAYS), sizes=sizes)
        product.set_layout("B", lt.LD, 12, "i64")
        yield product.run()


def products() -> Iterator[CublasCase]:
    for family in (integers, vector_alpha, variations, fp8, algorithms, mistakes):
        yield from family()
