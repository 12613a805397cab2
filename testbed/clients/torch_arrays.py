"""Brings the results of PyTorch and CuPy to the host."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy
import torch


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
