"""A case with cuDNN's handle, descriptors and tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from case import Case

DATA_TYPES = {"f32": 0, "f64": 1, "f16": 2, "i8": 3, "i32": 4, "bf16": 9}
REALS = ("f32", "f64", "f16", "bf16")
NCHW, NHWC = 0, 1


def strides(sizes: Sequence[int], layout: int = NCHW, gap: int = 0) -> list[int]:
    """`gap` elements are left unused after each dimension but the outermost."""
    inner_first = list(reversed(range(len(sizes))))
    if layout == NHWC:
        inner_first = [1, *inner_first[:-2], 0]
    found, stride = [0] * len(sizes), 1
    for axis in inner_first:
        found[axis] = stride
        stride = stride * sizes[axis] + gap
    return found


def span(sizes: Sequence[int], steps: Sequence[int]) -> int:
    """The elements from a tensor's first to its last."""
    return 1 + sum((size - 1) * step for size, step in zip(sizes, steps, strict=True))


@dataclass
class DnnCase(Case):
    """`finish` destroys what the other methods create."""

    prefix = "cudnn"
    created: list[tuple[str, str]] = field(default_factory=list)

    def fresh(self, stem: str) -> str:
        return f"{stem}{len(self.buffers)}"

    def create(self, kind: str = "") -> str:
        """Calls `cudnnCreate` + `kind`, and gives the new object as an argument."""
        slot = self.scratch(self.fresh("object"))
        self.call(f"Create{kind}", slot)
        self.created.append((f"Destroy{kind}", f"*{slot}"))
        return f"*{slot}"

    def integers(self, values: Sequence[int], kind: str = "i32") -> str:
        return self.data(self.fresh("list"), kind, values, "host")

    def factor(self, kind: str, value: float) -> str:
        """Alpha or beta, for tensors of this kind."""
        return self.data(self.fresh("factor"), "f64" if kind == "f64" else "f32", [value], "host")

    def describe(self, kind: str, sizes: Sequence[int], steps: Sequence[int] | None = None) -> str:
        tensor = self.create("TensorDescriptor")
        lists = self.integers(sizes), self.integers(steps or strides(sizes))
        self.call("SetTensorNdDescriptor", tensor, DATA_TYPES[kind], len(sizes), *lists)
        return tensor

    def tensor(
        self, name: str, kind: str, sizes: Sequence[int], layout: int = NCHW, gap: int = 0
    ) -> tuple[str, str]:
        """A descriptor, and data of small exact numbers. Pass a result's name to `output` too."""
        steps = strides(sizes, layout, gap)
        return self.describe(kind, sizes, steps), self.filled(name, kind, span(sizes, steps))

    def filter(
        self, name: str, kind: str, sizes: Sequence[int], layout: int = NCHW
    ) -> tuple[str, str]:
        described = self.create("FilterDescriptor")
        shape = len(sizes), self.integers(sizes)
        self.call("SetFilterNdDescriptor", described, DATA_TYPES[kind], layout, *shape)
        return described, self.filled(name, kind, math.prod(sizes))

    def finish(self) -> Case:
        for function, made in reversed(self.created):
            self.call(function, made)
        return self
