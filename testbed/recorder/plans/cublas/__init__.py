"""The cases to record from cuBLAS and cuBLASLt."""

from __future__ import annotations

from case import Case, Plan
from case_file import functions_in
from shim import Shim

from . import (
    blas_cases,
    irregular_cases,
    lt_matmul_cases,
    lt_state_cases,
    rounding_cases,
    state_cases,
    unread_cases,
)
from .cublas_case import CublasCase

# MAPPING_ERROR, EXECUTION_FAILED and INTERNAL_ERROR.
DRIVER_FAILURES = (11, 13, 14)


def without_prefix(functions: set[str]) -> set[str]:
    return {name.removeprefix(CublasCase.prefix) for name in functions}


def extended(shim: Shim) -> list[Case]:
    exported = without_prefix(shim.exported())
    return [
        *blas_cases.results(exported, without_prefix(functions_in(shim.cases()))),
        *irregular_cases.grouped_gemms(),
        *irregular_cases.rotations(),
        *blas_cases.edges(exported),
        *state_cases.settings(),
        *state_cases.copies(),
        *state_cases.library(),
        *state_cases.legacy(),
        *lt_matmul_cases.products(),
        *lt_state_cases.descriptors(),
    ]


def numerics(shim: Shim) -> list[Case]:
    return [*rounding_cases.cases(), *unread_cases.cases(without_prefix(shim.exported()))]


PLANS: dict[str, Plan] = {"extended": extended, "numerics": numerics}
