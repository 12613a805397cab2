"""Larger PyTorch programs: awkward shapes, a transformer layer, graph capture and threads."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from workload import Sample, Workload

FLOATS = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
OTHERS = {"float64": torch.float64, "complex64": torch.complex64}
SHAPES = (
    (256, 384, 512),
    (129, 67, 251),
    (1, 520, 300),
    (333, 1, 4097),
    (24, 40, 8),
    (2051, 764, 100),
)

Random = Callable[..., Any]


def random(device: str, dtype: Any, *shape: int, offset: int = 0) -> Any:
    """Drawn on the CPU. An `offset` of one element leaves the data badly aligned."""
    count = torch.Size(shape).numel()
    values = torch.randn(count + offset, dtype=dtype if dtype.is_complex else torch.float32)
    return values.to(device, dtype)[offset:].view(shape)


def products(draw: Random) -> Iterator[Sample]:
    for (m, n, k), offset in itertools.product(SHAPES, (0, 1)):
        a, b = draw(m, k, offset=offset), draw(k, n, offset=offset)
        weight, bias = draw(n, k, offset=offset), draw(n, offset=offset)
        yield partial(torch.mm, a, b)
        yield partial(torch.addmm, draw(n, m), b.mH, a.mH, beta=-0.5, alpha=0.25)
        yield partial(functional.linear, a, weight, bias)
        yield partial(torch.baddbmm, draw(3, m, n), draw(3, m, k), b.expand(3, k, n), beta=2)
        yield partial(torch.mv, a, weight[0])
        yield partial(torch.dot, a[0], a[0].conj())
    # The GEMM has more columns than the y axis of one launch's grid can cover.
    rows, weight, bias = draw(2**22 + 5, 2), draw(2, 2), draw(2)
    yield lambda: functional.linear(rows, weight, bias)[-4096:]


def activations(draw: Random) -> Iterator[Sample]:
    for (m, n, k), offset, gelu in itertools.product(SHAPES, (0, 1), (False, True)):
        weight, bias = draw(n, k, offset=offset), draw(n, offset=offset)
        yield partial(torch._addmm_activation, bias, draw(m, k) / 16, weight.T, use_gelu=gelu)


def with_setting(samples: Iterator[Sample], switch: Callable[[bool], object]) -> Iterator[Sample]:
    switch(True)
    try:
        yield from samples
    finally:
        switch(False)


def through_lt(draw: Random) -> Iterator[Sample]:
    choose = torch.backends.cuda.preferred_blas_library
    return with_setting(products(draw), lambda on: choose("cublaslt" if on else "cublas"))


def with_tf32(draw: Random) -> Iterator[Sample]:
    return with_setting(products(draw), partial(setattr, torch.backends.cuda.matmul, "allow_tf32"))


def integers(device: str) -> Iterator[Sample]:
    for m, n, k in ((32, 64, 128), (136, 72, 1040)):
        a, b = (torch.randint(-128, 128, (rows, k), dtype=torch.int8) for rows in (m, n))
        yield partial(torch._int_mm, a.to(device), b.to(device).T)


def transformer(device: str, dtype: Any) -> Iterator[Sample]:
    layer = torch.nn.TransformerEncoderLayer(256, 8, 1024, 0.0, "gelu", batch_first=True)
    layer.to(device, dtype)
    tokens = random(device, dtype, 4, 96, 256).requires_grad_()
    weights = random(device, dtype, 4, 96, 256)

    def forward_and_backward() -> Any:
        # The fused attention kernels would do half of the GEMMs without cuBLAS.
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            output = layer(tokens)
        return output, torch.autograd.grad(output, [tokens, *layer.parameters()], weights)

    yield forward_and_backward


def step(x: Any, weight: Any, bias: Any) -> list[Any]:
    hidden = torch._addmm_activation(bias, x, weight.T / 16, use_gelu=True)
    heads = hidden.view(4, -1, hidden.shape[1])
    return [hidden, heads @ heads.mT / 16, hidden.T @ x, hidden @ bias, torch.dot(bias, bias)]


def graph_capture(draw: Random) -> Iterator[Sample]:
    def replay() -> Any:
        weight, bias, seen, unseen = draw(192, 160), draw(192), draw(64, 160), draw(100, 160)
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            step(seen, weight, bias)
        # The second shape is new to the library, which may not allocate or wait while capturing.
        with torch.cuda.graph(graph, stream=stream):
            outputs = step(seen, weight, bias) + step(unseen, weight, bias)
        replays = []
        for _ in range(2):
            for tensor in (seen, unseen, bias):
                tensor.copy_(draw(*tensor.shape))
            graph.replay()
            replays.append([output.clone() for output in outputs])
        return replays

    yield replay


def threads(draw: Random) -> Iterator[Sample]:
    def on_own_stream(operands: tuple[Any, Any, Any]) -> Any:
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            results = [step(*operands) for _ in range(20)]
        stream.synchronize()
        return results[0], results[-1]

    def together() -> Any:
        operands = [(draw(64 + 8 * (i % 3), 160), draw(192, 160), draw(192)) for i in range(8)]
        torch.cuda.synchronize()
        with ThreadPoolExecutor(len(operands)) as pool:
            return list(pool.map(on_own_stream, operands))

    yield together


def workloads(device: str) -> Iterator[Workload]:
    for name, dtype in (FLOATS | OTHERS).items():
        draw = partial(random, device, dtype)
        yield Workload(f"shapes/{name}", partial(products, draw))
        if not dtype.is_complex:
            # cuBLAS's own f64 GELU is up to 3e-10 away from the formula, in the recorded cases too.
            yield Workload(f"shapes/{name}-activations", partial(activations, draw), tolerance=1e-9)
        if name in FLOATS:
            yield Workload(f"shapes/{name}-through-lt", partial(through_lt, draw))
            yield Workload(f"transformer/{name}", partial(transformer, device, dtype))
            yield Workload(f"graphs/{name}", partial(graph_capture, draw))
            yield Workload(f"threads/{name}", partial(threads, draw))
    draw = partial(random, device, torch.float32)
    yield Workload("shapes/tf32", partial(with_tf32, draw), tolerance=5e-3)
    yield Workload("shapes/int8", partial(integers, device))
