"""What a comparison is made of. The same workloads run once under each stack."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

# The largest error allowed, as a share of the largest magnitude in the native result.
TOLERANCES = {
    "float64": 1e-10,
    "complex128": 1e-10,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float16": 5e-3,
    "bfloat16": 4e-2,
}

# One call, which returns arrays or tensors in any nesting of lists and tuples.
Sample = Callable[[], Any]


@dataclass(frozen=True)
class Workload:
    """`floor` is the least magnitude that errors are measured against, for results near zero."""

    name: str
    samples: Callable[[], Iterator[Sample]]
    floor: float = 0
    # For a GEMM that is allowed to round its inputs, whatever its result's type.
    tolerance: float = 0
    # The same workload in f64. Given one, rounding errors are compared, and not results.
    exact: str = ""
    # Its samples raise if they fail, and do not run natively.
    checks_itself: bool = False


@dataclass(frozen=True)
class Finished:
    """A workload's settings, and each sample's arrays or error."""

    floor: float
    tolerance: float
    exact: str
    checks_itself: bool
    outcomes: list[Any]
    seconds: float


def require(condition: object, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)
