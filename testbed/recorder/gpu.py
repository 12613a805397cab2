"""Runs a case on NVIDIA's own library and notes what it did."""

from __future__ import annotations

import base64
import ctypes
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from case import Case, locate
from prototypes import Json, StoredArgument
from shim import Shim

DRIVER = "libcuda.so.1"
# Spare bytes after each buffer, which also gives an empty buffer an address.
MARGIN = b"\x5a" * 256


class Complex32(ctypes.Structure):
    _fields_ = (("re", ctypes.c_float), ("im", ctypes.c_float))


class Complex64(ctypes.Structure):
    _fields_ = (("re", ctypes.c_double), ("im", ctypes.c_double))


C_TYPES: dict[str, Any] = {
    "i8": ctypes.c_int8,
    "u8": ctypes.c_uint8,
    "i16": ctypes.c_int16,
    "u16": ctypes.c_uint16,
    "enum": ctypes.c_int32,
    "i32": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "u64": ctypes.c_uint64,
    "pointer": ctypes.c_void_p,
    "f32": ctypes.c_float,
    "f64": ctypes.c_double,
    "c32": Complex32,
    "c64": Complex64,
    "text": ctypes.c_char_p,
    "void": None,
}


class DriverError(RuntimeError):
    """The CUDA driver failed. After a kernel fault, this process cannot use the GPU again."""


class MissingExportError(LookupError):
    """The bindings declare a function that this release of the library lacks."""


@dataclass
class Outcome:
    """The calls with their answers, and the final bytes of every compared buffer."""

    calls: list[Json]
    contents: dict[str, bytes]
    changed: set[str]
    overrun: set[str]


