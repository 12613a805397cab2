"""Runs one torch operator on the GPU and compares it with the CPU. `shimforge smoke` starts this.

It speaks the protocol of shims/protocol. torch is imported late, so that a crash or
a hang in its import has a step of its own.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import sys
from pathlib import Path
from typing import Any

MARKER = "@shimforge-probe/1 "
SHAPES: dict[str, list[tuple[int, ...]]] = {
    "matmul": [(67, 40), (40, 48)],
    "linear": [(67, 40), (48, 40), (48,)],
    "convolution": [(2, 8, 12, 12), (16, 8, 3, 3)],
    "attention": [(2, 4, 64, 32)] * 3,
}
# As a share of the largest value. cuDNN may use TF32, which has the precision of float16.
TOLERANCES = {"float32": 2e-3, "float16": 1e-2}


def send(**message: object) -> None:
    sys.stdout.write(f"\n{MARKER}{json.dumps(message)}\n")
    sys.stdout.flush()


def loaded_libraries() -> list[str]:
    if sys.platform == "win32":
        kernel32 = ctypes.WinDLL("kernel32")
        modules, used = (ctypes.c_void_p * 4096)(), ctypes.c_ulong()
        process = ctypes.c_void_p(-1)
        kernel32.K32EnumProcessModules(process, modules, ctypes.sizeof(modules), ctypes.byref(used))
        name, names = ctypes.create_unicode_buffer(32768), []
        for module in modules[: used.value // ctypes.sizeof(process)]:
            if kernel32.GetModuleFileNameW(ctypes.c_void_p(module), name, len(name)):
                names.append(name.value)
        return names
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return sorted({line[line.index("/") :] for line in lines if "/" in line and " r-xp " in line})


def compare(torch: Any, name: str) -> tuple[str, str]:
    functional = torch.nn.functional
    operator = {
        "matmul": torch.matmul,
        "linear": functional.linear,
        "convolution": functional.conv2d,
        "attention": getattr(functional, "scaled_dot_product_attention", None),
    }[name]
    if operator is None:
        return "unsupported", f"torch {torch.__version__} has no fused attention"
    torch.manual_seed(0)
    for kind, tolerance in TOLERANCES.items():
        inputs = [torch.randn(shape).to(getattr(torch, kind)) for shape in SHAPES[name]]
        want = operator(*(tensor.double() for tensor in inputs))
        send(event="step", name=f"{name} in {kind}", compiles=True)
        got = operator(*(tensor.cuda() for tensor in inputs)).cpu().double()
        error = ((got - want).abs().max() / want.abs().max()).item()
        if not error <= tolerance:
            return "wrong", f"{kind} is off by {error:.3g} of the largest value"
    return "pass", f"torch {torch.__version__}, float32 and float16"


def probe(name: str) -> tuple[str, str]:
    send(event="step", name="import torch", compiles=True)
    try:
        torch: Any = importlib.import_module("torch")
        if torch.version.cuda is None:
            return "not-run", f"torch {torch.__version__} was built without CUDA"
        if not torch.cuda.is_available():
            return "wrong", "torch finds no CUDA device"
        return compare(torch, name)
    except (ImportError, OSError, RuntimeError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            return "not-run", "this Python has no torch"
        text = f"{type(error).__name__}: {error}".splitlines()[0]
        refused = "NOT_SUPPORTED" in text or "not supported" in text
        return ("unsupported" if refused else "wrong"), text


if __name__ == "__main__":
    outcome, detail = probe(sys.argv[1])
    send(event="result", outcome=outcome, detail=detail, loaded=loaded_libraries())
    sys.exit(outcome != "pass")
