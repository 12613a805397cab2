"""PyTorch programs for what its own samples leave out of cuDNN: real sizes, fusions and streams."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

from torch_programs import FLOATS, Random, random
from workload import Sample, Workload

TYPES = FLOATS | {"float64": torch.float64}
# The input's shape, the output's channels, the filter, stride, padding, dilation and groups.
CONVOLUTIONS = (
    ((3, 80, 301), 96, (3,), 2, 1, 1, 1),
    ((2, 48, 130), 48, (11,), 1, 25, 5, 1),
    ((2, 64, 49), 64, (32,), 1, 16, 1, 4),
    ((2, 3, 45, 39), 64, (7, 7), 2, 3, 1, 1),
    ((3, 64, 14, 14), 160, (3, 3), 1, 1, 1, 1),
    ((2, 136, 9, 13), 72, (1, 1), 1, 0, 1, 1),
    ((2, 40, 15, 15), 136, (1, 1), 2, 0, 1, 1),
    ((1, 640, 8, 8), 33, (3, 3), 1, 1, 1, 1),
    ((2, 17, 21, 18), 19, (3, 5), (3, 2), (0, 3), (2, 1), 1),
    ((2, 128, 10, 10), 128, (3, 3), 2, 1, 1, 32),
    ((2, 96, 17, 17), 96, (7, 7), 1, 3, 1, 96),
    ((2, 24, 20, 20), 48, (3, 3), 2, 1, 1, 24),
    ((2, 3, 6, 22, 22), 32, (3, 7, 7), (1, 2, 2), (1, 3, 3), 1, 1),
    ((1, 40, 5, 9, 11), 72, (3, 3, 3), 1, 1, 1, 2),
)


def channels_last(value: Any) -> Any:
    forms = {4: torch.channels_last, 5: torch.channels_last_3d}
    if not isinstance(value, torch.Tensor) or value.dim() not in forms:
        return value
    moved = value.detach().contiguous(memory_format=forms[value.dim()])
    return moved.requires_grad_(value.requires_grad)


def both_layouts(*tensors: Any) -> Iterator[list[Any]]:
    yield list(tensors)
    if tensors[0].dim() > 3:
        yield [channels_last(tensor) for tensor in tensors]


def leaves(value: Any) -> Iterator[Any]:
    """The floating-point tensors in any nesting of lists and tuples."""
    if isinstance(value, list | tuple):
        for part in value:
            yield from leaves(part)
    elif isinstance(value, torch.Tensor) and value.is_floating_point():
        yield value


def with_gradients(outputs: Any, inputs: Any) -> list[Any]:
    """The outputs, and then each input's gradient."""

    def weights(output: Any) -> Any:
        steps = torch.arange(output.numel(), device=output.device) * 7919 % 257
        return torch.empty_like(output).copy_((steps.view(output.shape) - 112) / 128)

    outputs = list(leaves(outputs))
    gradients = torch.autograd.grad(outputs, list(leaves(inputs)), list(map(weights, outputs)))
    return [*outputs, *gradients]


def differentiated(function: Callable[..., Any], tensors: list[Any], *others: Any) -> Any:
    tensors = [tensor.detach().requires_grad_() for tensor in tensors]
    return with_gradients(function(*tensors, *others), tensors)


