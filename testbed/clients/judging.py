"""Decides whether one sample's results match the native ones."""

from __future__ import annotations

import statistics
from typing import Any

import numpy

from workload import TOLERANCES

# A result may have this many times the native one's rounding error.
NATIVE_ERRORS = 4
# A native result with more error than this is noise, such as a gradient that is zero in theory.
NOISE = 0.15


def error_of(got: Any, want: Any, floor: float) -> float:
    """The error is infinite unless the shapes, and any infinities and NaNs, are the same."""
    if got.shape != want.shape:
        return float("inf")
    got, want = got.astype(numpy.complex128), want.astype(numpy.complex128)
    finite = numpy.isfinite(want)
    same_elsewhere = numpy.array_equal(got[~finite], want[~finite], equal_nan=True)
    if not same_elsewhere or not numpy.isfinite(got[finite]).all():
        return float("inf")
    difference = float(numpy.abs(got[finite] - want[finite]).max(initial=0))
    scale = max(floor, float(numpy.abs(want[finite]).max(initial=0)))
    return difference / scale if scale else float("inf") if difference else 0


def beside_native(got: Any, want: Any, floor: float, least_tolerance: float) -> float | str:
    """The largest share of a tolerance that one sample uses, or why it does not match."""
    if isinstance(got, str):
        return got
    if [dtype for dtype, _ in got] != [dtype for dtype, _ in want]:
        return "the results have other types"
    worst = 0.0
    for number, ((dtype, ours), (_, theirs)) in enumerate(zip(got, want, strict=True)):
        error = error_of(ours, theirs, floor)
        tolerance = max(TOLERANCES.get(dtype, 0), least_tolerance)
        if error > tolerance:
            return f"result {number} {theirs.shape} is off by {error:.2g}, over {tolerance:g}"
        worst = max(worst, error / tolerance if error else 0)
    return worst


def beside_exact(got: Any, native: Any, exact: Any, least_tolerance: float) -> float | str:
    """Like `beside_native`, but it measures both results against f64's, in the 2-norm."""
    if isinstance(got, str) or isinstance(exact, str):
        return got if isinstance(got, str) else f"f64 fails natively: {exact}"
    if [(dtype, it.shape) for dtype, it in got] != [(dtype, it.shape) for dtype, it in native]:
        return "the results have other types or shapes"
    norms = [float(numpy.linalg.norm(it)) for _, it in exact]
    floor = 1e-5 * statistics.median(norms)

    def errors(results: Any) -> list[float]:
        pairs = zip(results, exact, norms, strict=True)
        return [float(numpy.linalg.norm(a - b)) / max(n, floor) for (_, a), (_, b), n in pairs]

    shares, typical = [], statistics.median(errors(native))
    for number, (ours, theirs) in enumerate(zip(errors(got), errors(native), strict=True)):
        if theirs <= NOISE and norms[number] >= floor:
            tolerance = max(NATIVE_ERRORS * max(theirs, typical), least_tolerance)
            if not ours <= tolerance:
                return f"result {number} is {ours:.2g} from f64's, and the native one {theirs:.2g}"
            shares.append(ours / tolerance)
    if 2 * len(shares) <= len(exact):
        return f"only {len(shares)} of {len(exact)} native results are more than noise"
    return max(shares)