class Gpu:
    def __init__(self, shim: Shim, folder: Path) -> None:
        self.driver = ctypes.CDLL(DRIVER)
        self.load(shim, folder)
        context = ctypes.c_uint64()
        self.cuda("cuInit", 0)
        self.cuda("cuDevicePrimaryCtxRetain", ctypes.addressof(context), 0)
        self.cuda("cuCtxSetCurrent", context.value)

    def load(self, shim: Shim, folder: Path) -> None:
        self.shim, self.prototypes = shim, shim.prototypes()
        paths = [folder.absolute() / name for name in shim.shared_objects()]
        self.libraries = [ctypes.CDLL(str(path)) for path in reversed(paths)]

    def cuda(self, function: str, *arguments: int) -> None:
        if status := self.driver[function](*map(ctypes.c_uint64, arguments)):
            raise DriverError(f"{function} returned {status}")

    def describe(self) -> str:
        name = ctypes.create_string_buffer(128)
        self.cuda("cuDeviceGetName", ctypes.addressof(name), len(name), 0)
        version = [ctypes.c_int32(self.shim.version)]
        if query := self.shim.version_query:
            # MAJOR_VERSION, MINOR_VERSION and PATCH_LEVEL.
            version = [ctypes.c_int32() for _ in range(3)]
            for number, part in enumerate(version):
                self.function(query)(number, ctypes.byref(part))
        release = ".".join(str(part.value) for part in version)
        return f"{self.shim.title} {release} on {name.value.decode()}"

    def function(self, name: str) -> Any:
        for library in self.libraries:
            if hasattr(library, name):
                return library[name]
        raise MissingExportError(f"the library does not export {name}")

    def run(self, case: Case) -> Outcome:
        """Lays all buffers out in one host block, mirrored by one device block."""
        fixed = {name: it for name, it in case.buffers.items() if "sized_by" not in it}
        workspaces: dict[str, Workspace] = {}
        offsets, size = {}, 0
        for name, buffer in fixed.items():
            offsets[name] = size
            size += (len(initial_bytes(buffer, lambda _: 0)) + len(MARGIN) + 255) // 256 * 256
        block, device = ctypes.create_string_buffer(size + 512), ctypes.c_uint64()
        self.cuda("cuMemAlloc_v2", ctypes.addressof(device), size + 256)
        bases = {"host": (ctypes.addressof(block) + 255) // 256 * 256, "device": device.value}

        def address(argument: str) -> int:
            name, offset = locate(argument)
            if name in fixed:
                return bases[fixed[name]["on"]] + offsets[name] + offset
            if name not in workspaces:
                sized_by = case.buffers[name]["sized_by"]
                answer = C_TYPES[sized_by["type"]].from_address(address(sized_by["buffer"])).value
                if answer == 0:
                    return 0
                on = case.buffers[name]["on"]
                workspaces[name] = Workspace(self, on, answer * sized_by["unit"])
            return workspaces[name].address

        before = {name: initial_bytes(buffer, address) for name, buffer in fixed.items()}
        for name, raw in before.items():
            ctypes.memmove(bases["host"] + offsets[name], raw + MARGIN, len(raw + MARGIN))
        self.cuda("cuMemcpyHtoD_v2", device.value, bases["host"], size)
        self.cuda("cuCtxSynchronize")

        calls = [self.call(call, address) for call in case.stored_calls(self.prototypes)]
        outcome = Outcome(calls, {}, set(), set())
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
        outcome.overrun |= {name for name, it in workspaces.items() if not it.release()}
        self.cuda("cuMemFree_v2", device.value)
        return outcome

    def call(self, call: Json, address: Callable[[str], int]) -> Json:
        """Makes the call, and returns it with its result."""
        function, prototype = self.function(call["fn"]), self.prototypes[call["fn"]]
        function.restype = C_TYPES[prototype.result]
        pairs = zip(prototype.parameters, call["args"], strict=True)
        result = function(*(c_value(kind, argument, address) for (_, kind), argument in pairs))
        self.cuda("cuCtxSynchronize")
        match prototype.result:
            case "enum":
                return call | {"status": result}
            case "i32" | "f32" | "f64":
                return call | {"returns": {prototype.result: result}}
            case "c32" | "c64":
                return call | {"returns": {prototype.result: [result.re, result.im]}}
            case "text":
                return call | {"returns": {"text": "(null)" if result is None else result.decode()}}
            case _:
                # Nothing, or an address or a version number, which another library need not match.
                return call | {"returns": None}


class NoGpu(Gpu):
    """For cases whose calls stay on the host, such as those that only set descriptors."""

    def __init__(self, shim: Shim, folder: Path) -> None:
        self.load(shim, folder)

    def cuda(self, function: str, *arguments: int) -> None:
        if function == "cuDeviceGetName":
            ctypes.memmove(arguments[0], b"the host", len(b"the host"))


class Workspace:
    """Memory of a size that the library asked for. Like an application's, it is not zeroed."""

    def __init__(self, gpu: Gpu, on: str, size: int) -> None:
        self.gpu, self.on, self.size = gpu, on, size
        self.mirror = ctypes.create_string_buffer(b"\xff" * size + MARGIN)
        self.address = ctypes.addressof(self.mirror)
        if on == "device":
            device = ctypes.c_uint64()
            gpu.cuda("cuMemAlloc_v2", ctypes.addressof(device), len(self.mirror))
            gpu.cuda("cuMemcpyHtoD_v2", device.value, self.address, len(self.mirror))
            gpu.cuda("cuCtxSynchronize")
            self.address = device.value

    def release(self) -> bool:
        """Frees it, and says whether the margin after it is whole."""
        margin = ctypes.addressof(self.mirror) + self.size
        if self.on == "device":
            self.gpu.cuda("cuMemcpyDtoH_v2", margin, self.address + self.size, len(MARGIN))
            self.gpu.cuda("cuMemFree_v2", self.address)
        return ctypes.string_at(margin, len(MARGIN)) == MARGIN


def initial_bytes(buffer: Json, address: Callable[[str], int]) -> bytes:
    if "to" in buffer:
        return struct.pack(f"<{len(buffer['to'])}Q", *map(address, buffer["to"]))
    return base64.b64decode(buffer["data"]) if "data" in buffer else bytes(buffer["size"])


def c_value(kind: str, argument: StoredArgument, address: Callable[[str], int]) -> object:
    c_type = C_TYPES["pointer" if kind == "text" else kind]
    match argument:
        case dict():
            value = argument[kind]
            return c_type(*value) if isinstance(value, list) else c_type(value)
        case str() if argument.startswith("*"):
            return c_type.from_address(address(argument))
        case str():
            return c_type(address(argument))
        case _:
            return c_type(argument or 0)
