"""Checks, without a GPU, that the stored recordings are what the plans would ask for today."""

import unittest

import case_file
from shim import Shim

from . import PLANS

SHIM = Shim.read("cublas")
STORED = SHIM.cases().parent


class Recording(unittest.TestCase):
    def test_every_stored_case_is_still_in_the_plan(self) -> None:
        prototypes = SHIM.prototypes()
        for name, plan in PLANS.items():
            planned = {case.id: (case, case.stored_calls(prototypes)) for case in plan(SHIM)}
            for stored in case_file.read(STORED / f"{name}.jsonl.gz"):
                case, calls = planned[stored["id"]]
                self.assertEqual(stored["buffers"], case.buffers, case.id)
                self.assertEqual(stored["tolerance"], case.tolerance, case.id)
                stored_calls = [
                    {"fn": call["fn"], "args": call["args"]} for call in stored["calls"]
                ]
                self.assertEqual(stored_calls, calls, case.id)

    def test_every_function_of_the_recorded_release_is_called(self) -> None:
        called = set().union(*map(case_file.functions_in, STORED.glob("*.jsonl.gz")))
        newer = ("cublasXt", "cublasLtGroupedMatrixLayout", "cublasLtDisableCpuInstructions")
        missing = {name for name in SHIM.exported() - called if not name.startswith(newer)}
        self.assertEqual({name for name in missing if not name.endswith("ForStream")}, set())
