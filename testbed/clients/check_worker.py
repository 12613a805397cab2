"""Runs a share of the workloads under whichever stack this process was started with."""

from __future__ import annotations

import argparse
import pickle
import time
import warnings
from pathlib import Path
from typing import Any

import torch

import cudnn_frontend
import cudnn_networks
import cudnn_programs
import cudnn_properties
import cudnn_samples
import operator_samples
import torch_programs
from torch_arrays import arrays
from workload import Finished, Sample, Workload


def outcome(sample: Sample) -> list[tuple[str, Any]] | str:
    try:
        return list(arrays(sample()))
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0][:300]


def workloads(suite: str, device: str) -> list[Workload]:
    if suite == "check":
        import cupy_calls

        on_torch = (*torch_programs.workloads(device), *operator_samples.workloads(device))
        return [*cupy_calls.workloads(), *on_torch]
    if suite == "cudnn-frontend":
        return list(cudnn_frontend.workloads(device))
    torch.backends.cudnn.allow_tf32 = False
    # PyTorch prefers cuDNN's attention on Hopper, but not on the GPU that ZLUDA reports.
    torch.backends.cuda.enable_cudnn_sdp(False)
    sources = (cudnn_samples, cudnn_programs, cudnn_properties, cudnn_networks)
    found = [workload for source in sources for workload in source.workloads(device)]
    if suite == "cudnn-legacy":
        # Only convolutions have an older path, and PyTorch keeps bf16 off it.
        words = ("conv", "resnet", "mobilenet", "unet", "hifi_gan")
        found = [it for it in found if any(word in it.name.lower() for word in words)]
        return [it for it in found if not it.name.endswith("bfloat16")]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="appended to, so that a crash loses nothing")
    parser.add_argument("--share", type=int, nargs=2, default=(0, 1), metavar=("INDEX", "OF"))
    parser.add_argument("--skip", type=int, default=0, help="workloads that were already tried")
    parser.add_argument("--only", default="", help="a prefix of workload names")
    parser.add_argument("--suite", default="check", help="the step of run.py")
    parser.add_argument("--ours", action="store_true", help="also run those that check themselves")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    everything = workloads(arguments.suite, arguments.device)
    everything = [it for it in everything if arguments.ours or not it.checks_itself]
    index, shares = arguments.share
    chosen = [workload for workload in everything if workload.name.startswith(arguments.only)]
    with arguments.results.open("ab", buffering=0) as results:
        for workload in chosen[index::shares][arguments.skip :]:
            results.write(pickle.dumps((workload.name, None)))
            torch.manual_seed(0)
            start = time.monotonic()
            outcomes = [outcome(sample) for sample in workload.samples()]
            if arguments.device == "cuda":
                # After a fault on the GPU this raises, and a new worker process takes over.
                torch.cuda.synchronize()
            settings = (workload.floor, workload.tolerance, workload.exact, workload.checks_itself)
            finished = Finished(*settings, outcomes, time.monotonic() - start)
            results.write(pickle.dumps((workload.name, finished)))


if __name__ == "__main__":
    main()
