#!/usr/bin/env python3
"""Record cuBLAS's behaviour on an NVIDIA GPU, as one of the files in vendor/conformance."""

from __future__ import annotations

import argparse
import base64
import collections
import gzip
import json
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import blas_cases
import irregular_cases
import lt_matmul_cases
import lt_state_cases
import rounding_cases
import state_cases
import unread_cases
from case import FORMAT, Case, Json, Keep, count_nans
from gpu import DriverError, Gpu, Outcome

VENDOR = Path(__file__).resolve().parents[2] / "vendor"
# The first call of a process loads cuBLAS's kernels, which takes seconds.
SECONDS_PER_CASE = 40
NOT_SUPPORTED = 15
# MAPPING_ERROR, EXECUTION_FAILED and INTERNAL_ERROR: an unchecked argument reached the driver.
DRIVER_FAILURES = (11, 13, 14)


def exported_functions() -> set[str]:
    lists = (VENDOR / "exports" / f"{name}64_13.txt" for name in ("cublas", "cublasLt"))
    return {name.removeprefix("cublas") for path in lists for name in path.read_text().split()}


def functions_in(cases: Path) -> set[str]:
    with gzip.open(cases, "rt") as lines:
        calls = (call for line in lines for call in json.loads(line)["calls"])
        return {call["fn"].removeprefix("cublas") for call in calls}


def extended() -> list[Case]:
    exported = exported_functions()
    return [
        *blas_cases.results(exported, functions_in(VENDOR / "conformance" / "cases.jsonl.gz")),
        *irregular_cases.grouped_gemms(),
        *irregular_cases.rotations(),
        *blas_cases.edges(exported),
        *state_cases.settings(),
        *state_cases.copies(),
        *state_cases.library(),
        *state_cases.legacy(),
        *lt_matmul_cases.products(),
        *lt_state_cases.descriptors(),
    ]


def numerics() -> list[Case]:
    return [*rounding_cases.cases(), *unread_cases.cases(exported_functions())]


PLANS = {"extended": extended, "numerics": numerics}


def spreads_nan(case: Case, outcome: Outcome) -> bool:
    buffers = ((case.buffers[name], outcome.contents[name]) for name in outcome.changed)
    return any(
        count_nans(buffer["type"], raw)
        > count_nans(buffer["type"], base64.b64decode(buffer["data"]))
        for buffer, raw in buffers
    )


def is_binding(status: int, keep: Keep) -> bool:
    """Whether another implementation should have to refuse the same call in the same way."""
    if keep is Keep.IF_IT_WORKS or status in DRIVER_FAILURES:
        return False
    return status != NOT_SUPPORTED or keep is Keep.IF_HARMLESS


def judge(case: Case, outcome: Outcome, repeat: Outcome) -> Json | str:
    """The case as it is stored, or the reason for leaving it out."""
    if outcome != repeat:
        return "two runs differ"
    if outcome.overrun:
        return f"wrote past the end of {', '.join(sorted(outcome.overrun))}"
    refusal = next((call for call in outcome.calls if call.get("status")), None)
    if refusal and not is_binding(refusal["status"], case.keep):
        return f"{refusal['fn']} returned {refusal['status']}"
    if not refusal and outcome.changed and case.keep is Keep.IF_HARMLESS:
        return "computed with a bad argument"
    if case.keep is Keep.IF_UNREAD and spreads_nan(case, outcome):
        return "read an input under a zero scalar"
    # An output that happens to keep its value is still allowed its rounding error.
    expected = outcome.changed | (case.outputs if case.keep is Keep.IF_IT_WORKS else set())
    return {
        "id": case.id,
        "format": FORMAT,
        "tolerance": case.tolerance,
        "buffers": case.buffers,
        "calls": outcome.calls,
        "expect": {
            name: base64.b64encode(raw).decode()
            for name, raw in outcome.contents.items()
            if name in expected
        },
    }


def serve(libraries: Path, cases: list[Case], pipe: Connection) -> None:
    gpu = Gpu(libraries)
    pipe.send(gpu.describe())
    # cuBLAS prints a line for every bad argument.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, sys.stdout.fileno())
    for case in cases:
        try:
            pipe.send(judge(case, gpu.run(case), gpu.run(case)))
        except DriverError as error:
            sys.exit(f"{case.id}: {error}")


def record(libraries: Path, cases: list[Case], sources: set[str]) -> list[Json | str]:
    """Runs cases in a child process, and goes on in a new one after a crash or a hang."""
    context = multiprocessing.get_context("spawn")
    verdicts: list[Json | str] = []
    while len(verdicts) < len(cases):
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=serve, args=(libraries, cases[len(verdicts) :], theirs))
        child.start()
        theirs.close()
        try:
            sources.add(ours.recv())
        except EOFError:
            sys.exit(f"error: cannot use the GPU with the cuBLAS 13 in {libraries}; see above")
        try:
            while len(verdicts) < len(cases) and ours.poll(SECONDS_PER_CASE):
                verdicts.append(ours.recv())
            fault = "hung"
        except EOFError:
            fault = "crashed"
        if len(verdicts) < len(cases):
            verdicts.append(fault)
        child.kill()
        child.join()
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path, help="the folder with NVIDIA's libcublas.so.13")
    parser.add_argument("--plan", choices=list(PLANS), default="extended", help="which cases")
    parser.add_argument("--out", type=Path, help="by default, the plan's file")
    parser.add_argument("--jobs", type=int, default=8, help="processes that share the GPU")
    arguments = parser.parse_args()

    out = arguments.out or VENDOR / "conformance" / f"{arguments.plan}.jsonl.gz"
    cases, jobs = PLANS[arguments.plan](), max(1, arguments.jobs)
    shares = [cases[job::jobs] for job in range(jobs)]
    sources: set[str] = set()
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda share: record(arguments.libraries, share, sources), shares))

    lines, families = [], collections.Counter[str]()
    for index, case in enumerate(cases):
        verdict = results[index % jobs][index // jobs]
        if isinstance(verdict, str):
            print(f"left out {case.id}: {verdict}")
        else:
            lines.append(json.dumps(verdict, separators=(",", ":")) + "\n")
            families[case.id.partition("/")[0]] += 1
    out.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))

    called = set[str]().union(*map(functions_in, [out, *(VENDOR / "conformance").glob("*.gz")]))
    missing = sorted(name for name in exported_functions() - called if not name.startswith("Xt"))
    print(f"never called, besides Xt: {' '.join(missing)}")
    print(f"recorded {len(lines)} cases from {', '.join(sources)}: {dict(families)}")


if __name__ == "__main__":
    main()
