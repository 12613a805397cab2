"""Runs a case on NVIDIA's own cuBLAS and notes what it did."""

from __future__ import annotations

import base64
import ctypes
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from case import Argument, Case, Json

# Spare bytes after each buffer, which also gives an empty buffer an address.
MARGIN = b"\x5a" * 256


class Complex32(ctypes.Structure):
    _fields_ = (("re", ctypes.c_float), ("im", ctypes.c_float))


class Complex64(ctypes.Structure):
    _fields_ = (("re", ctypes.c_double), ("im", ctypes.c_double))


C_TYPES: dict[str, Any] = {
    "status": ctypes.c_int32,
    "i32": ctypes.c_int32,
    "f32": ctypes.c_float,
    "f64": ctypes.c_double,
    "c32": Complex32,
    "c64": Complex64,
    "text": ctypes.c_char_p,
    "void": None,
}


class DriverError(RuntimeError):
    """The CUDA driver failed. After a kernel fault, this process cannot use the GPU again."""


@dataclass
class Outcome:
    """The calls with their answers, and the final bytes of every compared buffer."""

    calls: list[Json]
    contents: dict[str, bytes]
    changed: set[str]
    overrun: set[str]


class Gpu:
    def __init__(self, libraries: Path) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.cublaslt = ctypes.CDLL(str(libraries / "libcublasLt.so.13"))
        self.cublas = ctypes.CDLL(str(libraries / "libcublas.so.13"))
        context = ctypes.c_uint64()
        self.cuda("cuInit", 0)
        self.cuda("cuDevicePrimaryCtxRetain", ctypes.addressof(context), 0)
        self.cuda("cuCtxSetCurrent", context.value)

    def cuda(self, function: str, *arguments: int) -> None:
        if status := self.driver[function](*map(ctypes.c_uint64, arguments)):
            raise DriverError(f"{function} returned {status}")

    def describe(self) -> str:
        name = ctypes.create_string_buffer(128)
        self.cuda("cuDeviceGetName", ctypes.addressof(name), len(name), 0)
        return f"cuBLAS {self.cublaslt.cublasLtGetVersion()} on {name.value.decode()}"

    def run(self, case: Case) -> Outcome:
        """Lays all buffers out in one host block, mirrored by one device block."""
        offsets, size = {}, 0
        for name, buffer in case.buffers.items():
            offsets[name] = size
            size += (len(initial_bytes(buffer, lambda _: 0)) + len(MARGIN) + 255) // 256 * 256
        block, device = ctypes.create_string_buffer(size + 512), ctypes.c_uint64()
        self.cuda("cuMemAlloc_v2", ctypes.addressof(device), size + 256)
        bases = {"host": (ctypes.addressof(block) + 255) // 256 * 256, "device": device.value}

        def address(name: str) -> int:
            return bases[case.buffers[name]["on"]] + offsets[name]

        before = {name: initial_bytes(buffer, address) for name, buffer in case.buffers.items()}
        for name, raw in before.items():
            ctypes.memmove(bases["host"] + offsets[name], raw + MARGIN, len(raw + MARGIN))
        self.cuda("cuMemcpyHtoD_v2", device.value, bases["host"], size)
        self.cuda("cuCtxSynchronize")

        outcome = Outcome([self.call(call, address) for call in case.calls], {}, set(), set())
        for name, raw in before.items():
            mirror, length = bases["host"] + offsets[name], len(raw + MARGIN)
            if case.buffers[name]["on"] == "device":
                self.cuda("cuMemcpyDtoH_v2", mirror, address(name), length)
            after = ctypes.string_at(mirror, length)
            if not after.endswith(MARGIN):
                outcome.overrun.add(name)
            if "data" in case.buffers[name] and not case.buffers[name].get("scratch"):
                outcome.contents[name] = after[: len(raw)]
                if outcome.contents[name] != raw:
                    outcome.changed.add(name)
        self.cuda("cuMemFree_v2", device.value)
        return outcome

    def call(self, call: Json, address: Callable[[str], int]) -> Json:
        name, kind = call["fn"], call["kind"]
        function = (self.cublaslt if name.startswith("cublasLt") else self.cublas)[name]
        function.restype = C_TYPES[kind]
        answer = function(*(c_value(argument, address) for argument in call["args"]))
        self.cuda("cuCtxSynchronize")
        recorded = {"fn": name, "args": call["args"]}
        match kind:
            case "status":
                return recorded | {"status": answer}
            case "void":
                return recorded | {"returns": None}
            case "text":
                answer = answer.decode()
            case "c32" | "c64":
                answer = [answer.re, answer.im]
        return recorded | {"returns": {kind: answer}}


def initial_bytes(buffer: Json, address: Callable[[str], int]) -> bytes:
    if "to" in buffer:
        return struct.pack(f"<{len(buffer['to'])}Q", *map(address, buffer["to"]))
    return base64.b64decode(buffer["data"]) if "data" in buffer else bytes(buffer["size"])


def c_value(argument: Argument, address: Callable[[str], int]) -> object:
    match argument:
        case dict():
            ((kind, value),) = argument.items()
            return C_TYPES[kind](*value) if isinstance(value, list) else C_TYPES[kind](value)
        case str() if argument.startswith("*"):
            return ctypes.c_int64.from_address(address(argument[1:]))
        case str():
            return ctypes.c_uint64(address(argument))
        case _:
            return ctypes.c_int64(argument or 0)
