#!/usr/bin/env python3
"""Run PyTorch and CuPy through our cuBLAS and cuDNN on a real GPU. See docs/nvidia-device.md."""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import ab
import cudnn_bench
import porting
import replay_cases
import stacks
import transformer_bench

ROOT = stacks.HERE.parents[1]
MODEL_PACKAGES = ("torch", "expecttest", "torchvision", "transformers")
# Each step in its order, with the Python packages that it needs.
STEPS = {
    "build": (),
    "cubins": (),
    "pack": (),
    "replay": (),
    "check": ("torch", "expecttest", "cupy"),
    "ab": ("torch", "matplotlib"),
    "transformers": ("torch", "transformers"),
    "cudnn-replay": (),
    "cudnn-check": MODEL_PACKAGES,
    "cudnn-legacy": MODEL_PACKAGES,
    "cudnn-frontend": ("torch", "cudnn"),
    "cudnn-bench": ("torch", "torchvision"),
    "porting": ("torch",),
}
SHARED_KERNELS = "shims/kernels/hip"


def execute(*command: str | Path, hint: str) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"error: {command[0]} is not on PATH\nhint: {hint}")
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(f"error: `{' '.join(map(str, command))}` exited with status {status}")


def build(folder: Path) -> None:
    """Leaves all that the other steps need in one folder, which can move to another machine."""
    rust = "install Rust, or copy a build here and leave out the `build` step"
    targets = ",".join(sorted({route.gfx for route in stacks.ROUTES.values()}))
    stack = ("--target", "linux", "--sdk", "none", "--zluda", "none", "--gfx", targets)
    execute("cargo", "xtask", "build", *stack, "--out", folder / "stack", hint=rust)
    cargo_folder = ROOT / "target" / "nvidia-cargo"
    device = ("--release", "--package", "shimforge-nvidia", "--target-dir", cargo_folder)
    execute("cargo", "build", *device, hint=rust)
    shutil.copy(cargo_folder / "release" / "libshimforge_nvidia.so", folder)


def pack(folder: Path) -> None:
    """Packs the stack with a tool that carries its sources, as a release's does."""
    execute("cargo", "build", "--package", "shimforge", hint="install Rust")
    with tempfile.TemporaryDirectory() as scratch:
        tool = Path(scratch) / "shimforge"
        execute("strip", ROOT / "target" / "debug" / tool.name, "-o", tool, hint="install binutils")
        porting.pack(tool, folder)


def compile_cubins(folder: Path, arch: str) -> None:
    """Compiles the source of each of our code objects for NVIDIA's GPU."""
    sources = {"kernels": ROOT / SHARED_KERNELS / "kernels.hip"}
    for declaration in ROOT.glob("shims/*/shim.toml"):
        if path := tomllib.loads(declaration.read_text()).get("kernels"):
            sources[declaration.parent.name] = declaration.parent / path
    flags = ("-x", "cu", "-std=c++17", "-cubin", f"-arch={arch}", "-I", SHARED_KERNELS)

    def compile_one(name: str) -> None:
        files = (sources[name], "-o", folder / f"{name}.cubin")
        execute("nvcc", *flags, *files, hint="install CUDA 13's compiler")

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_one, sources))


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def folder_path(text: str) -> Path:
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "steps",
        nargs="*",
        metavar="STEP",
        help=f"{', '.join(STEPS)} (default: all that apply)",
    )
    add("--build", type=folder_path, default=ROOT / "target" / "nvidia", help="the NVIDIA build")
    add("--out", type=folder_path, default=ROOT / "target" / "pytorch", help="for the reports")
    add("--arch", default="native", help="cubins: nvcc's -arch, such as sm_90")
    add("--routes", nargs="+", choices=stacks.ROUTES, default=["hipblaslt", "rocblas"])
    add("--only", default="", help="checks: a prefix of workload names, such as operators/mm")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries the scripts")
    add("--parts", nargs="+", choices=cudnn_bench.PARTS, default=cudnn_bench.PARTS)
    add("--layers", default="", help="cudnn-bench: words of the layers' names, such as 'unet r3'")
    add("--timeout", type=at_least(1), default=1800, help="checks: seconds for all workloads")
    add("--batches", choices=ab.BATCHES, default="large", help="ab: how the work is cut up")
    add("--processes", type=at_least(2), default=5, help="ab: processes for each stack")
    add("--warm-up", type=at_least(1), default=2, help="ab: iterations that each one discards")
    add("--iterations", type=at_least(1), default=10, help="ab: iterations that each one times")
    add("--control", action="store_true", help="ab: also time the baseline against itself")
    add("--profile", action="store_true", help="ab, transformers: compare the kernels' times")
    add("--zluda", type=folder_path, help="ab: compare with this stock ZLUDA, on a Radeon")
    add("--stack", type=folder_path, default=ROOT / "target" / "stack", help="ours, with --zluda")
    arguments = parser.parse_args()
    possible = ("ab",) if arguments.zluda else tuple(STEPS)
    arguments.steps = arguments.steps or possible
    if unknown := [step for step in arguments.steps if step not in possible]:
        parser.error(f"`{unknown[0]}` is not a step here; choose from {', '.join(possible)}")
    if not arguments.zluda and sys.platform != "linux":
        parser.error("the NVIDIA device needs Linux; on a Radeon, pass --zluda")
    needed = {name for step in arguments.steps for name in STEPS[step]}
    if missing := sorted(name for name in needed if not importlib.util.find_spec(name)):
        parser.error(f"Python lacks {', '.join(missing)}; see testbed/clients/requirements.txt")
    return arguments


