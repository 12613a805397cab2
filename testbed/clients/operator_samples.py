"""PyTorch's own samples for the operators that reach cuBLAS, directly or through cuSOLVER."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from workload import Sample, Workload

PRODUCTS = (
    "addbmm addmm addmv baddbmm bmm corrcoef cov dot einsum inner matmul matrix_exp mm mv "
    "tensordot vdot __rmatmul__ linalg.matrix_power linalg.multi_dot linalg.vecdot "
    "nn.functional.bilinear nn.functional.linear"
)
# Singular vectors and eigenvectors are only defined up to a phase, so `pinv` is tested instead.
SOLVERS = (
    "cholesky_inverse cholesky_solve geqrf logdet lu_solve ormqr triangular_solve linalg.cholesky "
    "linalg.det linalg.eigvalsh linalg.householder_product linalg.inv linalg.ldl_factor "
    "linalg.lstsq linalg.lu linalg.lu_factor linalg.lu_solve linalg.pinv linalg.qr linalg.slogdet "
    "linalg.solve linalg.solve_triangular linalg.svdvals linalg.tensorinv linalg.tensorsolve"
)
WIDE = (torch.float32, torch.float64, torch.complex64, torch.complex128)
NARROW = (torch.float16, torch.bfloat16)


def moved(value: Any, device: str) -> Any:
    """Unlike `Tensor.to`, this keeps gaps and offsets, which decide how cuBLAS is called."""
    if not isinstance(value, torch.Tensor):
        return value
    storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).to(device, copy=True)
    view = storage.as_strided(value.size(), value.stride(), value.storage_offset())
    return (view.conj() if value.is_conj() else view).requires_grad_(value.requires_grad)


def evaluate(operator: Any, sample: Any, device: str) -> Any:
    inputs = []

    def place(value: Any) -> Any:
        value = moved(value, device)
        if isinstance(value, torch.Tensor) and value.requires_grad:
            inputs.append(value)
        return value

    sample = sample.transform(place)
    result = operator(sample.input, *sample.args, **sample.kwargs)
    if not inputs or not result.requires_grad:
        return result
    weights = torch.linspace(-1, 2, result.numel()).reshape(result.shape).to(result)
    return result, torch.autograd.grad(result, inputs, weights, allow_unused=True)


def samples(operator: Any, dtype: Any, device: str) -> Iterator[Sample]:
    # Making the samples takes linear algebra too. It runs on the CPU, so that every stack gets the
    # same samples.
    differentiate = operator.name in PRODUCTS.split()
    for sample in operator.sample_inputs("cpu", dtype, requires_grad=differentiate):
        if sample.kwargs.get("driver") not in (None, "gels"):
            continue
        yield partial(evaluate, operator, sample, device)
        if differentiate:
            yield partial(evaluate, operator, sample.noncontiguous(), device)


def workloads(device: str) -> Iterator[Workload]:
    from torch.testing._internal.common_methods_invocations import op_db

    names = {*PRODUCTS.split(), *SOLVERS.split()}
    if missing := names - {operator.name for operator in op_db}:
        raise LookupError(f"this PyTorch has no samples for {', '.join(sorted(missing))}")
    for operator in op_db:
        # Where a singular value is cut off depends on rounding.
        if operator.name not in names or operator.variant_test_name == "singular":
            continue
        for dtype in WIDE + NARROW:
            if dtype in operator.supported_dtypes("cuda"):
                name = f"operators/{operator.full_name}/{str(dtype).removeprefix('torch.')}"
                yield Workload(name, partial(samples, operator, dtype, device), floor=1)
