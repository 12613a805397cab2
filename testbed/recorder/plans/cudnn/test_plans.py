"""Checks, without a GPU, that the stored recordings are what the plans would ask for today."""

import unittest

import case_file
from shim import Shim

from . import PLANS


class Recording(unittest.TestCase):
    def test_every_stored_case_is_still_in_its_plan(self) -> None:
        for plan, version in (("cases", 9), ("version8", 8)):
            shim = Shim.read("cudnn", version)
            prototypes, planned = shim.prototypes(), {case.id: case for case in PLANS[plan](shim)}
            for stored in case_file.read(shim.cases().with_name(f"{plan}.jsonl.gz")):
                case = planned[stored["id"]]
                calls = [{"fn": call["fn"], "args": call["args"]} for call in stored["calls"]]
                self.assertEqual(calls, case.stored_calls(prototypes), case.id)
                self.assertEqual(stored["buffers"].keys(), case.buffers.keys(), case.id)
