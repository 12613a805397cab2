"""PyTorch's own samples for the operators and modules that reach cuDNN."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from cudnn_programs import TYPES, channels_last, with_gradients
from judging import error_of
from operator_samples import evaluate
from torch_arrays import arrays
from workload import TOLERANCES, Sample, Workload, require

CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
OPERATORS = [*CONVOLUTIONS, "batch_norm", "instance_norm", "grid_sample"]
RANKED = ("Conv", "ConvTranspose", "BatchNorm", "InstanceNorm")
RECURRENT = ("RNN", "GRU", "LSTM")
MODULES = [*(f"{kind}{rank}d" for kind in RANKED for rank in (1, 2, 3)), *RECURRENT]


def operator_samples(name: str, dtype: Any, device: str) -> Iterator[Sample]:
    from torch.testing._internal.common_methods_invocations import op_db

    (operator,) = (it for it in op_db if it.full_name == f"nn.functional.{name}")
    for sample in operator.sample_inputs("cpu", dtype, requires_grad=True):
        # PyTorch gives cuDNN only this form of grid sampling.
        if name == "grid_sample":
            sample.kwargs.update(mode="bilinear", padding_mode="zeros", align_corners=True)
        yield partial(evaluate, operator, sample, device)
        if sample.input.dim() > 3:
            yield partial(evaluate, operator, sample.transform(channels_last), device)


def run_module(
    info: Any, sample: Any, training: bool, dtype: Any, device: str, widened: bool = False
) -> Any:
    """If `widened`, the same inputs and weights are computed with in f64."""

    def place(value: Any) -> Any:
        if isinstance(value, torch.nn.utils.rnn.PackedSequence):
            return value._replace(data=place(value.data))
        if isinstance(value, tuple):
            return tuple(map(place, value))
        return value.detach().to(device, torch.float64 if widened else None).requires_grad_()

    made = sample.constructor_input
    module = info.module_cls(*made.args, **made.kwargs).train(training)
    # cuDNN normalises f16 only with parameters in f32.
    is_mixed = "Norm" in info.name and dtype == torch.float16
    module.to(device, torch.float32 if is_mixed else dtype)
    if widened:
        module.double()
    inputs = place(sample.forward_input.args)
    outputs = module(*inputs)
    # cuDNN's recurrent networks have no backward pass in evaluation.
    if training or not isinstance(module, torch.nn.RNNBase):
        outputs = with_gradients(outputs, [inputs, list(module.parameters())])
    return outputs, list(module.buffers())


def check_against_f64(info: Any, sample: Any, training: bool, dtype: Any, device: str) -> None:
    """NVIDIA's 16-bit RNNs are less exact than the tolerance, so they cannot be the judge."""
    with torch.random.fork_rng(devices=[]):
        exact = run_module(info, sample, training, dtype, "cpu", widened=True)
    ours = run_module(info, sample, training, dtype, device)
    tolerance = TOLERANCES[str(dtype).removeprefix("torch.")]
    for (_, got), (_, wanted) in zip(arrays(ours), arrays(exact), strict=True):
        error = error_of(got, wanted, floor=1)
        require(error <= tolerance, f"a result is {error:.2g} from f64's, over {tolerance:g}")


def is_narrow_recurrent(name: str, dtype: Any) -> bool:
    return name in RECURRENT and dtype in (torch.float16, torch.bfloat16)


def module_samples(name: str, dtype: Any, device: str) -> Iterator[Sample]:
    from torch.testing._internal.common_modules import module_db

    (info,) = (it for it in module_db if it.name == f"nn.{name}")
    options = {"with_packed_sequence": True} if name in RECURRENT else {}
    run = check_against_f64 if is_narrow_recurrent(name, dtype) else run_module
    for training in (True, False) if info.train_and_eval_differ else (True,):
        for sample in info.module_inputs_func(info, "cpu", dtype, False, training, **options):
            yield partial(run, info, sample, training, dtype, device)


def workloads(device: str) -> Iterator[Workload]:
    for suite, names, samples in (
        ("operators", OPERATORS, operator_samples),
        ("modules", MODULES, module_samples),
    ):
        for name in names:
            for kind, dtype in TYPES.items():
                made, alone = (
                    partial(samples, name, dtype, device),
                    is_narrow_recurrent(name, dtype),
                )
                yield Workload(f"{suite}/{name}/{kind}", made, floor=1, checks_itself=alone)