def convolutions(draw: Random) -> Iterator[Sample]:
    for shape, outputs, window, stride, padding, dilation, groups in CONVOLUTIONS:
        x, bias, rank = draw(*shape), draw(outputs), len(window)
        for kind, channels, settings in (
            ("conv", (outputs, shape[1] // groups), (dilation, groups)),
            ("conv_transpose", (shape[1], outputs // groups), (0, groups, dilation)),
        ):
            function = getattr(functional, f"{kind}{rank}d")
            for tensors in both_layouts(x, draw(*channels, *window) / 8, bias):
                yield partial(differentiated, function, tensors, stride, padding, *settings)


def autotuned(draw: Random) -> Iterator[Sample]:
    # Importing PyTorch's own samples forbids setting the flag in any other way.
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        yield from itertools.islice(convolutions(draw), 0, None, 7)


def fused(draw: Random) -> Iterator[Sample]:
    for shape, outputs, size, groups in (((2, 32, 13, 11), 48, 3, 1), ((3, 16, 8, 8), 16, 1, 2)):
        weight, bias = draw(outputs, shape[1] // groups, size, size) / 8, draw(outputs)
        other, settings = draw(shape[0], outputs, *shape[2:]), ([1, 1], [size // 2] * 2, [1, 1])
        for x, w, z in both_layouts(draw(*shape), weight, other):
            yield partial(torch.cudnn_convolution_relu, x, w, bias, *settings, groups)
            yield partial(torch.cudnn_convolution_add_relu, x, w, z, 0.5, bias, *settings, groups)


def normalisations(draw: Random) -> Iterator[Sample]:
    def normalise(x: Any, weight: Any, bias: Any, training: bool) -> Any:
        mean, variance = bias.detach() / 4, weight.detach().abs() + 0.5
        output = differentiated(
            lambda x, w, b: functional.batch_norm(x, mean, variance, w, b, training),
            [x, weight, bias],
        )
        return output, mean, variance

    for shape in ((67, 130), (5, 33, 201), (6, 64, 28, 28), (3, 5, 97, 61), (2, 24, 4, 9, 10)):
        images = draw(*shape) + 3
        kind = torch.promote_types(images.dtype, torch.float32)
        weight, bias = draw(shape[1]).to(kind), draw(shape[1]).to(kind)
        for (x,), training in itertools.product(both_layouts(images), (True, False)):
            yield partial(normalise, x, weight, bias, training)


def recurrent(draw: Random) -> Iterator[Sample]:
    def run(module: Any, x: Any, lengths: list[int] | None) -> Any:
        x = x.detach().requires_grad_()
        given = rnn.pack_padded_sequence(x, lengths, enforce_sorted=False) if lengths else x
        return with_gradients(module(given), [x, list(module.parameters())])

    kinds = (nn.RNN, nn.GRU, nn.LSTM, partial(nn.LSTM, proj_size=24))
    for kind, is_deep, is_packed in itertools.product(kinds, (False, True), (False, True)):
        x = draw(12, 7, 45)
        module = kind(45, 70, num_layers=3 if is_deep else 1, bidirectional=is_deep).to(x)
        yield partial(run, module, x, [5, 12, 1, 9, 9, 12, 2] if is_packed else None)


def ctc_losses(draw: Random) -> Iterator[Sample]:
    """cuDNN takes whole inputs in f32, and concatenated targets in int32."""

    def loss(logits: Any, *targets: Any) -> Any:
        return functional.ctc_loss(logits.log_softmax(2), *targets, reduction="none")

    for steps, classes, lengths in ((50, 20, [30, 1, 12]), (120, 5, [40, 7]), (9, 300, [4] * 9)):
        logits = draw(steps, len(lengths), classes)
        integers = partial(torch.as_tensor, dtype=torch.int32)
        targets = integers(torch.randint(1, classes, (sum(lengths),)))
        yield partial(differentiated, loss, [logits], targets, [steps] * len(lengths), lengths)
        tensors = (targets, integers([steps] * len(lengths)), integers(lengths))
        yield partial(differentiated, loss, [logits], *(it.to(logits.device) for it in tensors))


def spatial_transformer(draw: Random) -> Iterator[Sample]:
    for shape in ((2, 3, 17, 23), (5, 40, 8, 6)):
        theta, size = draw(shape[0], 2, 3) / 2, (*shape[:2], 11, 14)
        # `affine_grid` no longer calls cuDNN, so this calls the operator that does.
        yield partial(differentiated, torch.cudnn_affine_grid_generator, [theta], *size)
        tensors = [draw(*shape), draw(shape[0], 11, 14, 2) * 0.7]
        yield partial(differentiated, functional.grid_sample, tensors, "bilinear", "zeros", True)


def stepper(draw: Random) -> Callable[[Any], list[Any]]:
    """A function that runs a small network forward and backward, and keeps no state."""
    weight = draw(48, 24, 3, 3) / 16
    scale = draw(48).to(torch.promote_types(weight.dtype, torch.float32))
    lstm = nn.LSTM(48, 32, batch_first=True).to(weight).requires_grad_(False)

    def network(x: Any, weight: Any, scale: Any) -> Any:
        hidden = functional.conv2d(x, weight, padding=1)
        hidden = functional.batch_norm(hidden, None, None, scale, scale / 2, True)
        return hidden, lstm(hidden.mean(3).mT)[0]

    return lambda x: list(differentiated(network, [x, weight, scale]))


def graph_capture(draw: Random) -> Iterator[Sample]:
    def replay(size: int) -> Any:
        step, seen, x = stepper(draw), draw(4, 24, 12, 12), draw(4, 24, size, size)
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            step(seen)
        with torch.cuda.graph(graph, stream=stream):
            outputs = step(x)
        replays = []
        for _ in range(2):
            x.copy_(draw(*x.shape))
            graph.replay()
            replays.append([output.detach().clone() for output in outputs])
        return replays

    yield partial(replay, 12)
    # This shape is new to the library, which may not allocate or wait while capturing.
    yield partial(replay, 19)


def threads(draw: Random) -> Iterator[Sample]:
    def on_own_stream(step: Callable[[Any], list[Any]], x: Any) -> Any:
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            results = [step(x) for _ in range(10)]
        stream.synchronize()
        return results[0], results[-1]

    def together() -> Any:
        steps = [stepper(draw) for _ in range(8)]
        inputs = [draw(2, 24, 8 + i % 3, 10) for i in range(8)]
        torch.cuda.synchronize()
        with ThreadPoolExecutor(len(steps)) as pool:
            return list(pool.map(on_own_stream, steps, inputs))

    yield together


def workloads(device: str) -> Iterator[Workload]:
    for name, dtype in TYPES.items():
        draw = partial(random, device, dtype)
        # These round to f16 between their steps, and no two libraries do so at the same places.
        chained = 2e-2 if dtype == torch.float16 else 0
        yield Workload(f"shapes/convolution/{name}", partial(convolutions, draw))
        yield Workload(f"shapes/batch_norm/{name}", partial(normalisations, draw))
        yield Workload(f"shapes/recurrent/{name}", partial(recurrent, draw), tolerance=chained)
        yield Workload(f"autotuned/convolution/{name}", partial(autotuned, draw))
        if name != "bfloat16":
            made = partial(spatial_transformer, draw)
            yield Workload(f"shapes/spatial/{name}", made, tolerance=chained)
        if name in ("float32", "float16"):
            yield Workload(f"fused/convolution/{name}", partial(fused, draw))
            for suite, samples in (("graphs", graph_capture), ("threads", threads)):
                made = partial(samples, draw)
                yield Workload(f"{suite}/convolution/{name}", made, tolerance=chained)
    # The log-probabilities that the gradient comes from are in the hundreds.
    draw = partial(random, device, torch.float32)
    yield Workload("shapes/ctc_loss/float32", partial(ctc_losses, draw), tolerance=5e-4)
