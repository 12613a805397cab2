"""Turns off PyTorch's memory-efficient attention, which gives wrong values under ZLUDA.

It runs when Python starts, and acts when the program imports torch. So the program's own
`enable_mem_efficient_sdp(True)` comes later, and stands.
"""

from __future__ import annotations

import os
import sys

# Importing `typing` would slow down every start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class AfterImport:
    """A finder that lets the others find a module, and calls `action` once it has run."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self.shimforge_watches = name
        self.action = action
        self.is_asking = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self.shimforge_watches or self.is_asking or name in sys.modules:
            return None
        from importlib.util import find_spec

        self.is_asking = True
        try:
            spec = find_spec(name)
        finally:
            self.is_asking = False
        if spec is None or spec.loader is None:
            return spec
        run = spec.loader.exec_module

        def run_then_act(module: ModuleType) -> None:
            run(module)
            # One loader may serve a whole archive.
            if module.__name__ == name:
                self.action(module)

        spec.loader.exec_module = run_then_act  # type: ignore[method-assign]
        return spec


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    # `run` and `install` may both have put this hook in one process.
    if any(getattr(finder, "shimforge_watches", None) == name for finder in sys.meta_path):
        return
    if name in sys.modules:
        action(sys.modules[name])
    sys.meta_path.insert(0, AfterImport(name, action))


def turn_off(torch: ModuleType) -> None:
    is_wanted = os.environ.get("SHIMFORGE_MEM_EFFICIENT_SDP", "").strip() == "1"
    is_rocm = getattr(getattr(torch, "version", None), "hip", None) is not None
    backend = getattr(getattr(torch, "backends", None), "cuda", None)
    # Before version 2.0, torch has no such kernel.
    enable = getattr(backend, "enable_mem_efficient_sdp", None)
    if enable is not None and not is_wanted and not is_rocm:
        enable(False)


after_import("torch", turn_off)
