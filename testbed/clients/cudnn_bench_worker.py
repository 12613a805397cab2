"""Measures one part of the cuDNN benchmark under whichever stack this process was started with."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import conv_layers
import network_models as models
from conv_layers import Layer

LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
# Each model's batch, and whether it is timed in training too.
MODELS = {
    "resnet50": (models.RESNET, 32, True),
    "unet": (models.unet(320, 64), 2, True),
    "decoder": (models.decoder(512), 1, False),
    "mobilenet_v2": (models.MOBILENET, 32, True),
    "resnet18_3d": (models.RESNET_3D, 4, False),
    "lstm": (models.recurrent(torch.nn.LSTM, 100), 32, True),
}
# About 150 µs, which is longer than the host takes to enqueue one call.
CYCLES_PER_CALL = 300_000
ROUND_MICROSECONDS = 1500
SPOT_CHECKS = 32

# A measurement's name, and the function that makes it.
Measurements = Iterator[tuple[str, Callable[[], dict[str, Any]]]]


def queued_microseconds(call: Callable[[], Any], repeats: int, device: str) -> float:
    """The calls queue up behind a kernel that only waits, so the host's time does not count."""
    if device == "cpu":
        return 1e3 * wall_milliseconds(call, device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(CYCLES_PER_CALL * (repeats + 1))
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return float(1e3 * start.elapsed_time(end) / repeats)


def wall_milliseconds(call: Callable[[], Any], device: str) -> float:
    synchronize = getattr(torch, device).synchronize
    synchronize()
    start = time.perf_counter()
    call()
    synchronize()
    return 1e3 * (time.perf_counter() - start)


def time_kernel(call: Callable[[], Any], device: str) -> dict[str, Any]:
    """The time, and a few values of the result, which show a kernel that is fast but wrong."""
    result = call()
    places = torch.arange(SPOT_CHECKS) * 2654435761 % result.numel()
    values = result.take(places.to(device)).tolist()
    del result
    times = [queued_microseconds(call, 1, device)]
    if times[0] < ROUND_MICROSECONDS:
        repeats = min(10, int(ROUND_MICROSECONDS / times[0]))
        times += [queued_microseconds(call, repeats, device) for _ in range(2)]
    return {"microseconds": min(times), "values": values}


def convolve(layer: Layer, layout: str, direction: str, dtype: Any, device: str) -> dict[str, Any]:
    def draw(count: int, channels: int, size: int) -> Any:
        shape, form = (count, channels, size, size), LAYOUTS[layout]
        return torch.empty(shape, dtype=dtype, device=device, memory_format=form).normal_()

    torch.manual_seed(0)
    x = draw(layer.batch, layer.inputs, layer.size)
    weight = draw(layer.outputs, layer.inputs, layer.filter)
    shape = ([layer.stride] * 2, [layer.filter // 2] * 2, [1, 1], False, [0, 0], 1)
    if direction == "forward":
        return time_kernel(partial(torch.convolution, x, weight, None, *shape), device)
    dy = draw(layer.batch, layer.outputs, layer.output_size)
    wanted = [direction == "data", direction == "filter", False]
    gradients = partial(torch.ops.aten.convolution_backward, dy, x, weight, None, *shape, wanted)
    return time_kernel(lambda: gradients()[wanted.index(True)], device)


def multiply(layer: Layer, layout: str, device: str) -> dict[str, Any]:
    """The GEMM that im2col would leave to do, with its operands laid out as the tensors are."""
    m, n, k = layer.gemm
    draw = partial(torch.randn, dtype=torch.float16, device=device)
    a, b = (draw(m, k), draw(n, k).T) if layout == "nhwc" else (draw(n, k), draw(k, m))
    return time_kernel(partial(torch.mm, a, b), device)


def layers(part: str, only: str, device: str) -> Measurements:
    for listed in conv_layers.chosen(only):
        layer = replace(listed, batch=1, size=2) if device == "cpu" else listed
        for layout in LAYOUTS:
            name = f"{listed.name}/{layout}"
            if part == "gemms":
                yield f"{name}/half", partial(multiply, layer, layout, device)
                continue
            for direction in ("forward", "data", "filter"):
                call = partial(convolve, layer, layout, direction, torch.float32, device)
                yield f"{name}/{direction}", call
            yield f"{name}/half", partial(convolve, layer, layout, "forward", torch.float16, device)


def time_model(module: Any, inputs: list[Any], trains: bool, device: str) -> dict[str, Any]:
    def step() -> None:
        with torch.set_grad_enabled(trains):
            output = models.output_of(module, inputs)
        if trains:
            module.zero_grad()
            output.square().mean().backward()

    module.train(trains)
    times = [wall_milliseconds(step, device) for _ in range(1 if device == "cpu" else 5)]
    return {"milliseconds": statistics.median(times[-3:])}


def whole_models(device: str) -> Measurements:
    for name, (model, batch, is_trained) in MODELS.items():
        if device == "cpu":
            small = {"unet": models.unet(32, 16), "decoder": models.decoder(32)}
            model, batch = small.get(name, model), 1
        module, inputs = model.build(device, batch)
        for trains in (False, True) if is_trained else (False,):
            step = partial(time_model, module, inputs, trains, device)
            yield f"{name} {'training' if trains else 'inference'}", step


def memory_outside_pytorch() -> int:
    free, total = torch.cuda.mem_get_info()
    return int(total - free - torch.cuda.memory_reserved())


def peak_memory(device: str) -> dict[str, Any]:
    """What PyTorch allocates, workspaces included, and what the libraries take for themselves."""
    module, inputs = models.decoder(32 if device == "cpu" else 1024).build(device, 1)
    module, inputs = module.half().requires_grad_(False), [x.half() for x in inputs]
    if device == "cpu":
        return {"pytorch_bytes": models.output_of(module, inputs).nbytes, "outside_bytes": 0}
    torch.cuda.reset_peak_memory_stats()
    outside = [memory_outside_pytorch()]
    for layer in module.modules():
        layer.register_forward_hook(lambda *_: outside.append(memory_outside_pytorch()))
    models.output_of(module, inputs)
    torch.cuda.synchronize()
    peak = torch.cuda.max_memory_allocated()
    return {"pytorch_bytes": peak, "outside_bytes": max(outside) - outside[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("layers", "gemms", "models", "memory"))
    parser.add_argument("--only", default="", help="words of the layers' names")
    parser.add_argument("--off", action="store_true", help="switch cuDNN off")
    parser.add_argument("--device", default="cuda", help="cpu tries this script on small sizes")
    arguments = parser.parse_args()
    part, device = arguments.part, arguments.device
    torch.backends.cudnn.enabled = not arguments.off
    torch.backends.cudnn.allow_tf32 = False
    # PyTorch prefers cuDNN's attention on Hopper, but not on the GPU that ZLUDA reports.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if part == "models":
        import torchvision  # noqa: F401

    # The workers start together, and then each waits for its turn on the GPU.
    if not sys.stdin.readline():
        return
    measurements: Measurements
    if part == "memory":
        measurements = iter([("decoder", partial(peak_memory, device))])
    else:
        is_whole = part == "models"
        measurements = whole_models(device) if is_whole else layers(part, arguments.only, device)
    for name, measure in measurements:
        try:
            result = measure()
        except RuntimeError as error:
            result = {"error": str(error).splitlines()[0][:200]}
        print(json.dumps([name, result]), flush=True)


if __name__ == "__main__":
    main()