def stacks_for(step: str, arguments: argparse.Namespace, work: Path) -> list[stacks.Stack]:
    if arguments.zluda:
        return stacks.on_radeon(arguments.zluda, arguments.stack)
    if step == "transformers":
        return stacks.on_nvidia(arguments.build, ["own"], work)
    if not step.startswith("cudnn-"):
        return stacks.on_nvidia(arguments.build, list(dict.fromkeys(arguments.routes)), work)
    chosen = stacks.with_cudnn(arguments.build, work)
    if step == "cudnn-bench":
        return chosen
    variables = {"TORCH_CUDNN_V8_API_DISABLED": str(int(step == "cudnn-legacy"))}
    return [replace(it, environment=it.environment | variables) for it in chosen[:2]]


def run_step(step: str, arguments: argparse.Namespace, work: Path) -> bool:
    chosen = [] if step == "porting" else stacks_for(step, arguments, work)
    arguments.out.mkdir(parents=True, exist_ok=True)
    try:
        if step == "porting":
            return porting.run(arguments.build, work, arguments.out)
        if step in replay_cases.SUITES:
            libraries = arguments.build / "stack" / "lib"
            return replay_cases.run(step, chosen[1:], libraries, work, arguments.out)
        if step == "cudnn-bench":
            asked = (list(dict.fromkeys(arguments.parts)), arguments.layers, arguments.device)
            return cudnn_bench.run(chosen, *asked, work, arguments.out)
        if step == "transformers":
            return transformer_bench.run(chosen, arguments.profile, work, arguments.out)
        if step == "ab":
            plan = ab.Plan(
                arguments.batches,
                arguments.processes,
                arguments.warm_up,
                arguments.iterations,
                "cuda",
                arguments.profile,
            )
            if arguments.control:
                chosen.append(replace(chosen[0], name="control"))
            note = "The overlay against stock ZLUDA." if arguments.zluda else ab.NVIDIA_NOTE
            return ab.run(chosen, plan, note, work, arguments.out)
        # Imported here because it needs NumPy, and the `build` step must work without that.
        import check

        shares = max(1, (os.cpu_count() or 1) // len(chosen))
        shares = 1 if step == "cudnn-frontend" else shares
        checks = check.Plan(step, arguments.only, shares, arguments.timeout, arguments.device)
        return check.run(chosen, checks, work, arguments.out)
    finally:
        with (arguments.out / f"{step}.log").open("wb") as combined:
            for log in sorted(work.glob("*.log")):
                combined.write(f"== {log.stem}\n".encode() + log.read_bytes())


def main() -> int:
    arguments = parse_arguments()
    if "build" in arguments.steps:
        build(arguments.build)
    if {"build", "cubins"} & set(arguments.steps):
        compile_cubins(arguments.build, arguments.arch)
    if "pack" in arguments.steps:
        pack(arguments.build)
    passed = True
    for step in (step for step in list(STEPS)[3:] if step in arguments.steps):
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="shimforge-") as work:
            passed &= run_step(step, arguments, Path(work))
        seconds = time.monotonic() - start
        print(f"`{step}` took {seconds:.0f} s, and its reports are in {arguments.out}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
