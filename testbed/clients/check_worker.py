"""Runs a share of the workloads under whichever stack this process was started with."""

from __future__ import annotations

import argparse
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
import torch

import cupy_calls
import operator_samples
import torch_programs
from workload import Sample


def arrays(result: Any) -> Iterator[tuple[str, Any]]:
    """Each array in a result, with the name of the type that it was computed in."""
    if isinstance(result, list | tuple):
        for part in result:
            yield from arrays(part)
    elif isinstance(result, torch.Tensor):
        wide = result.float() if result.dtype == torch.bfloat16 else result
        yield str(result.dtype).removeprefix("torch."), wide.numpy(force=True)
    elif result is not None:
        array = result.get() if hasattr(result, "get") else numpy.array(result)
        yield array.dtype.name, array


def outcome(sample: Sample) -> list[tuple[str, Any]] | str:
    try:
        return list(arrays(sample()))
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0][:300]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="appended to, so that a crash loses nothing")
    parser.add_argument("--share", type=int, nargs=2, default=(0, 1), metavar=("INDEX", "OF"))
    parser.add_argument("--skip", type=int, default=0, help="workloads that were already tried")
    parser.add_argument("--only", default="", help="a prefix of workload names")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    everything = [
        *cupy_calls.workloads(),
        *torch_programs.workloads(arguments.device),
        *operator_samples.workloads(arguments.device),
    ]
    index, shares = arguments.share
    chosen = [workload for workload in everything if workload.name.startswith(arguments.only)]
    with arguments.results.open("ab", buffering=0) as results:
        for workload in chosen[index::shares][arguments.skip :]:
            results.write(pickle.dumps((workload.name, None)))
            torch.manual_seed(0)
            outcomes = [outcome(sample) for sample in workload.samples()]
            if arguments.device == "cuda":
                # After a fault on the GPU this raises, and a new worker process takes over.
                torch.cuda.synchronize()
            finished = (workload.floor, workload.tolerance, outcomes)
            results.write(pickle.dumps((workload.name, finished)))


if __name__ == "__main__":
    main()
