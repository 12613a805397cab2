"""Whole vision, diffusion, audio and recurrent models, forward and backward."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

import network_models as models
from cudnn_programs import TYPES, channels_last, with_gradients
from workload import Sample, Workload

# Each model, and its batch.
MODELS = {
    "resnet50": (models.RESNET, 4),
    "mobilenet_v2": (models.MOBILENET, 4),
    "resnext50": (models.RESNEXT, 4),
    "convnext": (models.CONVNEXT, 2),
    "resnet18_3d": (models.RESNET_3D, 2),
    "unet": (models.unet(128, 32), 2),
    "decoder": (models.decoder(128), 1),
    "whisper_encoder": (models.WHISPER, 1),
    "wav2vec2": (models.WAV2VEC2, 2),
    "hifi_gan": (models.HIFI_GAN, 1),
    "lstm": (models.recurrent(torch.nn.LSTM, 40), 8),
    "gru": (models.recurrent(torch.nn.GRU, 40), 8),
}
# In these, a ReLU whose input rounds to the other side of zero changes every gradient before it.
NOISY_IN_F16 = ("mobilenet_v2", "resnet18_3d")
KINKED = (*NOISY_IN_F16, "resnet50", "resnext50", "hifi_gan")
KEPT_VALUES = 1024


def thinned(tensor: Any) -> Any:
    """Values from all over a tensor, whatever its layout."""
    count = min(tensor.numel(), KEPT_VALUES)
    return tensor.take(torch.arange(count, device=tensor.device) * 2654435761 % tensor.numel())


def run(name: str, dtype: Any, training: bool, device: str) -> list[Any]:
    """f16 and bf16 run under autocast, and f16 with the channels last."""
    model, batch = MODELS[name]
    module, inputs = model.build(device, batch)
    module.train(training)
    if dtype == torch.float64:
        module, inputs = module.double(), [x.double() for x in inputs]
    if dtype == torch.float16:
        inputs = [channels_last(x) for x in inputs]
    is_narrow = dtype.itemsize == 2
    autocast = torch.autocast(device, dtype if is_narrow else None, enabled=is_narrow)
    with autocast, torch.set_grad_enabled(training):
        results = [models.output_of(module, inputs)]
    if training:
        weights = [weight for weight in module.parameters() if weight.requires_grad]
        # The gradients of a sum over a whole image would overflow f16.
        results = with_gradients(results[0].to(inputs[0].dtype) / 16, weights)
        results += [buffer for buffer in module.buffers() if buffer.is_floating_point()]
    return [thinned(result.detach()) for result in results]


def passes(name: str, dtype: Any, training: bool, device: str) -> Iterator[Sample]:
    yield partial(run, name, dtype, training, device)
    torch.cuda.empty_cache()


def least_tolerances(name: str, training: bool) -> dict[str, float]:
    """The types that a model runs in, each with the error that is always allowed."""
    if not training:
        return {"float64": 1e-9, "float32": 1e-4, "float16": 5e-3, "bfloat16": 2e-2}
    wide = {"float64": 1e-8, "float32": 3e-2 if name in KINKED else 1e-3}
    return wide if name in NOISY_IN_F16 else wide | {"float16": 5e-2}


def workloads(device: str) -> Iterator[Workload]:
    for name in MODELS:
        for suite, training in (("inference", False), ("training", True)):
            for kind, tolerance in least_tolerances(name, training).items():
                samples = partial(passes, name, TYPES[kind], training, device)
                exact = f"{suite}/{name}/float64"
                yield Workload(f"{suite}/{name}/{kind}", samples, tolerance=tolerance, exact=exact)
