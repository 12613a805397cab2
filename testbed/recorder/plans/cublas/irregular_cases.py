"""Routines that do not fit the table: grouped GEMM and the construction of rotations."""

from __future__ import annotations

from collections.abc import Iterator

from case import KINDS, Keep, is_complex
from prototypes import Argument

from .cublas_case import CublasCase, by_value

# Function, then the types of A and B, of C and of the scalars, then the compute type.
GROUPED = [
    ("SgemmGroupedBatched", "f32", "f32", "f32", None),
    ("DgemmGroupedBatched", "f64", "f64", "f64", None),
    ("GemmGroupedBatchedEx", "f32", "f32", "f32", 68),
    ("GemmGroupedBatchedEx", "f64", "f64", "f64", 70),
    ("GemmGroupedBatchedEx", "f16", "f16", "f32", 68),
    ("GemmGroupedBatchedEx", "bf16", "bf16", "f32", 68),
    ("GemmGroupedBatchedEx", "f16", "f32", "f32", 68),
]
# Each replaces one array's entry for the last group, so a late check would show as output.
GROUPED_EDGES = [
    ("m", -1),
    ("m", 0),
    ("k", 0),
    ("lda", 1),
    ("ldc", 1),
    ("transb", 99),
    ("size", -1),
    ("size", 0),
]


def grouped(
    case: CublasCase,
    row: tuple[str, str, str, str, int | None],
    suffix: str,
    change: tuple[str, int] | None = None,
    count: int = 3,
    scalars_on: str = "host",
) -> CublasCase:
    function, inputs, output, scalar, compute = row
    arrays = {
        "transa": [0, 1, 1],
        "transb": [1, 0, 1],
        "m": [3, 5, 2],
        "n": [4, 2, 6],
        "k": [5, 3, 4],
        "lda": [4, 6, 7],
        "ldb": [6, 5, 8],
        "ldc": [5, 7, 3],
        "size": [2, 1, 2],
    }
    members: dict[str, list[str]] = {"A": [], "B": [], "C": []}
    for group, size in enumerate(arrays["size"]):
        m, n, k = (arrays[name][group] for name in "mnk")
        columns = {"A": (k, m)[arrays["transa"][group]], "B": (n, k)[arrays["transb"][group]]}
        for name, names in members.items():
            length = arrays["ld" + name.lower()][group] * columns.get(name, n)
            for _ in range(size):
                kind = output if name == "C" else inputs
                names.append(case.filled(f"{name}{len(names)}", kind, length))
    for name in members["C"]:
        case.output(name, output)
    if change:
        arrays[change[0]][-1] = change[1]
    for name, values in arrays.items():
        case.data(name, "i64" if suffix and not name.startswith("trans") else "i32", values, "host")

    def matrix(name: str, kind: str) -> list[Argument]:
        typed = [KINDS[kind].code] if compute else []
        return [case.pointers(name, members[name]), *typed, "ld" + name.lower()]

    case.call(
        function + suffix,
        case.create_handle(scalars_on),
        *("transa", "transb", "m", "n", "k"),
        case.data("alpha", scalar, [1.5, -0.5, 2], scalars_on),
        *matrix("A", inputs),
        *matrix("B", inputs),
        case.data("beta", scalar, [0.25, 0, -0.75], scalars_on),
        *matrix("C", output),
        count,
        "size",
        *([compute] if compute else []),
    )
    return case.destroy_handle()


def grouped_gemms() -> Iterator[CublasCase]:
    for row in GROUPED:
        for suffix in ("", "_64"):
            label = f"gemm/{row[0]}{suffix}-{row[1]}-{row[2]}/0"
            yield grouped(CublasCase(label, Keep.IF_IT_WORKS), row, suffix)
    row = GROUPED[0]

    def edge(label: str) -> CublasCase:
        return CublasCase(f"arguments/{row[0]}-{label}/0", Keep.ALWAYS, row[0])

    for name, value in GROUPED_EDGES:
        yield grouped(edge(f"{name}={value}"), row, "", (name, value))
    for count in (0, -1):
        yield grouped(edge(f"groups={count}"), row, "", count=count)
    yield grouped(edge("device-scalars"), row, "", scalars_on="device")


ROTG_INPUTS = [(3 + 1j, -4 + 2j), (-2.5 + 0.5j, 1.5 - 1j), (0j, 2 - 1j), (1.5 + 2j, 0j), (0j, 0j)]
# d1, d2, x1 and y1 that give each flag, a negative d1, and a rescaling.
ROTMG_INPUTS = [(2, 0.5, 3, 1), (0.5, 2, 1, 3), (2, 3, 1, 0), (-1, 2, 3, 4), (2**-30, 2**-31, 3, 1)]
PREFIXES = {"f32": "S", "f64": "D", "c32": "C", "c64": "Z"}


def rotation(stem: str, form: str, kind: str, number: int) -> CublasCase:
    """`form` is `_v2`, `Ex`, or empty for the legacy API."""
    name = f"{stem.title()}Ex" if form == "Ex" else PREFIXES[kind] + stem + form
    label = f"{name}-{kind}" if form == "Ex" else name
    case = CublasCase(f"{'level1' if form else 'legacy'}/{label}/{number}", Keep.IF_IT_WORKS)
    on = "device" if form and number % 2 else "host"
    typed = [KINDS[kind].code] if form == "Ex" else []

    def variable(name: str, value: complex) -> str:
        return case.output(case.data(name, kind, [value], on), kind)

    arguments: list[Argument] = []
    if stem == "rotg":
        a, b = ROTG_INPUTS[number]
        # RotgEx has one type for c and s, so its c has room for a complex number.
        c = case.result("c", kind if form == "Ex" else KINDS[kind].real, on=on)
        second = by_value(kind, b) if is_complex(kind) and not form else variable("b", b)
        arguments += [variable("a", a), second, *typed, c, case.result("s", kind, on=on), *typed]
    else:
        for part, value in zip(("d1", "d2", "x1", "y1"), ROTMG_INPUTS[number], strict=True):
            arguments += [variable(part, value), *typed]
        arguments += [case.result("param", kind, 5, on), *typed]
    if form:
        case.call(name, case.create_handle(on), *arguments, *typed)
        return case.destroy_handle()
    case.call("Init")
    case.call(name, *arguments)
    case.call("GetError")
    case.call("Shutdown")
    return case


def rotations() -> Iterator[CublasCase]:
    for stem, kinds in (("rotg", list(PREFIXES)), ("rotmg", ["f32", "f64"])):
        for form in ("_v2", "Ex", ""):
            for kind in kinds:
                for number in range(5):
                    yield rotation(stem, form, kind, number)
