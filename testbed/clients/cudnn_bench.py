"""Times our cuDNN beside NVIDIA's, beside our own GEMM, and beside PyTorch with cuDNN off."""

from __future__ import annotations

import json
import math
import statistics
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import conv_layers
import cudnn_statistics
from stacks import Stack

FORMAT = 1
PARTS = ("layers", "models", "memory")
LAYOUTS = ("nchw", "nhwc")
# For each column: its title, the worker that it is compared with, and the error allowed in the
# spot checks. NVIDIA's Winograd and FFT kernels are less exact than a GEMM.
COLUMNS = {
    "forward": ("f32 forward", "native", 2e-3),
    "data": ("f32 data grad", "native", 2e-3),
    "filter": ("f32 filter grad", "native", 2e-3),
    "half": ("f16 forward", "gemm", 1e-2),
}
LAYER_GOALS = {
    "f32 forward, beside cuDNN": (("forward",), 0.7),
    "f32 gradients, beside cuDNN": (("data", "filter"), 0.5),
    "f16 forward, beside our GEMM": (("half",), 0.8),
}
MEMORY_GOAL = 1.1

# For each worker of one part, its measurements by name.
Measured = dict[str, dict[str, dict[str, Any]]]


@dataclass(frozen=True)
class Goal:
    name: str
    ratio: float
    goal: float
    met: bool
    detail: str = ""

    def __str__(self) -> str:
        verdict = "met" if self.met else "missed"
        return f"{self.name:44} {self.ratio:5.2f}  goal {self.goal:g}, {verdict:6}  {self.detail}"


def collect(worker: subprocess.Popen[str], seconds: float) -> dict[str, dict[str, Any]]:
    """Gives a worker its turn. What it measured before a crash or a hang is kept."""
    watchdog = threading.Timer(seconds, worker.kill)
    watchdog.start()
    lines = worker.communicate("\n")[0].splitlines()
    watchdog.cancel()
    return dict(json.loads(line) for line in lines if line.startswith('["') and line.endswith("]"))


def problem_of(ours: dict[str, Any], native: dict[str, Any], tolerance: float) -> str | None:
    if "values" not in ours or "values" not in native:
        return str(ours.get("error") or native.get("error") or "not measured")
    allowed = tolerance * max(map(abs, native["values"]))
    pairs = zip(ours["values"], native["values"], strict=True)
    return None if all(abs(got - want) <= allowed for got, want in pairs) else "wrong values"


def mean(ratios: list[float]) -> float:
    return statistics.geometric_mean(ratios) if ratios else math.nan


def report_layers(measured: Measured, only: str) -> Iterator[Goal]:
    ratios: list[tuple[str, str, str, float]] = []
    problems = []
    layers = conv_layers.chosen(only)
    print("Each column has our µs, our TFLOP/s, and our speed as a share of the other's.")
    for layout in LAYOUTS:
        print(f"{layout:36}" + "".join(f"{title:>19}" for title, _, _ in COLUMNS.values()))
        for layer in layers:
            row = f"{layer.name:36}"
            for column, (_, other, tolerance) in COLUMNS.items():
                name = f"{layer.name}/{layout}/{column}"
                ours, native, theirs = (
                    measured[it].get(name, {}) for it in ("own", "native", other)
                )
                problem = problem_of(ours, native, tolerance)
                if problem or "microseconds" not in theirs:
                    problems.append(f"{name}: {problem or theirs.get('error', 'no GEMM')}")
                    row += f"{'failed':>19}"
                    continue
                time = ours["microseconds"]
                ratios.append((layer.model, layout, column, theirs["microseconds"] / time))
                row += f"{time:9.0f} {layer.flops / time / 1e6:4.1f} {ratios[-1][-1]:4.2f}"
            print(row)
    print("".join(f"  {problem}\n" for problem in problems[:8]), end="")
    for name, (columns, goal) in LAYER_GOALS.items():
        found = [row for row in ratios if row[2] in columns]
        groups = [*LAYOUTS, *dict.fromkeys(layer.model for layer in layers)]
        groups += columns if len(columns) > 1 else []
        means = (f"{it} {mean([row[-1] for row in found if it in row]):.2f}" for it in groups)
        failed = len(layers) * len(LAYOUTS) * len(columns) - len(found)
        detail = ", ".join(means) + (f"; {failed} FAILED" if failed else "")
        ratio = mean([row[-1] for row in found])
        yield Goal(name, ratio, goal, ratio >= goal and not failed, detail)


def report_models(measured: Measured) -> Iterator[Goal]:
    for name in dict.fromkeys([*measured["native"], *measured["own"]]) or ["no model"]:
        results = [measured[worker].get(name, {}) for worker in ("own", "off", "native")]
        ours, off, native = (result.get("milliseconds", math.nan) for result in results)
        detail = f"{ours:.1f} ms; off {off:.1f}; cuDNN {native:.1f} {results[0].get('error', '')}"
        yield Goal(f"{name}, beside cuDNN off", off / ours, 1, ours < off, detail)


def report_memory(measured: Measured) -> Iterator[Goal]:
    peaks, details = {}, []
    for worker, results in measured.items():
        result = results.get("decoder", {})
        inside, outside = (result.get(f"{it}_bytes", math.nan) for it in ("pytorch", "outside"))
        peaks[worker] = inside + outside
        details.append(f"{worker} {inside / 2**20:.0f} + {outside / 2**20:.0f} MiB outside PyTorch")
    ratio, name = peaks["own"] / peaks["native"], "Peak memory of the decoder, beside cuDNN"
    yield Goal(name, ratio, MEMORY_GOAL, ratio <= MEMORY_GOAL, "; ".join(details))


def run(
    stacks: list[Stack], parts: list[str], only: str, device: str, work: Path, out: Path
) -> bool:
    """`stacks` are NVIDIA's libraries, our cuDNN and our cuBLAS. Returns whether goals are met."""
    native, ours, gemm = stacks

    def start(stack: Stack, *arguments: str) -> subprocess.Popen[str]:
        everything = [*arguments, "--only", only, "--device", device]
        return stack.start("cudnn_bench_worker.py", everything, work, subprocess.PIPE)

    workers = {}
    for part in parts:
        workers[part] = {"native": start(native, part), "own": start(ours.counting(work), part)}
        if part == "layers":
            workers[part]["gemm"] = start(gemm, "gemms")
        if part == "models":
            workers[part]["off"] = start(native, part, "--off")

    goals: list[Goal] = []
    report: dict[str, Any] = {"format": FORMAT}
    for part, waiting in workers.items():
        seconds = 45 if device == "cuda" else 600
        measured = {name: collect(worker, seconds) for name, worker in waiting.items()}
        if part == "layers":
            goals += report_layers(measured, only)
        else:
            goals += report_models(measured) if part == "models" else report_memory(measured)
        for results in measured.values():
            for result in results.values():
                result.pop("values", None)
        report |= {part: measured, "goals": [asdict(goal) for goal in goals]}
        # NaN stands for what was not measured, and JSON has no such number.
        text = json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=1)
        (out / "cudnn-bench.json").write_text(text + "\n")
    print("\n".join(map(str, goals)))
    needed = ["cudnnBackendExecute"]
    is_served = cudnn_statistics.read(ours.statistics_file(work)).report(needed)
    return is_served and all(goal.met for goal in goals)
