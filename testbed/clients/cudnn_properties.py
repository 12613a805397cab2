"""What our cuDNN must do whatever NVIDIA's does: repeatability, huge tensors and fair dropout."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import cudnn_programs as programs
from torch_programs import Random, random
from workload import Sample, Workload, require


def repeats(draw: Random) -> Iterator[Sample]:
    def repeat(sample: Sample) -> None:
        first, *others = (list(programs.leaves(sample())) for _ in range(3))
        for other in others:
            for number, (a, b) in enumerate(zip(first, other, strict=True)):
                require(torch.equal(a, b), f"result {number} differs between two runs")

    for samples in (programs.convolutions, programs.normalisations, programs.recurrent):
        yield from (partial(repeat, sample) for sample in samples(draw))
    # The filter gradient sums over so many pixels that it is split.
    for tensors in programs.both_layouts(draw(16, 32, 56, 56) / 8, draw(32, 32, 3, 3) / 8):
        yield partial(repeat, partial(programs.differentiated, functional.conv2d, tensors))


def require_close(name: str, got: Any, want: Any) -> None:
    error = float((got.cpu().double() - want).abs().max() / want.abs().max())
    require(error <= 2e-3, f"{name} is off by {error:.2g}")


def huge_convolution(form: Any, size: int, device: str) -> None:
    """One image, so that PyTorch cannot split it. Three bands of rows are compared with f64."""

    def tensor(*shape: int) -> Any:
        return torch.empty(shape, dtype=torch.float16, device=device, memory_format=form)

    x, weight = tensor(1, 16, size, size).normal_(), tensor(16, 16, 3, 3).normal_(std=0.1)
    y, dy = functional.conv2d(x, weight), tensor(1, 16, size - 2, size - 2).zero_()
    starts, rows = (0, size // 2, size - 6), 4
    for start in starts:
        dy[:, :, start : start + rows] = torch.randn(1, 16, rows, size - 2)
    settings = (None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True, True, False])
    dx, dw, _ = torch.ops.aten.convolution_backward(dy, x, weight, *settings)
    exact_weight = weight.cpu().double().requires_grad_()
    for start in starts:
        inputs, outputs = slice(start, start + rows + 2), slice(start, start + rows)
        band = x[:, :, inputs].cpu().double().requires_grad_()
        exact = functional.conv2d(band, exact_weight)
        exact.backward(dy[:, :, outputs].cpu().double())
        require_close(f"the output at row {start}", y[:, :, outputs], exact.detach())
        require_close(f"the data gradient at row {start}", dx[:, :, inputs], band.grad)
    require_close("the filter gradient", dw, exact_weight.grad)
    require(not dx[:, :, rows + 2 : 4 * rows].any(), "the data gradient is not zero between bands")


def huge(device: str) -> Iterator[Sample]:
    for form in (torch.contiguous_format, torch.channels_last):
        yield partial(huge_convolution, form, 12000 if device == "cuda" else 64, device)
    torch.cuda.empty_cache()


def dropout(share: float, device: str) -> None:
    """Each layer passes its input on unchanged, so the output of ones is the scaled mask."""
    width = 128
    module = torch.nn.RNN(width, width, 2, nonlinearity="relu", bias=False, dropout=share)
    for name, weight in module.named_parameters():
        weight.data.copy_(torch.eye(width) * ("_ih_" in name))
    module.to(device)
    x = torch.ones(40, 64, width, device=device, requires_grad=True)

    def seeded_outputs(seed: int) -> list[Any]:
        torch.manual_seed(seed)
        return [module(x)[0] for _ in range(2)]

    def require_share(name: str, events: Any, expected: float) -> None:
        seen = float(events.float().mean())
        # Neighbouring pairs overlap, which at most triples the variance.
        deviation = math.sqrt(3 * expected * (1 - expected) / events.numel())
        require(abs(seen - expected) < 5 * deviation, f"{name} is {seen:.4f}, not {expected:.4f}")

    first, second = seeded_outputs(1)
    dropped = first == 0
    require(torch.allclose(first, ~dropped / (1 - share)), "the kept values are not scaled")
    require_share("the share of dropped values", dropped, share)
    for axis, step in itertools.product(range(3), (1, 2, 32)):
        moved = dropped.movedim(axis, 0)
        require_share(f"the share of pairs on axis {axis}", moved[step:] & moved[:-step], share**2)
    require_share("the share dropped in two calls", dropped & (second == 0), share**2)
    require_share("the share under two seeds", dropped & (seeded_outputs(2)[0] == 0), share**2)
    require(torch.equal(first, seeded_outputs(1)[0]), "the same seed gives another mask")
    (gradient,) = torch.autograd.grad(first.sum(), x)
    require(torch.allclose(gradient, first), "the backward pass uses another mask")
    require(torch.equal(module.eval()(x)[0], x), "it drops values in evaluation")


def workloads(device: str) -> Iterator[Workload]:
    yield Workload("huge/float16", partial(huge, device), checks_itself=True)
    for name, dtype in programs.TYPES.items():
        samples = partial(repeats, partial(random, device, dtype))
        yield Workload(f"repeats/convolution/{name}", samples, checks_itself=True)
    shares = [partial(dropout, share, device) for share in (0.1, 0.5, 0.8)]
    yield Workload("dropout/float32", lambda: iter(shares), checks_itself=True)
