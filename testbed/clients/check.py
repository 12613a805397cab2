"""Runs every workload natively and through each of the overlay's routes, and compares."""

from __future__ import annotations

import json
import pickle
import subprocess
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy

import overlay_statistics
from stacks import Stack
from workload import TOLERANCES

FORMAT = 1
# A workload's floor, its own tolerance, and each sample's arrays or error. None if it crashed.
Results = dict[str, tuple[float, float, list[Any]] | None]


@dataclass
class Tally:
    """`worst` is the largest error among the matches, as a share of its tolerance."""

    matched: int = 0
    identical: int = 0
    refused_natively: int = 0
    worst: float = 0
    failures: list[str] = field(default_factory=list)


def read_results(path: Path) -> Results:
    results: Results = {}
    with path.open("rb") as file:
        while True:
            try:
                name, finished = pickle.load(file)
            except (EOFError, pickle.UnpicklingError):
                return results
            results[name] = finished


def run_share(
    stack: Stack, share: int, shares: int, only: str, folder: Path, end: float
) -> Results:
    """Starts a new worker after each crash, for as long as that makes progress."""
    path = folder / f"{stack.name}-{share}.pickle"
    path.touch()
    results: Results = {}
    while True:
        arguments = [path, "--share", share, shares, "--skip", len(results), "--only", only]
        worker = stack.counting(folder).start("check_worker.py", list(map(str, arguments)), folder)
        try:
            status = worker.wait(max(0, end - time.monotonic()))
        except subprocess.TimeoutExpired:
            worker.kill()
            worker.wait()
            return read_results(path) | {f"unfinished/share-{share}": None}
        before, results = len(results), read_results(path)
        if status == 0:
            return results
        if len(results) == before or None not in results.values():
            return results | {f"unfinished/share-{share}-exit-{status}": None}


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


def judge(got: Any, want: Any, floor: float, least_tolerance: float) -> float | str:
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


def compare(ours: Results, native: Results) -> dict[str, Tally]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    for name in sorted(native.keys() | ours.keys()):
        tally, expected, actual = tallies[name.partition("/")[0]], native.get(name), ours.get(name)
        if expected is None or actual is None:
            tally.failures.append(f"{name}: did not finish{'' if expected else ' natively'}")
            continue
        floor, tolerance, wanted = expected
        if all(isinstance(want, str) for want in wanted):
            tally.failures.append(f"{name}: no sample works natively: {wanted[:1]}")
        for number, (got, want) in enumerate(zip(actual[2], wanted, strict=True)):
            if isinstance(want, str):
                tally.refused_natively += 1
            elif isinstance(verdict := judge(got, want, floor, tolerance), str):
                tally.failures.append(f"{name} sample {number}: {verdict}")
            else:
                tally.matched += 1
                tally.identical += verdict == 0
                tally.worst = max(tally.worst, verdict)
    return dict(tallies)


def run(stacks: list[Stack], shares: int, only: str, seconds: float, work: Path, out: Path) -> bool:
    """The first stack is the native one. Returns whether all the others match it."""
    end = time.monotonic() + seconds
    with ThreadPoolExecutor(len(stacks) * shares) as pool:
        running = [
            [pool.submit(run_share, stack, i, shares, only, work, end) for i in range(shares)]
            for stack in stacks
        ]
    native, *others = (
        {k: v for part in parts for k, v in part.result().items()} for parts in running
    )

    passed = bool(native)
    refusals = Counter(
        f"{name.rpartition('/')[0]}: {outcome}"
        for name, finished in native.items()
        for outcome in (finished[2] if finished else [])
        if isinstance(outcome, str)
    )
    report: dict[str, Any] = {"format": FORMAT, "refused_natively": refusals, "stacks": {}}
    for stack, results in zip(stacks[1:], others, strict=True):
        tallies = compare(results, native)
        statistics = overlay_statistics.read(stack.statistics_file(work))
        report["stacks"][stack.name] = {
            "suites": {suite: asdict(tally) for suite, tally in tallies.items()},
            "statistics": asdict(statistics),
        }
        print(f"{stack.name}: {statistics}")
        for suite, tally in tallies.items():
            print(
                f"  {suite:12} {tally.matched:5} match ({tally.identical} bit for bit, the worst at"
                f" {tally.worst:.0%} of its tolerance), {len(tally.failures)} do not"
            )
            print("".join(f"    {failure}\n" for failure in tally.failures[:5]), end="")
            passed &= not tally.failures
        if complaint := statistics.complaint(stack.route):
            print(f"  {complaint}")
            passed = False
    (out / "check.json").write_text(json.dumps(report, indent=1) + "\n")
    return passed
