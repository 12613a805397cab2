"""Times whole transformer models in f32 through the overlay, beside native cuBLAS."""

from __future__ import annotations

import json
import math
import statistics
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import kernel_times
import overlay_statistics
from cudnn_bench import Goal
from stacks import Stack

FORMAT = 1
REPLY = "shimforge-model "
GOALS = {"GPT-2 inference": 0.9, "BERT training": 0.85}
WARM_UP, STEPS = 3, 15
# Every stack starts from the same seed, so their results may differ only by rounding.
TOLERANCE = 1e-3


def ask(worker: subprocess.Popen[str], action: str, model: str) -> Any:
    print(json.dumps([action, model]), file=worker.stdin, flush=True)
    for line in worker.stdout or ():
        if line.startswith(REPLY):
            return json.loads(line.removeprefix(REPLY))
    sys.exit(f"error: {model} stopped\nhint: transformers.log has its output")


def compare(model: str, workers: dict[str, subprocess.Popen[str]], profile: bool) -> list[Goal]:
    """The workers take turns, one step each. The first is the baseline."""
    rounds = [
        {name: ask(worker, "step", model) for name, worker in workers.items()}
        for _ in range(WARM_UP + STEPS)
    ]
    times = {
        name: statistics.median(it[name]["milliseconds"] for it in rounds[WARM_UP:])
        for name in workers
    }
    native, *others = workers
    goals = []
    for name in others:
        is_right = all(
            math.isclose(it[name]["result"], it[native]["result"], rel_tol=TOLERANCE)
            for it in rounds
        )
        ratio, goal = times[native] / times[name], GOALS[model]
        detail = f"{times[name]:.2f} ms; native {times[native]:.2f}"
        detail += "" if is_right else "; WRONG"
        goals.append(Goal(f"{model}, {name}", ratio, goal, is_right and ratio >= goal, detail))
    if profile:
        profiles = {name: ask(worker, "profile", model) for name, worker in workers.items()}
        for name in others:
            print(model, *kernel_times.describe(profiles[name], profiles[native]), sep="\n  ")
    return goals


def run(stacks: list[Stack], profile: bool, work: Path, out: Path) -> bool:
    """Returns whether every stack met the goals, on its route and with the right numbers."""
    goals = []
    for model in GOALS:
        # Each model has new processes, because one that has loaded the profiler stays slower.
        workers = {
            stack.name: stack.counting(work).start(
                "transformer_worker.py", [], work, subprocess.PIPE
            )
            for stack in stacks
        }
        try:
            goals += compare(model, workers, profile)
        finally:
            for worker in workers.values():
                worker.communicate()
    print(*goals, sep="\n")
    passed = all(goal.met for goal in goals)
    for stack in stacks[1:]:
        calls = overlay_statistics.read(stack.statistics_file(work))
        complaint = calls.complaint(stack.route)
        print(f"{stack.name}: {complaint or calls}")
        passed &= not complaint
    report = {"format": FORMAT, "goals": [asdict(goal) for goal in goals]}
    (out / "transformers.json").write_text(json.dumps(report, indent=1) + "\n")
    return passed
