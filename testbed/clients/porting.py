"""Runs `bench`, `tune` and `report` on the NVIDIA device, as a porter runs them from a release."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import stacks

ARCHIVE = "release.tar.xz"
APPLICATION = """
import torch
for dtype in (torch.float32, torch.float16):
    layers = [torch.nn.Linear(*sizes) for sizes in ((700, 2900), (2900, 50), (50, 700))]
    model, x = torch.nn.Sequential(*layers).double(), torch.randn(900, 700).double()
    want = model(x)
    got = model.to("cuda", dtype)(x.to("cuda", dtype))
    got.sum().backward()
    torch.testing.assert_close(got.cpu().double(), want, rtol=0.01, atol=0.01)
"""


def pack(tool: Path, build: Path) -> None:
    """Puts the tool and the stack in one small file. A GPU needs no reference device."""
    stack = stacks.require(build / "stack", "run the `build` step")
    with tarfile.open(build / ARCHIVE, "w:xz", preset=2) as archive:
        archive.add(tool, "shimforge")
        for name in ("lib", "manifest.json", "SHA256SUMS"):
            archive.add(stack / name, name)


@dataclass(frozen=True)
class Release:
    folder: Path
    environment: dict[str, str]

    def run(self, *words: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        start = time.monotonic()
        command = [self.folder / "shimforge", *words]
        finished = subprocess.run(
            command, env=self.environment | variables, capture_output=True, text=True
        )
        seconds = time.monotonic() - start
        shown = " ".join(str(word) for word in words[:3])
        text = f"$ shimforge {shown}\n{finished.stderr}{finished.stdout}"
        with (self.folder.parent / "commands.log").open("a") as log:
            log.write(text)
        print(f"`{shown}` exited with {finished.returncode} after {seconds:.0f} s", flush=True)
        return finished

    def succeeds(self, *words: str | Path) -> bool:
        finished = self.run(*words)
        if finished.returncode:
            print(finished.stderr[-1500:], finished.stdout[-1500:])
        return finished.returncode == 0


def unpack(build: Path, work: Path) -> Release:
    with tarfile.open(stacks.require(build / ARCHIVE, "run the `pack` step")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(work / "release")
    stacks.assemble_sdk(build, work / "sdk")
    inherited = {name: it for name, it in os.environ.items() if not name.startswith("SHIMFORGE_")}
    ours = {"HIP_PATH": "sdk", "XDG_DATA_HOME": "data", "XDG_CACHE_HOME": "cache"}
    folders = {name: str(work / it) for name, it in ours.items()}
    return Release(work / "release", inherited | folders)


def judge(report: dict[str, Any]) -> dict[str, bool]:
    rows = [row for group in report["benchmarks"] for row in group["results"]]
    return {
        "the report says that this is a test device": bool(report["test_device"]),
        "each benchmark has a ratio": bool(rows) and all(row["ratio"] for row in rows),
        "they ran with the winners too": any(row["tuned"] for row in rows),
    }


def run(build: Path, work: Path, out: Path) -> bool:
    release = unpack(build, work)
    chart, report = work / "bench.svg", work / "report.json"
    # PyTorch gets our cuBLAS, and keeps NVIDIA's other libraries.
    preload = ":".join(str(release.folder / "lib" / f"libcublas{lt}.so.13") for lt in ("Lt", ""))
    loading = (f"LD_PRELOAD={preload}", f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}")
    torch = ("--", "env", *loading, sys.executable, "-c", APPLICATION)
    verdicts = {
        "bench": release.succeeds("bench", "gemm", "conv", "--chart", chart),
        "tune": release.succeeds("tune"),
        "tune on PyTorch": release.succeeds("tune", *torch),
        "tune --list": release.succeeds("tune", "--list"),
    }
    later = release.run("run", *torch, SHIMFORGE_LOG="1")
    verdicts["PyTorch then reads the winners, and times nothing"] = (
        later.returncode == 0 and " winners in " in later.stderr and ": tuned " not in later.stderr
    )
    verdicts["report"] = release.succeeds("report", report)
    if report.exists():
        verdicts |= judge(json.loads(report.read_text()))
    for path in filter(Path.exists, (chart, report)):
        shutil.copy(path, out)
    for claim, holds in verdicts.items():
        print(f"{'pass' if holds else 'FAIL'}  {claim}")
    return all(verdicts.values())
