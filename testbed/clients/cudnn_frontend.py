"""The graphs that ONNX Runtime builds, through the Python bindings of NVIDIA's front end."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch.nn import functional

from cudnn_programs import both_layouts
from torch_programs import FLOATS, Random, random
from workload import TOLERANCES, Sample, Workload, require

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": torch.relu,
    "leaky_relu": partial(functional.leaky_relu, negative_slope=0.1),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
# What follows the convolution.
FUSIONS = [(), ("bias",), ("add", "bias", "relu"), *(("bias", name) for name in ACTIVATIONS)]


@dataclass(frozen=True)
class Convolution:
    """`shape` is that of the forward pass's input."""

    shape: tuple[int, ...]
    filter: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]
    stride: int = 1
    dilation: int = 1

    def __call__(self, x: Any, weight: Any) -> Any:
        sides = zip(self.before[::-1], self.after[::-1], strict=True)
        padded = functional.pad(x, [side for pair in sides for side in pair])
        convolve = getattr(functional, f"conv{len(self.before)}d")
        groups = self.shape[1] // self.filter[1]
        return convolve(padded, weight, None, self.stride, 0, self.dilation, groups)

    def transposed(self, dy: Any, weight: Any) -> Any:
        x = dy.new_zeros(self.shape).requires_grad_()
        return torch.autograd.grad(self(x, weight), x, dy)[0]


CONVOLUTIONS = (
    Convolution((2, 16, 13, 11), (24, 16, 3, 3), (1, 1), (1, 1)),
    Convolution((1, 8, 14, 14), (16, 8, 3, 3), (0, 0), (1, 1), stride=2),
    Convolution((2, 16, 9, 12), (16, 1, 3, 2), (2, 0), (1, 3), dilation=2),
    Convolution((1, 8, 4, 6, 7), (8, 4, 2, 3, 3), (0, 1, 1), (1, 1, 0)),
)


@cache
def front_end() -> tuple[Any, Any]:
    """The module, and a handle."""
    import cudnn

    # It opens the file in NVIDIA's wheel by its path. The soname finds the preloaded library.
    cudnn._pybind_module._set_dlhandle_cudnn(ctypes.CDLL("libcudnn.so.9")._handle)
    return cudnn, cudnn.create_handle()


def new_graph(dtype: Any) -> Any:
    cudnn, handle = front_end()
    types = cudnn.data_type
    stored = {torch.float16: types.HALF, torch.bfloat16: types.BFLOAT16}.get(dtype, types.FLOAT)
    wide = {"intermediate_data_type": types.FLOAT, "compute_data_type": types.FLOAT}
    return cudnn.pygraph(io_data_type=stored, handle=handle, **wide)


def plan(graph: Any) -> None:
    modes = front_end()[0].heur_mode
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([modes.A, modes.FALLBACK])
    graph.check_support()
    graph.build_plans()


def run(layer: Convolution, is_transposed: bool, fusion: tuple[str, ...], data: list[Any]) -> None:
    """`data` is the input, the filter, the addend and the bias."""
    graph, rank = new_graph(data[0].dtype), len(layer.before)
    result, exact = torch.full_like(data[2], torch.nan), [it.cpu().double() for it in data]
    pointers = {}

    def declare(tensor: Any) -> Any:
        declared = graph.tensor(dim=list(tensor.shape), stride=list(tensor.stride()))
        pointers[declared] = tensor.data_ptr()
        return declared

    node = (graph.conv_dgrad if is_transposed else graph.conv_fprop)(
        declare(data[0]),
        declare(data[1]),
        pre_padding=list(layer.before),
        post_padding=list(layer.after),
        stride=[layer.stride] * rank,
        dilation=[layer.dilation] * rank,
    )
    node.set_dim(list(result.shape)).set_stride(list(result.stride()))
    want = (layer.transposed if is_transposed else layer)(*exact[:2])
    for step in fusion:
        if step in ACTIVATIONS:
            options = {"negative_slope": 0.1} if step == "leaky_relu" else {}
            node, want = getattr(graph, step)(node, **options), ACTIVATIONS[step](want)
        else:
            operand = 2 if step == "add" else 3
            node, want = graph.add(node, declare(data[operand])), want + exact[operand]
    node.set_output(True).set_dim(list(result.shape)).set_stride(list(result.stride()))
    plan(graph)
    workspace = result.new_empty(max(1, graph.get_workspace_size()), dtype=torch.uint8)
    graph.execute(pointers | {node: result.data_ptr()}, workspace.data_ptr(), front_end()[1])
    error = float((result.cpu().double() - want).abs().max() / want.abs().max())
    tolerance = TOLERANCES[str(result.dtype).removeprefix("torch.")]
    require(error <= tolerance, f"{layer} with {fusion} is off by {error:.2g}")


def convolutions(draw: Random, is_transposed: bool) -> Iterator[Sample]:
    fusions = [it for it in FUSIONS if not is_transposed or "add" not in it]
    for layer, fusion in itertools.product(CONVOLUTIONS, fusions):
        output = layer(torch.empty(layer.shape), torch.empty(layer.filter)).shape
        taken, given = (output, layer.shape) if is_transposed else (layer.shape, output)
        bias = draw(1, given[1], *[1] * len(layer.before))
        for data in both_layouts(draw(*taken), draw(*layer.filter) / 8, draw(*given), bias):
            yield partial(run, layer, is_transposed, fusion, data)


def attention_has_no_engine() -> None:
    graph, shape = new_graph(torch.float16), [2, 4, 128, 64]
    strides = list(torch.empty(shape).stride())
    operands = [graph.tensor(dim=shape, stride=strides) for _ in "qkv"]
    output, _ = graph.sdpa(*operands, generate_stats=False, attn_scale=0.125)
    output.set_output(True).set_dim(shape).set_stride(strides)
    # The front end's own checks must pass, so that the refusal is the library's.
    graph.validate()
    try:
        plan(graph)
    except (front_end()[0].cudnnGraphNotSupportedError, RuntimeError):
        return
    require(False, "an attention graph got an engine")


def workloads(device: str) -> Iterator[Workload]:
    for name, dtype in FLOATS.items():
        for suite, is_transposed in (("fprop", False), ("dgrad", True)):
            samples = partial(convolutions, partial(random, device, dtype), is_transposed)
            yield Workload(f"{suite}/{name}", samples, checks_itself=True)
    yield Workload("attention/float16", lambda: iter([attention_has_no_engine]), checks_itself=True)
