"""Builds the calls of one cuBLASLt matrix product."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from case import KINDS
from prototypes import Argument

from .cublas_case import CublasCase

# Attribute numbers of the matmul descriptor.
POINTER_MODE, TRANSA, TRANSB, EPILOGUE, BIAS, BIAS_STRIDE = 2, 3, 4, 7, 8, 10
AUX, AUX_LD, ALPHA_STRIDE, FAST_ACCUM, BIAS_TYPE = 11, 12, 14, 25, 26
A_SCALE, B_SCALE, C_SCALE, D_SCALE, AMAX_D, A_SCALE_MODE, B_SCALE_MODE = 17, 18, 19, 20, 21, 31, 32
# Attribute numbers of a layout.
TYPE, ORDER, ROWS, COLS, LD, BATCH_COUNT, BATCH_STRIDE, BATCH_MODE = 0, 1, 2, 3, 4, 5, 6, 8
WORKSPACE = 1 << 20
PROBLEM: list[Argument] = ["*h", "desc", "lA", "lB", "lC", "lD"]


@dataclass
class Matmul:
    """D = alpha op(A) op(B) + beta C, with caller-allocated descriptors."""

    case: CublasCase
    types: str = "f32 f32 f32 f32"
    compute: int = 68
    scale: str = "f32"
    sizes: tuple[int, int, int] = (8, 4, 12)
    transposes: tuple[int, int] = (1, 0)
    padding: int = 4
    batch: int = 1
    pointer_mode: int = 0
    alpha: complex = 1.5
    beta: complex = -0.5
    in_place: bool = False
    pointer_arrays: bool = False
    changes: dict[str, Argument] = field(default_factory=dict)

    def __post_init__(self) -> None:
        case, (m, n, k) = self.case, self.sizes
        case.call("LtCreate", case.scratch("h"))
        desc = case.scratch("desc", 256)
        case.call("LtMatmulDescInit_internal", desc, 256, self.compute, KINDS[self.scale].code)
        for number, value in zip((TRANSA, TRANSB), self.transposes, strict=True):
            self.set(number, value)
        shapes = [
            (k, m) if self.transposes[0] else (m, k),
            (n, k) if self.transposes[1] else (k, n),
        ]
        for name, kind, shape in zip(
            "ABCD", self.types.split(), [*shapes, (m, n), (m, n)], strict=True
        ):
            self.matrix(name, kind, *shape)
        self.scalars()

    def matrix(self, name: str, kind: str, rows: int, cols: int) -> None:
        case = self.case
        ld = rows + self.padding * {"A": 1, "B": 0}.get(name, 2)
        layout = case.scratch("l" + name, 64)
        case.call("LtMatrixLayoutInit_internal", layout, 64, KINDS[kind].code, rows, cols, ld)
        if self.batch > 1:
            self.set_layout(name, BATCH_COUNT, self.batch)
        if self.pointer_arrays:
            self.set_layout(name, BATCH_MODE, 1)
            members = [case.filled(f"{name}{i}", kind, ld * cols) for i in range(self.batch)]
            case.pointers(name, members)
        else:
            if self.batch > 1:
                self.set_layout(name, BATCH_STRIDE, ld * cols, "i64")
            members = [name]
            if name != "D":
                case.filled(name, kind, ld * cols * self.batch)
            elif not self.in_place:
                case.data(name, kind, [3] * (ld * cols * self.batch))
        if name == ("C" if self.in_place else "D"):
            for member in members:
                case.output(member, kind)

    def scalars(self) -> None:
        case, mode, rows = self.case, self.pointer_mode, self.sizes[0]
        if mode:
            self.set(POINTER_MODE, mode)
        if mode >= 2:
            case.filled("alpha", self.scale, rows * self.batch)
            if self.batch > 1 and mode == 4:
                self.set(ALPHA_STRIDE, rows, "i64")
        else:
            case.data("alpha", self.scale, [self.alpha], "device" if mode else "host")
        if mode == 2:
            case.filled("beta", self.scale, rows)
        else:
            case.data("beta", self.scale, [self.beta], "device" if mode == 1 else "host")

    def set(self, number: int, value: int, kind: str = "i32") -> None:
        source = self.case.data(f"desc_{number}", kind, [value], "host")
        self.case.call("LtMatmulDescSetAttribute", "desc", number, source, KINDS[kind].size)

    def set_pointer(self, number: int, target: str) -> None:
        source = self.case.pointers(f"desc_{number}", [target], "host")
        self.case.call("LtMatmulDescSetAttribute", "desc", number, source, 8)

    def set_layout(self, name: str, number: int, value: int, kind: str = "i32") -> None:
        source = self.case.data(f"l{name}_{len(self.case.calls)}", kind, [value], "host")
        self.case.call("LtMatrixLayoutSetAttribute", "l" + name, number, source, KINDS[kind].size)

    def arguments(self, names: list[Argument]) -> list[Argument]:
        return [self.changes.get(name, name) if isinstance(name, str) else name for name in names]

    def search(self, requested: int = 1) -> None:
        case = self.case
        case.call("LtMatmulPreferenceInit_internal", case.scratch("pref", 64), 64)
        limit = case.data("limit", "i64", [WORKSPACE], "host")
        case.call("LtMatmulPreferenceSetAttribute", "pref", 1, limit, 8)
        results, found = case.scratch("algo", 96), case.scratch("found", 4)
        arguments = self.arguments([*PROBLEM, "pref", requested, results, found])
        case.call("LtMatmulAlgoGetHeuristic", *arguments)

    def multiply(self, search: bool = False) -> None:
        tail: list[Argument] = [None, None, 0]
        if search:
            self.search()
            tail = ["algo", self.case.scratch("workspace", WORKSPACE, "device"), WORKSPACE]
        operands: list[Argument] = ["alpha", "A", "lA", "B", "lB", "beta", "C", "lC"]
        operands += ["C" if self.in_place else "D", "lD"]
        self.case.call("LtMatmul", *self.arguments(["*h", "desc", *operands, *tail, 0]))

    def finish(self) -> CublasCase:
        self.case.call("LtDestroy", "*h")
        return self.case

    def run(self, search: bool = False) -> CublasCase:
        self.multiply(search)
        return self.finish()


Change = Callable[[Matmul], None]
