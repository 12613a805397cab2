"""Recurrent networks, dropout and CTC loss."""

from __future__ import annotations

from case import Case
from shim import Shim

from . import ctc, dropout, rnn


def host_cases(_: Shim) -> list[Case]:
    return [*rnn.host_cases(), *ctc.host_cases()]


def cases(shim: Shim) -> list[Case]:
    return [*host_cases(shim), *rnn.cases(), *dropout.cases(), *ctc.cases()]
