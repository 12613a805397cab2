"""Times PPO under several stacks in turn, and reports each one's speed relative to the first.

Two processes with the same stack differ by more than two iterations of one process do. So the
unit of the confidence interval is the process, and each stack gets several.
"""

from __future__ import annotations

import contextlib
import csv
import json
import math
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import kernel_times
import overlay_statistics
from stacks import Stack

FORMAT = 1
# This prefix marks the worker's answers among whatever else the libraries print.
REPLY = "shimforge-ppo "
# This line asks a worker for its kernels' times. An empty line asks for one timed iteration.
PROFILE = "profile"
NVIDIA_NOTE = "On an NVIDIA GPU this measures the overlay's cost, not the speed of a Radeon."
# Student's t for a two-sided 95% interval, by degrees of freedom.
STUDENT = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 9: 2.262}
STUDENT |= {11: 2.201, 15: 2.131, 20: 2.086, 30: 2.042}
# Every stack starts from the same seed, so their losses may differ only by rounding.
LOSS_TOLERANCE = 0.02


@dataclass(frozen=True)
class Batches:
    environments: int
    epochs: int
    minibatch: int


BATCHES = {
    # CUDA-for-AMD-Windows' A/B has these environments and epochs. It does not give its minibatch.
    "large": Batches(2048, 1, 16384),
    # The GPU mostly waits for the host here, so per-call overhead matters most.
    "small": Batches(512, 2, 4096),
}


@dataclass(frozen=True)
class Plan:
    batches: str
    processes: int
    warm_up: int
    iterations: int
    device: str
    profile: bool


@dataclass(frozen=True)
class Iteration:
    stack: str
    process: int
    iteration: int
    warm_up: bool
    steps_per_second: float
    loss: float


class Worker:
    def __init__(self, stack: Stack, process: int, plan: Plan, work: Path) -> None:
        self.stack, self.process, self.log = stack, process, stack.log_file(work)
        self.child = stack.start(
            "ppo_worker.py", [plan.device, plan.batches], work, subprocess.PIPE
        )

    def ask(self, request: str = "") -> None:
        assert self.child.stdin
        # A worker that has died is reported when its answer is missing.
        with contextlib.suppress(OSError):
            print(request, file=self.child.stdin, flush=True)

    def answer(self) -> dict[str, Any]:
        for line in self.child.stdout or ():
            if REPLY in line:
                return dict(json.loads(line.partition(REPLY)[2]))
        log = self.log.read_text(errors="replace")[-2000:]
        sys.exit(f"error: PPO stopped under the {self.stack.name} stack:\n{log}")

    def stop(self) -> None:
        try:
            self.child.wait(60)
        except subprocess.TimeoutExpired:
            self.child.kill()


def measure(
    stacks: list[Stack], plan: Plan, work: Path
) -> tuple[list[Iteration], dict[str, Any], dict[str, kernel_times.Profile]]:
    groups = [[Worker(s, i, plan, work) for s in stacks] for i in range(plan.processes)]
    # Statistics slow the calls down, so separate, untimed processes record the routes.
    witnesses = [Worker(stack.counting(work), -1, plan, work) for stack in stacks if stack.is_ours]
    timed = [worker for group in groups for worker in group]
    workers = timed + witnesses
    rows, facts, profiles, start = [], {}, {}, time.monotonic()

    def note(worker: Worker, number: int) -> None:
        reply = worker.answer()
        speed, loss = reply["steps"] / reply.pop("seconds"), reply.pop("loss")
        warm_up = number < plan.warm_up
        rows.append(Iteration(worker.stack.name, worker.process, number, warm_up, speed, loss))
        facts.update(reply)

    try:
        # The first iteration loads libraries and kernels, so the workers run it in parallel.
        for worker in workers:
            worker.ask()
        for worker in timed:
            note(worker, 0)
        for worker in witnesses:
            worker.answer()
        rounds = plan.warm_up + plan.iterations
        for number in range(1, rounds):
            elapsed = time.monotonic() - start
            print(f"round {number + 1} of {rounds}, after {elapsed:.0f} s", file=sys.stderr)
            for index, group in enumerate(groups):
                # Only one runs at a time, and the stacks take turns at going first.
                first = (number + index) % len(group)
                for worker in group[first:] + group[:first]:
                    worker.ask()
                    note(worker, number)
        # Profiling comes last, because a process stays slower once it has loaded the profiler.
        for worker in groups[0] if plan.profile else ():
            worker.ask(PROFILE)
            profiles[worker.stack.name] = worker.answer()
    finally:
        for worker in workers:
            assert worker.child.stdin
            with contextlib.suppress(OSError):
                worker.child.stdin.close()
        for worker in workers:
            worker.stop()
    return rows, facts, profiles


