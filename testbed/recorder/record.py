#!/usr/bin/env python3
"""Record how one of NVIDIA's libraries behaves on a GPU, as a file of cases to replay."""

from __future__ import annotations

import argparse
import collections
import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import case_file
from case import Case, Plan
from gpu import DriverError, Gpu, MissingExportError, NoGpu
from judge import Judge
from prototypes import CallError, Json
from shim import Shim, ShimError

# The first call of a process loads the library's kernels, which takes seconds.
SECONDS_PER_CASE = 40


@dataclass(frozen=True)
class Recorder:
    """`libraries` is the folder with NVIDIA's shared objects."""

    shim: Shim
    libraries: Path
    judge: Judge
    device: type[Gpu] = Gpu

    def serve(self, cases: list[Case], pipe: Connection) -> None:
        gpu = self.device(self.shim, self.libraries)
        pipe.send(gpu.describe())
        # Some libraries print a line for every bad argument.
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, sys.stdout.fileno())
        for case in cases:
            try:
                pipe.send(self.judge.verdict(case, gpu.run(case), gpu.run(case)))
            except MissingExportError as error:
                pipe.send(str(error))
            except DriverError as error:
                sys.exit(f"{case.id}: {error}")

    def record(self, cases: list[Case], sources: set[str]) -> list[Json | str]:
        """Runs cases in a child process, and goes on in a new one after a crash or a hang."""
        context = multiprocessing.get_context("spawn")
        verdicts: list[Json | str] = []
        while len(verdicts) < len(cases):
            ours, theirs = context.Pipe(duplex=False)
            child = context.Process(target=self.serve, args=(cases[len(verdicts) :], theirs))
            child.start()
            theirs.close()
            try:
                sources.add(ours.recv())
            except EOFError:
                files = " and ".join(self.shim.shared_objects())
                sys.exit(f"error: cannot use the GPU with {files} in {self.libraries}; see above")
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


def load_plans(shim: Shim) -> tuple[dict[str, Plan], Judge]:
    name = shim.folder.name
    if not (Path(__file__).parent / "plans" / name).is_dir():
        raise ShimError(f"{name} has no plans; add testbed/recorder/plans/{name}/__init__.py")
    package = importlib.import_module(f"plans.{name}")
    failures = package.DRIVER_FAILURES
    by_version = failures[shim.version] if isinstance(failures, dict) else failures
    return package.PLANS, Judge(shim.not_supported, by_version)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shim", help="its folder's name under shims/")
    parser.add_argument("libraries", type=Path, help="the folder with NVIDIA's shared objects")
    parser.add_argument("--version", type=int, help="the major version; by default, the newest")
    parser.add_argument("--plan", help="which cases; by default, the shim's first plan")
    parser.add_argument("--out", type=Path, help="by default, PLAN.jsonl.gz beside `cases`")
    parser.add_argument("--jobs", type=int, default=8, help="processes that share the GPU")
    parser.add_argument("--no-gpu", action="store_true", help="for a plan that stays on the host")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    shim = Shim.read(arguments.shim, arguments.version)
    plans, judge = load_plans(shim)
    plan = arguments.plan or next(iter(plans))
    if plan not in plans:
        raise ShimError(f"{shim.title} has no plan `{plan}`; choose from {', '.join(plans)}")
    folder = shim.cases().parent
    out = arguments.out or folder / f"{plan}.jsonl.gz"
    cases, prototypes = plans[plan](shim), shim.prototypes()
    # A mistake in a plan shows here, before any time is spent on the GPU.
    for case in cases:
        case.stored_calls(prototypes)

    recorder = Recorder(shim, arguments.libraries, judge, NoGpu if arguments.no_gpu else Gpu)
    jobs = max(1, arguments.jobs)
    shares = [cases[job::jobs] for job in range(jobs)]
    sources: set[str] = set()
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda share: recorder.record(share, sources), shares))

    kept, families = [], collections.Counter[str]()
    for index, case in enumerate(cases):
        verdict = results[index % jobs][index // jobs]
        if isinstance(verdict, str):
            print(f"left out {case.id}: {verdict}")
        else:
            kept.append(verdict)
            families[case.id.partition("/")[0]] += 1
    if not kept:
        sys.exit(f"error: no case was kept, so {out} was not written; see the reasons above")
    case_file.write(out, kept)

    called = set[str]().union(*map(case_file.functions_in, [out, *folder.glob("*.jsonl*")]))
    missing = sorted(shim.exported() - shim.unimplemented() - called)
    print(f"implemented but never called: {' '.join(missing) or 'none'}")
    print(f"recorded {len(kept)} cases from {', '.join(sources)}: {dict(families)}")


if __name__ == "__main__":
    try:
        main()
    except (CallError, ShimError, OSError) as error:
        sys.exit(f"error: {error}")
