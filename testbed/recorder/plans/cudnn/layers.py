"""The shapes of convolutions that both APIs are recorded with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

DIRECTIONS = ("forward", "data", "filter")


@dataclass(frozen=True)
class Layer:
    """A list that is left empty has the usual value for each spatial dimension."""

    images: int
    inputs: int
    outputs: int
    image: Sequence[int]
    taps: Sequence[int]
    padding: Sequence[int] = ()
    stride: Sequence[int] = ()
    dilation: Sequence[int] = ()
    groups: int = 1
    # Only the graph API can pad the two ends differently.
    padding_after: Sequence[int] = ()
    mirrored: bool = False

    @property
    def lists(self) -> list[Sequence[int]]:
        """The paddings before and after, the strides and the dilations."""
        before, ones = self.padding or [0] * len(self.image), [1] * len(self.image)
        return [before, self.padding_after or before, self.stride or ones, self.dilation or ones]

    @property
    def sizes(self) -> list[list[int]]:
        """Those of x, w and y."""
        axes = zip(self.image, self.taps, *self.lists, strict=True)
        pixels = [(n + a + b - (t - 1) * d - 1) // s + 1 for n, t, a, b, s, d in axes]
        return [
            [self.images, self.inputs, *self.image],
            [self.outputs, self.inputs // self.groups, *self.taps],
            [self.images, self.outputs, *pixels],
        ]


LAYERS = {
    "3x3": Layer(2, 16, 32, (5, 6), (3, 3), (1, 1)),
    "1x1": Layer(3, 48, 16, (4, 5), (1, 1)),
    "odd": Layer(2, 11, 13, (7, 5), (2, 3), (1, 2)),
    "stem": Layer(1, 3, 16, (13, 11), (7, 7), (3, 3), (2, 2)),
    "strided": Layer(2, 16, 16, (8, 7), (3, 3), (1, 0), (2, 3)),
    "shortcut": Layer(2, 16, 32, (7, 6), (1, 1), stride=(2, 2)),
    "dilated": Layer(1, 8, 6, (9, 12), (3, 2), (2, 1), (2, 2), (2, 3)),
    "grouped": Layer(1, 32, 32, (4, 5), (3, 3), (1, 1), groups=2),
    "depthwise": Layer(2, 12, 12, (7, 9), (3, 3), (1, 1), (1, 2), groups=12),
    "multiplier": Layer(2, 5, 15, (6, 5), (5, 3), (2, 0), groups=5),
    "mirrored": Layer(1, 8, 5, (6, 7), (3, 2), (0, 1), (2, 1), mirrored=True),
    "audio": Layer(2, 1, 10, (1, 90), (1, 21), (0, 4), (1, 5)),
    "3d": Layer(1, 16, 8, (4, 3, 5), (2, 3, 3), (1, 1, 0), (2, 1, 1), (1, 1, 2)),
}
SMALL = Layer(2, 8, 16, (5, 4), (3, 3), (1, 1))
