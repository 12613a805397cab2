"""CuPy's BLAS calls, with scalars and results on the host and on the device."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy

from workload import Sample, Workload


def changed(function: Callable[..., Any], output: Any, *arguments: Any, **options: Any) -> Sample:
    """For a function that leaves its result in one of its arguments."""

    def sample() -> Any:
        function(*arguments, **options)
        return output

    return sample


def samples(dtype: str) -> Iterator[Sample]:
    import cupy
    from cupy import cublas
    from cupyx.scipy.linalg import solve_triangular

    generator = numpy.random.default_rng(0)
    is_complex = dtype.startswith("complex")

    def draw(*shape: int, order: str = "C", diagonal: float = 0) -> Any:
        values = generator.standard_normal(shape)
        if is_complex:
            values = values + 1j * generator.standard_normal(shape)
        if diagonal:
            values = values + diagonal * numpy.eye(shape[-1])
        return cupy.asarray(numpy.asarray(values, dtype, order))

    m, n, k = 37, 53, 29
    for a, b in (((m, k), (k, n)), ((5, m, k), (5, k, n)), ((2, 1, m, k), (3, k, n))):
        yield partial(cupy.matmul, draw(*a), draw(*b))
    if dtype == "float16":
        return
    for function in (cublas.iamax, cublas.iamin, cublas.asum, cublas.nrm2):
        yield partial(function, draw(1001))
    for function in (cublas.dotu, cublas.dotc) if is_complex else (cublas.dot,):
        yield partial(function, draw(1001), draw(1001))
        yield partial(function, draw(1001), draw(1001), out=numpy.zeros((), dtype))
    for alpha, beta in ((1.5, -0.25), (draw(), draw())):
        y = draw(n)
        yield changed(cublas.axpy, y, alpha, draw(n), y)
        yield changed(cublas.scal, y, alpha, y)
        for function in (cublas.geru, cublas.gerc) if is_complex else (cublas.ger,):
            a = draw(m, n, order="F")
            yield changed(function, a, alpha, draw(m), draw(n), a)
        if not is_complex:
            yield partial(cublas.sbmv, 2, alpha, draw(3, n, order="F"), draw(n), beta, draw(n))
        for trans, order in itertools.product("NTH", "CF"):
            a = draw(*((m, k) if trans == "N" else (k, m)), order=order)
            y = draw(m)
            yield changed(cublas.gemv, y, trans, alpha, a, draw(k), beta, y)
            c = draw(m, n, order=order)
            yield partial(cublas.gemm, trans, "T", a, draw(n, k), c, alpha, beta)
            yield partial(cublas.geam, trans, "N", alpha, a, beta, draw(m, k, order=order))
            if trans != "H":
                yield partial(cublas.syrk, trans, a, draw(m, m, order=order), alpha, beta)
    for side, length in (("L", m), ("R", n)):
        yield partial(cublas.dgmm, side, draw(m, n, order="F"), draw(length))
    yield partial(cublas.batched_gesv, draw(4, k, k, diagonal=20), draw(4, k, 3))
    yield partial(cupy.linalg.inv, draw(4, k, k, diagonal=20))
    yield partial(solve_triangular, draw(k, k, diagonal=20), draw(k, 3), lower=True)
    yield partial(solve_triangular, draw(4, k, k, diagonal=20), draw(4, k, 3), trans="T")


def workloads() -> Iterator[Workload]:
    for dtype in ("float16", "float32", "float64", "complex64", "complex128"):
        yield Workload(f"cupy/{dtype}", partial(samples, dtype))
