"""Products whose result shows a rounding that comes before the end of the epilogue.

Every sum is exact in f32, and GELU is 0 or x at these arguments, so results compare exactly.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from case import KINDS, Keep
from prototypes import Argument

from . import lt_matmul as lt
from .cublas_case import CublasCase

Sizes = tuple[int, int, int]

SMALL: Sizes = (16, 8, 16)
# Large enough for whole tiles, and for another of cuBLASLt's kernels.
LARGE: Sizes = (128, 256, 64)
# GELU's slope is 1, 0 and a half at these.
SLOPES = (32, -32, 0, 32)
EPILOGUES = {
    "none": 1,
    "relu": 2,
    "bias": 4,
    "relu-bias": 6,
    "gelu": 32,
    "gelu-bias": 36,
    "relu-aux": 130,
    "relu-aux-bias": 134,
    "drelu": 136,
    "drelu-bgrad": 152,
    "gelu-aux": 160,
    "gelu-aux-bias": 164,
    "dgelu": 192,
    "dgelu-bgrad": 208,
}


@dataclass(frozen=True)
class Numbers:
    """A·B is ±a·b + a2·b2, negative in odd columns. C and the bias are the same throughout."""

    a: float
    b: float
    a2: float = 0
    b2: float = 0
    beta: float = 0
    c: float = 0
    bias: float = 0

    def fill(self, case: CublasCase, kind: str, sizes: Sizes = SMALL, suffix: str = "") -> None:
        """A is stored transposed."""
        m, n, k = sizes
        rest = [0] * (k - 2)
        case.data("A" + suffix, kind, [self.a, self.a2, *rest] * m)
        pair = [self.b, self.b2, *rest, -self.b, self.b2, *rest]
        case.data("B" + suffix, kind, pair * (n // 2))
        case.data("C" + suffix, kind, [self.c] * (m * n))


NUMBERS = {
    "product-overflows": Numbers(300, 300, bias=-49152),
    "product-cancels-bias": Numbers(256, 256 / 2, 5, 5, bias=-32768),
    "product-cancels-c": Numbers(256, 256 / 2, 5, 5, beta=1, c=-32768, bias=0.5),
    "c-and-bias-overflow": Numbers(300, 300, beta=1, c=49152, bias=49152),
    "scaled-c-overflows": Numbers(300, 300, beta=2, c=49152, bias=-64),
    "product-underflows": Numbers(2**-14, 2**-14),
}


# What only some of cuBLAS's kernels do. At small sizes, f16 DGELU rounds the product first, and so
# does GemmEx under host scalars. GELU overflows near the largest bf16, its slope is NaN once x² is
# infinite, and whether a NaN sets a ReLU mask's bit depends on the type.
ACCIDENTS = re.compile(
    r"/f16-.*overflows?-dgelu(-bgrad)?/|/bf16-huge-gelu|/(bf16|f32|f64)-huge-dgelu|-nan-relu-aux"
    r"|cancels-c-Gemm.*/host"
)


def cycle(values: Sequence[float], count: int) -> list[float]:
    return list(itertools.islice(itertools.cycle(values), count))


def start(label: str, kind: str, mode: int, numbers: Numbers, sizes: Sizes = SMALL) -> lt.Matmul:
    compute, scale = {"f64": (70, "f64"), "i8": (72, "f32")}.get(kind, (68, "f32"))
    case, types = CublasCase(f"rounding/{label}/{mode}", Keep.IF_IT_WORKS), f"{kind} " * 4
    product = lt.Matmul(
        case, types, compute, scale, sizes, padding=0, pointer_mode=mode, alpha=1, beta=numbers.beta
    )
    numbers.fill(case, kind, sizes)
    return product


def finish(
    product: lt.Matmul, name: str, bias: float, inputs: Sequence[float] = SLOPES
) -> CublasCase:
    """Sets the epilogue and runs it. `inputs` are those of the GELU whose gradient it takes."""
    case, kind, (m, n, _) = product.case, product.types.split()[3], product.sizes
    product.set(lt.EPILOGUE, EPILOGUES[name])
    if "bias" in name or "bgrad" in name:
        values = [bias] * max(m, n)
        product.set_pointer(lt.BIAS, case.data("bias", "f32" if kind == "i8" else kind, values))
    if "aux" in name or name.startswith("d"):
        if "relu" in name:
            case.data("aux", "u8", [0x5B] * (16 * n))
        else:
            case.data("aux", kind, cycle(inputs, m * n))
        product.set_pointer(lt.AUX, "aux")
        product.set(lt.AUX_LD, 128 if "relu" in name else m, "i64")
    case.tolerance = 0
    # A bias gradient needs a workspace.
    return product.run(search="bgrad" in name or product.sizes == LARGE)


def epilogues() -> Iterator[CublasCase]:
    for kind, label, name in itertools.product(("f16", "bf16"), NUMBERS, EPILOGUES):
        if "underflows" in label and (kind != "f16" or "gelu" in name):
            continue
        for mode in (0, 1):
            product = start(f"{kind}-{label}-{name}", kind, mode, NUMBERS[label])
            yield finish(product, name, NUMBERS[label].bias)
    for kind, label, name in (
        ("f16", "product-overflows", "dgelu"),
        ("f16", "product-overflows", "gelu-aux"),
        ("bf16", "product-cancels-c", "relu-bias"),
    ):
        product = start(f"{kind}-{label}-{name}-large", kind, 0, NUMBERS[label], LARGE)
        yield finish(product, name, NUMBERS[label].bias)


def extremes() -> Iterator[CublasCase]:
    """C, or the input of the GELU, is huge, infinite or NaN."""
    names = ("relu", "relu-aux", "gelu", "gelu-aux", "dgelu")
    kinds = {"f16": 2.0**15, "bf16": 2.0**127, "f32": 2.0**127, "f64": 2.0**1023}
    for (kind, most), name in itertools.product(kinds.items(), names):
        huge = (most, 2 * math.sqrt(most / 2), 32)
        for label, magnitudes in {"huge": huge, "inf": [math.inf], "nan": [math.nan]}.items():
            values = [sign * value for value in magnitudes for sign in (1, -1)]
            product = start(f"{kind}-{label}-{name}", kind, 0, Numbers(0, 0, beta=1, c=1))
            if name != "dgelu":
                product.case.data("C", kind, cycle(values, SMALL[0] * SMALL[1]))
            yield finish(product, name, 0, values)


def integers() -> Iterator[CublasCase]:
    """The product is out of int8's range until C or the bias is in, and ends on a half."""
    names = ("none", "relu", "bias", "relu-bias")
    for name, mode, beta in itertools.product(names, (0, 1), (0, 2.5)):
        product = start(f"i8-beta{beta}-{name}", "i8", mode, Numbers(20, 15, 1, 3, beta, -101))
        yield finish(product, name, 200.5 if beta else -200.5)


def plain() -> Iterator[CublasCase]:
    """The cuBLAS API, whose only epilogue is beta·C."""
    labels, (m, n, k) = ("product-cancels-c", "scaled-c-overflows"), SMALL
    for kind, label, on in itertools.product(("f16", "bf16"), labels, ("host", "device")):
        for function, batch in (("GemmEx", []), ("GemmBatchedEx", [1])):
            case = CublasCase(f"rounding/{kind}-{label}-{function}/{on}", Keep.IF_IT_WORKS)
            numbers, code = NUMBERS[label], KINDS[kind].code
            numbers.fill(case, kind, suffix="0" if batch else "")
            for name in "ABC" if batch else "":
                case.pointers(name, [name + "0"])
            alpha = case.data("alpha", "f32", [1], on)
            beta = case.data("beta", "f32", [numbers.beta], on)
            operands: list[Argument] = [alpha, "A", code, k, "B", code, k, beta, "C", code, m]
            case.call(function, case.create_handle(on), 1, 0, m, n, k, *operands, *batch, 68, -1)
            yield case.destroy_handle()


def cases() -> Iterator[CublasCase]:
    for family in (epilogues, extremes, integers, plain):
        yield from (case for case in family() if not ACCIDENTS.search(case.id))