def interval(ratios: list[float]) -> tuple[float, float, float]:
    """Returns the low end, the geometric mean and the high end of a 95% confidence interval."""
    logs = [math.log(ratio) for ratio in ratios]
    t = STUDENT[max(freedom for freedom in STUDENT if freedom < len(logs))]
    mean, margin = statistics.mean(logs), t * statistics.stdev(logs) / math.sqrt(len(logs))
    return math.exp(mean - margin), math.exp(mean), math.exp(mean + margin)


def summarise(stack: Stack, baseline: Stack, rows: list[Iteration], plan: Plan) -> dict[str, Any]:
    def speeds(name: str, process: int) -> list[float]:
        timed = (row for row in rows if row.stack == name and not row.warm_up)
        return [row.steps_per_second for row in timed if row.process == process]

    ratios, every = [], []
    for process in range(plan.processes):
        ours, theirs = speeds(stack.name, process), speeds(baseline.name, process)
        # Runs that are close in time saw the same background load, so compare those.
        ratios.append(statistics.median(a / b for a, b in zip(ours, theirs, strict=True)))
        every += ours
    low, ratio, high = interval(ratios)
    return {
        "name": stack.name,
        "median_steps_per_second": statistics.median(every),
        "ratio": ratio,
        "interval_95": [low, high],
        "ratio_by_process": ratios,
        "goal": stack.goal,
        "met": stack.goal is None or ratio >= stack.goal,
        "first_loss": next(row.loss for row in rows if row.stack == stack.name),
    }


def plot(report: dict[str, Any], rows: list[Iteration], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    timeline, summary = figure.subplots(1, 2, width_ratios=(3, 2))
    timed, results = [row for row in rows if not row.warm_up], report["results"]
    for index, result in enumerate(results):
        points = [(i, r.steps_per_second) for i, r in enumerate(timed) if r.stack == result["name"]]
        timeline.plot(*zip(*points, strict=True), ".", color=f"C{index}", label=result["name"])
        if index:
            (low, high), ratio = result["interval_95"], result["ratio"]
            errors = [[ratio - low], [high - ratio]]
            summary.errorbar(index, ratio, errors, fmt="o", color=f"C{index}", capsize=6)
        if result["goal"]:
            summary.hlines(result["goal"], index - 0.3, index + 0.3, "grey", "dashed")
    timeline.set(xlabel="iteration, in the order run", ylabel="steps per second")
    timeline.legend()
    summary.axhline(1, color="C0")
    summary.set_xticks(range(1, len(results)), [result["name"] for result in results[1:]])
    summary.set(xlim=(0.5, len(results) - 0.5), title="95% intervals; goals dashed")
    summary.set_ylabel(f"speed relative to {results[0]['name']}")
    figure.suptitle(
        f"PPO, {report['batches']} batches, {report['gpu']}. {report['note']}", fontsize=10
    )
    figure.savefig(path, dpi=100)


def run(stacks: list[Stack], plan: Plan, note: str, work: Path, out: Path) -> bool:
    """Returns whether every stack met its goal, on the right route and with the right numbers."""
    rows, facts, profiles = measure(stacks, plan, work)
    results = [summarise(stack, stacks[0], rows, plan) for stack in stacks]
    passed = True
    for stack, result in zip(stacks, results, strict=True):
        low, high = result["interval_95"]
        goal = f", goal {stack.goal}: {'met' if result['met'] else 'MISSED'}" if stack.goal else ""
        print(
            f"{stack.name:12} {result['median_steps_per_second']:9,.0f} steps/s,"
            f" {result['ratio']:.3f} of {stacks[0].name} [{low:.3f}, {high:.3f}]{goal}"
        )
        complaint = None
        if plan.profile:
            result["kernels"] = profiles[stack.name]
            if stack is not stacks[0]:
                for line in kernel_times.describe(result["kernels"], profiles[stacks[0].name]):
                    print(f"{'':12} {line}")
        if stack.is_ours:
            calls = overlay_statistics.read(stack.statistics_file(work))
            result["statistics"], complaint = asdict(calls), calls.complaint(stack.route)
            print(f"{'':12} {calls}")
        if not math.isclose(result["first_loss"], results[0]["first_loss"], rel_tol=LOSS_TOLERANCE):
            complaint = f"its first loss is {result['first_loss']}, not {results[0]['first_loss']}"
        if complaint:
            print(f"{'':12} {complaint}")
        passed &= result["met"] and not complaint
    print(note)

    report = {"format": FORMAT, "note": note, **facts, **asdict(plan), "results": results}
    (out / "ab.json").write_text(json.dumps(report, indent=1) + "\n")
    with (out / "ab.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, [column.name for column in fields(Iteration)])
        table.writeheader()
        table.writerows(map(asdict, rows))
    plot(report, rows, out / "ab.png")
    return passed
