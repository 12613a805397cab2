"""The whole models that cuDNN is checked and timed on. Their weights are random."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

import diffusion_models


@dataclass(frozen=True)
class Model:
    """`shapes` are those of its inputs, without the batch."""

    make: Callable[[], Any]
    shapes: tuple[tuple[int, ...], ...]

    def build(self, device: str, batch: int) -> tuple[Any, list[Any]]:
        """The module and its inputs in f32. Each process gets the same values."""
        torch.manual_seed(0)
        with torch.device(device):
            return self.make().to(device), [torch.randn(batch, *shape) for shape in self.shapes]


def output_of(module: Any, inputs: list[Any]) -> Any:
    output = module(*inputs)
    return output if isinstance(output, torch.Tensor) else output[0]


def vision(name: str, **options: Any) -> Any:
    import torchvision

    module = torchvision.models.get_model(name, **options)
    for path, layer in module.named_modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
        # Otherwise the signal fades to nothing when batch norm has no statistics yet.
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        # With residual branches at full strength, untrained gradients are mostly rounding noise.
        if path.endswith(("bn3", "conv2.1")):
            nn.init.constant_(layer.weight, 0.2)
    return module


def whisper_encoder() -> Any:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    return WhisperEncoder(WhisperConfig())


def wav2vec2() -> Any:
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    random = ("hidden_dropout", "activation_dropout", "attention_dropout", "layerdrop")
    settings = dict.fromkeys((*random, "mask_time_prob"), 0.0)
    return Wav2Vec2Model(Wav2Vec2Config(num_hidden_layers=2, **settings))


def hifi_gan() -> Any:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    module = SpeechT5HifiGan(SpeechT5HifiGanConfig(normalize_before=False))
    # The library's own initial weights are so small that f16 would underflow.
    for layer in module.modules():
        if isinstance(layer, nn.Conv1d | nn.ConvTranspose1d):
            layer.reset_parameters()
    return module


def unet(width: int, size: int) -> Model:
    shapes = ((4, size, size), (width,), (77, diffusion_models.TEXT_WIDTH))
    return Model(partial(diffusion_models.UNet, width), shapes)


def decoder(size: int) -> Model:
    """`size` is the height and width of the image."""
    return Model(diffusion_models.decoder, ((4, size // 8, size // 8),))


def recurrent(kind: Any, steps: int) -> Model:
    make = partial(kind, 256, 512, num_layers=2, bidirectional=True, batch_first=True)
    return Model(make, ((steps, 256),))


IMAGE = ((3, 224, 224),)
RESNET = Model(partial(vision, "resnet50"), IMAGE)
MOBILENET = Model(partial(vision, "mobilenet_v2"), IMAGE)
RESNEXT = Model(partial(vision, "resnext50_32x4d"), IMAGE)
CONVNEXT = Model(partial(vision, "convnext_tiny", stochastic_depth_prob=0, layer_scale=0.5), IMAGE)
RESNET_3D = Model(partial(vision, "r3d_18"), ((3, 16, 112, 112),))
WHISPER = Model(whisper_encoder, ((80, 3000),))
WAV2VEC2 = Model(wav2vec2, ((16000,),))
HIFI_GAN = Model(hifi_gan, ((100, 80),))
