"""Checks, without a GPU, that the stored recording is what the recorder would ask for today."""

import gzip
import json
import math
import unittest

import record
from case import Case, Keep, encode
from gpu import Outcome

STORED = record.VENDOR / "conformance"


class Recording(unittest.TestCase):
    def test_every_stored_case_is_still_in_the_plan(self) -> None:
        for name, plan in record.PLANS.items():
            planned = {case.id: case for case in plan()}
            with gzip.open(STORED / f"{name}.jsonl.gz", "rt") as lines:
                for stored in map(json.loads, lines):
                    case = planned[stored["id"]]
                    self.assertEqual(stored["buffers"], case.buffers, case.id)
                    sides = (stored["calls"], case.calls)
                    calls = [[(c["fn"], c["args"]) for c in side] for side in sides]
                    self.assertEqual(calls[0], calls[1], case.id)

    def test_every_function_of_the_recorded_release_is_called(self) -> None:
        called = set().union(*map(record.functions_in, STORED.glob("*.jsonl.gz")))
        newer = ("Xt", "LtGroupedMatrixLayout", "LtDisableCpuInstructions")
        missing = {
            name for name in record.exported_functions() - called if not name.startswith(newer)
        }
        self.assertEqual({name for name in missing if not name.endswith("ForStream")}, set())

    def test_outcomes_that_belong_to_one_gpu_are_left_out(self) -> None:
        def is_kept(keep: Keep, status: int, changed: set[str]) -> bool:
            outcome = Outcome([{"fn": "f", "status": status}], {"y": b"1"}, changed, set())
            return isinstance(record.judge(Case("a/b/0", keep), outcome, outcome), dict)

        self.assertTrue(is_kept(Keep.IF_IT_WORKS, 0, {"y"}))
        self.assertFalse(is_kept(Keep.IF_IT_WORKS, 15, set()))
        self.assertTrue(is_kept(Keep.IF_HARMLESS, 7, set()))
        self.assertFalse(is_kept(Keep.IF_HARMLESS, 0, {"y"}))
        self.assertFalse(is_kept(Keep.ALWAYS, 13, set()))

    def test_a_nan_that_passes_a_zero_scalar_is_left_out(self) -> None:
        def is_kept(kind: str, after: list[float]) -> bool:
            case = Case("a/b/0", Keep.IF_UNREAD)
            case.data("y", kind, [math.nan, 1])
            outcome = Outcome([{"fn": "f", "status": 0}], {"y": encode(kind, after)}, {"y"}, set())
            return isinstance(record.judge(case, outcome, outcome), dict)

        for kind in ("bf16", "f16", "c64"):
            self.assertTrue(is_kept(kind, [math.nan, 2]))
            self.assertFalse(is_kept(kind, [math.nan, math.nan]))

    def test_narrow_floats_have_their_standard_bits(self) -> None:
        self.assertEqual(encode("e4m3", [1, -0.75, 3]), bytes([0x38, 0xB4, 0x44]))
        self.assertEqual(encode("e5m2", [1, -0.75]), bytes([0x3C, 0xBA]))
        self.assertEqual(encode("bf16", [-0.75]), bytes([0x40, 0xBF]))
