"""Replays the recorded cases through our libraries, with their kernels on real hardware."""

from __future__ import annotations

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from stacks import HERE, Stack

FORMAT = 1
REPORT_MARK = "@shimforge-probe/1 "
# For each step: the folder of its cases, the start of the files for another version, and the
# probe's flag for each library.
SUITES = {
    "replay": (
        "vendor/conformance",
        (),
        {"--cublas": "libcublas.so.13", "--cublaslt": "libcublasLt.so.13"},
    ),
    "cudnn-replay": ("shims/cudnn/cases", ("version8",), {"--cudnn": "libcudnn.so.9"}),
}


def replay(
    stack: Stack, libraries: Path, files: dict[str, str], cases: Path, work: Path
) -> dict[str, Any]:
    hip = Path(stack.environment["HIP_PATH"]) / "lib" / "libamdhip64.so.7"
    command: list[str | Path] = [
        libraries / "shimforge-probe",
        "replay",
        cases,
        "--hip",
        hip,
        "--steps",
    ]
    for flag, name in files.items():
        command += [flag, libraries / name]
    with stack.log_file(work).open("a") as log:
        environment = os.environ | stack.environment
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=log)
    lines = done.stdout.decode(errors="replace").splitlines()
    events = [json.loads(line.partition(REPORT_MARK)[2]) for line in lines if REPORT_MARK in line]
    last = events[-1] if events else {}
    if last.get("data"):
        return dict(last["data"])
    stop = {"id": last.get("name", cases.name), "reason": last.get("detail", "the probe crashed")}
    return {"passed": 0, "wrong": [stop], "unsupported": []}


def run(step: str, stacks: list[Stack], libraries: Path, work: Path, out: Path) -> bool:
    """A route may refuse a case, such as FP8 without hipBLASLt, but must not get one wrong."""
    folder, left_out, files = SUITES[step]
    with ThreadPoolExecutor() as pool:
        running = {
            f"{stack.name} {cases.name}": pool.submit(replay, stack, libraries, files, cases, work)
            for stack in stacks
            for cases in sorted((HERE.parents[1] / folder).glob("*.jsonl.gz"))
            if not cases.name.startswith(left_out)
        }
    summaries = {name: future.result() for name, future in running.items()}
    for name, summary in summaries.items():
        wrong, unsupported = summary["wrong"], summary["unsupported"]
        print(f"{name:28} {summary['passed']} pass, {len(wrong)} wrong, {len(unsupported)} refused")
        print("".join(f"    {case['id']}: {case['reason']}\n" for case in wrong[:5]), end="")
    report = {"format": FORMAT, "runs": summaries}
    (out / f"{step}.json").write_text(json.dumps(report, indent=1) + "\n")
    return bool(summaries) and all(s["passed"] and not s["wrong"] for s in summaries.values())
