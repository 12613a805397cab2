"""cuDNN's cases. Those of `version8` need no GPU: record them with `--version 8 --no-gpu`."""

from __future__ import annotations

from case import Case, Plan
from shim import Shim

from . import convolution, ctc, descriptors, dropout, graphs, operator_descriptors, operators, rnn

DRIVER_FAILURES = {8: (4, 7, 8), 9: range(4000, 6000)}


def host_cases(shim: Shim) -> list[Case]:
    general = [*descriptors.host_cases(shim), *operator_descriptors.host_cases(shim)]
    return [*general, *graphs.host_cases(), *rnn.host_cases(), *ctc.host_cases()]


def cases(shim: Shim) -> list[Case]:
    families = convolution.cases, graphs.cases, operators.cases, rnn.cases, dropout.cases, ctc.cases
    return host_cases(shim) + [case for family in families for case in family()]


PLANS: dict[str, Plan] = {"cases": cases, "version8": host_cases}
