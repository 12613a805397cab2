"""Runs every workload of a suite natively and under each of our stacks, and compares."""

from __future__ import annotations

import json
import pickle
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import cudnn_statistics
import judging
import overlay_statistics
from stacks import Stack
from workload import Finished

FORMAT = 1
# By the workload's name. None if it crashed.
Results = dict[str, Finished | None]
LEGACY_FUNCTIONS = (
    "ConvolutionForward ConvolutionBackwardData ConvolutionBackwardFilter "
    "ConvolutionBiasActivationForward FindConvolutionForwardAlgorithmEx"
)
GRAPH_FUNCTIONS = (
    "BackendExecute BatchNormalizationForwardTrainingEx BatchNormalizationForwardInference "
    "BatchNormalizationBackwardEx RNNForward RNNBackwardData_v8 RNNBackwardWeights_v8 CTCLoss "
    "SpatialTfSamplerForward SpatialTfSamplerBackward SpatialTfGridGeneratorForward "
    "SpatialTfGridGeneratorBackward"
)
# For each suite of cuDNN's, the functions that our library must be seen to serve.
CUDNN_SUITES = {
    "cudnn-check": GRAPH_FUNCTIONS,
    "cudnn-legacy": LEGACY_FUNCTIONS,
    "cudnn-frontend": "BackendExecute",
}


@dataclass(frozen=True)
class Plan:
    """`suite` is the step's name, and `shares` the number of workers under each stack."""

    suite: str
    only: str
    shares: int
    seconds: float
    device: str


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


def run_share(stack: Stack, share: int, plan: Plan, folder: Path, end: float) -> Results:
    """Starts a new worker after each crash, for as long as that makes progress."""
    path = folder / f"{stack.name}-{share}.pickle"
    path.touch()
    results: Results = {}
    while True:
        arguments = [path, "--share", share, plan.shares, "--skip", len(results)]
        arguments += ["--only", plan.only, "--suite", plan.suite, "--device", plan.device]
        arguments += ["--ours"] if stack.is_ours else []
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


def verdicts(actual: Finished, expected: Finished, native: Results) -> Iterator[float | str | None]:
    """For each sample, the share of its tolerance that it uses, its failure, or None if skipped."""
    exact = native.get(expected.exact)
    for number, (got, want) in enumerate(zip(actual.outcomes, expected.outcomes, strict=True)):
        if expected.checks_itself:
            yield got if isinstance(got, str) else 0
        elif isinstance(want, str):
            yield None
        elif expected.exact:
            truth = exact.outcomes[number] if exact else "it did not finish"
            yield judging.beside_exact(got, want, truth, expected.tolerance)
        else:
            yield judging.beside_native(got, want, expected.floor, expected.tolerance)


def compare(ours: Results, native: Results) -> dict[str, Tally]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    for name in sorted(native.keys() | ours.keys()):
        tally, actual = tallies[name.partition("/")[0]], ours.get(name)
        expected = actual if actual and actual.checks_itself else native.get(name)
        if expected is None or actual is None:
            tally.failures.append(f"{name}: did not finish{' natively' if actual else ''}")
            continue
        found = list(verdicts(actual, expected, native))
        if all(verdict is None for verdict in found):
            tally.failures.append(f"{name}: no sample works natively: {expected.outcomes[:1]}")
        for number, verdict in enumerate(found):
            if verdict is None:
                tally.refused_natively += 1
            elif isinstance(verdict, str):
                tally.failures.append(f"{name} sample {number}: {verdict}")
            else:
                tally.matched += 1
                tally.identical += verdict == 0 and not actual.checks_itself
                tally.worst = max(tally.worst, verdict)
    return dict(tallies)


def served(stack: Stack, plan: Plan, work: Path) -> tuple[bool, dict[str, Any]]:
    """Whether the statistics show that our library did the work, and those statistics."""
    path = stack.statistics_file(work)
    if plan.suite in CUDNN_SUITES:
        calls = cudnn_statistics.read(path)
        needed = [f"cudnn{it}" for it in CUDNN_SUITES[plan.suite].split() if not plan.only]
        return calls.report(needed, may_refuse=plan.suite == "cudnn-frontend"), asdict(calls)
    statistics = overlay_statistics.read(path)
    print(f"{stack.name}: {statistics}")
    if complaint := statistics.complaint(stack.route):
        print(f"  {complaint}")
    return not complaint, asdict(statistics)


def run(stacks: list[Stack], plan: Plan, work: Path, out: Path) -> bool:
    """The first stack is the native one. Returns whether all the others match it."""
    end = time.monotonic() + plan.seconds
    with ThreadPoolExecutor(len(stacks) * plan.shares) as pool:
        running = [
            [pool.submit(run_share, stack, i, plan, work, end) for i in range(plan.shares)]
            for stack in stacks
        ]
    native, *others = (
        {k: v for part in parts for k, v in part.result().items()} for parts in running
    )

    passed = all(others)
    refusals = Counter(
        f"{name.rpartition('/')[0]}: {outcome}"
        for name, finished in native.items()
        for outcome in (finished.outcomes if finished else [])
        if isinstance(outcome, str)
    )
    report: dict[str, Any] = {"format": FORMAT, "refused_natively": refusals, "stacks": {}}
    for stack, results in zip(stacks[1:], others, strict=True):
        tallies = compare(results, native)
        is_served, statistics = served(stack, plan, work)
        passed &= is_served
        report["stacks"][stack.name] = {
            "suites": {suite: asdict(tally) for suite, tally in tallies.items()},
            "statistics": statistics,
            "seconds": {name: round(it.seconds, 1) for name, it in results.items() if it},
        }
        for suite, tally in tallies.items():
            print(
                f"  {suite:12} {tally.matched:5} match ({tally.identical} bit for bit, the worst at"
                f" {tally.worst:.0%} of its tolerance), {len(tally.failures)} do not"
            )
            print("".join(f"    {failure}\n" for failure in tally.failures[:5]), end="")
            passed &= not tally.failures
    (out / f"{plan.suite}.json").write_text(json.dumps(report, indent=1) + "\n")
    return passed
