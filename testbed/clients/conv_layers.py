"""The distinct convolutions of ResNet-50 and of `diffusion_models`, for the benchmark."""

from __future__ import annotations

from dataclasses import dataclass

# For each input size, the layers as (input channels, output channels, filter size, stride).
Sizes = dict[int, list[tuple[int, int, int, int]]]


def both(*channels: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """A residual block's 3x3 convolution, and the 1x1 one beside it."""
    return [(inputs, outputs, size, 1) for inputs, outputs in channels for size in (3, 1)]


def bottleneck(width: int) -> list[tuple[int, int, int, int]]:
    return [(width, 4 * width, 1, 1), (4 * width, width, 1, 1), (width, width, 3, 1)]


def halving(width: int) -> list[tuple[int, int, int, int]]:
    """The first layers of ResNet-50's next stage, which is twice as wide."""
    narrow = (4 * width, 2 * width, 1, 1)
    return [narrow, (2 * width, 2 * width, 3, 2), (4 * width, 8 * width, 1, 2)]


RESNET: Sizes = {
    224: [(3, 64, 7, 2)],
    56: [(64, 64, 1, 1), *bottleneck(64), *halving(64)],
    28: [*bottleneck(128), *halving(128)],
    14: [*bottleneck(256), *halving(256)],
    7: bottleneck(512),
}
UNET: Sizes = {
    64: [
        *both((320, 320), (640, 320), (960, 320)),
        *[(4, 320, 3, 1), (320, 4, 3, 1), (640, 640, 3, 1), (320, 320, 3, 2)],
    ],
    32: [
        *both((320, 640), (640, 640), (960, 640), (1280, 640), (1920, 640)),
        *[(1280, 1280, 3, 1), (640, 640, 3, 2)],
    ],
    16: [*both((640, 1280), (1280, 1280), (1920, 1280), (2560, 1280)), (1280, 1280, 3, 2)],
    8: both((1280, 1280), (2560, 1280)),
}
DECODER: Sizes = {
    64: [(4, 4, 1, 1), (4, 512, 3, 1), (512, 512, 3, 1)],
    128: [(512, 512, 3, 1)],
    256: [(512, 512, 3, 1), *both((512, 256)), (256, 256, 3, 1)],
    512: [(256, 256, 3, 1), *both((256, 128)), (128, 128, 3, 1), (128, 3, 3, 1)],
}


@dataclass(frozen=True)
class Layer:
    """Images and filters are square, and the padding is half the filter."""

    model: str
    batch: int
    size: int
    inputs: int
    outputs: int
    filter: int
    stride: int

    @property
    def name(self) -> str:
        shape = f"{self.batch}x{self.inputs}x{self.size}x{self.size}"
        return f"{self.model} {shape} k{self.outputs} r{self.filter} s{self.stride}"

    @property
    def output_size(self) -> int:
        return self.size // self.stride

    @property
    def gemm(self) -> tuple[int, int, int]:
        """m, n and k of the forward pass."""
        return self.batch * self.output_size**2, self.outputs, self.inputs * self.filter**2

    @property
    def flops(self) -> int:
        m, n, k = self.gemm
        return 2 * m * n * k


LAYERS = [
    Layer(model, batch, size, *layer)
    for model, batch, sizes in (
        ("resnet50", 32, RESNET),
        ("unet", 2, UNET),
        ("decoder", 1, DECODER),
    )
    for size, layers in sizes.items()
    for layer in layers
]


def chosen(words: str) -> list[Layer]:
    """The layers whose names have all of these words, such as `unet r3`."""
    return [layer for layer in LAYERS if set(words.split()) <= set(layer.name.split())]
