"""cuDNN's cases."""

from __future__ import annotations

from case import Case, Plan
from shim import Shim

from . import convolution, descriptors, graphs, operators, sequences

DRIVER_FAILURES = {8: (4, 7, 8), 9: range(4000, 6000)}


def host_cases(shim: Shim) -> list[Case]:
    return [*descriptors.host_cases(shim), *graphs.host_cases()]


PLANS: dict[str, Plan] = {
    "convolution": lambda _: [*convolution.cases(), *graphs.cases()],
    "host": host_cases,
    "sequences": sequences.cases,
    "operators": operators.cases,
}
