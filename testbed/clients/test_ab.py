"""The arithmetic of the A/B comparison, which needs neither PyTorch nor a GPU."""

import unittest

import ab
import kernel_times
from stacks import Stack


def rows(stack, speeds_by_process):
    """The first speed of each process is its warm-up."""
    return [
        ab.Iteration(stack, process, number, number == 0, speed, 1.0)
        for process, speeds in enumerate(speeds_by_process)
        for number, speed in enumerate(speeds)
    ]


class Summary(unittest.TestCase):
    def summarise(self, ours, native, goal):
        plan = ab.Plan("large", len(ours), 1, len(ours[0]) - 1, "cpu", profile=False)
        timings = rows("ours", ours) + rows("native", native)
        return ab.summarise(Stack("ours", goal=goal), Stack("native"), timings, plan)

    def test_warm_up_drift_and_one_stall_do_not_move_the_ratio(self):
        native = [[100, 100, 200, 400], [100, 50, 50, 50]]
        ours = [[1, 96, 192, 4], [1, 48, 48, 48]]
        result = self.summarise(ours, native, goal=0.95)
        for value in (result["ratio"], *result["interval_95"]):
            self.assertAlmostEqual(value, 0.96)
        self.assertTrue(result["met"])
        self.assertFalse(self.summarise(ours, native, goal=0.99)["met"])

    def test_the_interval_is_students_on_the_logarithms(self):
        # The logarithms to base 2 have mean 0 and standard deviation 1, and t is 4.303.
        margin = 4.303 / 3**0.5
        for got, wanted in zip(ab.interval([0.5, 1, 2]), (2**-margin, 1, 2**margin), strict=True):
            self.assertAlmostEqual(got, wanted)


class KernelTimes(unittest.TestCase):
    def test_kernels_of_either_side_count_and_the_greatest_gap_comes_first(self):
        native = {"same": (4, 10.0), "fused": (3, 6.0)}
        ours = {"same": (4, 10.25), "plain": (3, 5.0), "bias": (3, 2.0)}
        self.assertEqual(
            [line.split(None, 4) for line in kernel_times.describe(ours, native)],
            [
                ["+1.25", "ms", "+3", "launches", "in all, of 17.25 ms on the GPU"],
                ["-6.00", "ms", "-3", "launches", "fused"],
                ["+5.00", "ms", "+3", "launches", "plain"],
                ["+2.00", "ms", "+3", "launches", "bias"],
                ["+0.25", "ms", "+0", "launches", "same"],
            ],
        )

    def test_an_empty_profile_is_not_taken_for_no_difference(self):
        self.assertIn("saw no kernels", kernel_times.describe({}, {})[0])
