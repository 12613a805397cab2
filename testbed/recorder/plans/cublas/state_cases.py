"""Handle state, copies, names, versions and logging, in cuBLAS and its legacy API."""

from __future__ import annotations

from collections.abc import Iterator

from case import Keep
from prototypes import Argument

from .cublas_case import CublasCase

SETTINGS = {
    "EmulationStrategy": (0, 1, 2, 9),
    "EmulationSpecialValuesSupport": (0, 1, 3, 0xFFFF, 8),
    "FixedPointEmulationMantissaControl": (0, 1, 9),
    "FixedPointEmulationMaxMantissaBitCount": (0, 55, -1),
    "FixedPointEmulationMantissaBitOffset": (0, 5, -5),
    # No header declares this pair, but cuSOLVER calls it.
    "EnvironmentMode": (0, 1),
}
OLDER_SETTINGS = ("PointerMode_v2", "MathMode", "AtomicsMode", "SmCountTarget", "Stream_v2")
COUNT_POINTER = "FixedPointEmulationMantissaBitCountPointer"
STATUSES = (0, 1, 3, 7, 8, 11, 13, 14, 15, 16, 2, 99)


def start(label: str) -> CublasCase:
    return CublasCase(f"context/{label}/0", Keep.ALWAYS)


def single(label: str, function: str, *arguments: Argument) -> CublasCase:
    case = start(f"{function}-{label}")
    case.call(function, *arguments)
    return case


def settings() -> Iterator[CublasCase]:
    for name, values in SETTINGS.items():
        for value in (None, *values):
            case = start(f"{name}-{'default' if value is None else value}")
            handle = case.create_handle()
            if value is not None:
                case.call("Set" + name, handle, value)
            case.call("Get" + name, handle, case.result("value", "i32"))
            yield case.destroy_handle()
    case = start(COUNT_POINTER)
    handle = case.create_handle()
    case.call("Get" + COUNT_POINTER, handle, case.result("before", "i64"))
    # The pointer is only stored, so a fixed number shows the round trip.
    case.call("Set" + COUNT_POINTER, handle, 0x1000)
    case.call("Get" + COUNT_POINTER, handle, case.result("after", "i64"))
    yield case.destroy_handle()
    for name in (*SETTINGS, *OLDER_SETTINGS, COUNT_POINTER):
        case = start(f"Get{name}-null-result")
        case.call("Get" + name, case.create_handle(), None)
        yield case.destroy_handle()
        case = start(f"Get{name}-null-handle")
        case.call("Get" + name, None, case.result("value", "i64"))
        yield case
    for name in (*SETTINGS, "AtomicsMode", "SmCountTarget", COUNT_POINTER):
        yield single("null-handle", "Set" + name, None, 0)
    yield single("null-handle", "SetWorkspace_v2", None, None, 0)
    yield single("null", "Create_v2", None)
    for label, pointer, size in (("misaligned", 0x1004, 4096), ("null-with-size", None, 4096)):
        case = start(f"workspace-{label}")
        case.call("SetWorkspace_v2", case.create_handle(), pointer, size)
        yield case.destroy_handle()


def copies() -> Iterator[CublasCase]:
    shapes: dict[str, dict[str, tuple[int, ...]]] = {
        "Vector": {"plain": (5, 2, 3), "empty": (0, 2, 3), "negative": (-1, 2, 3)}
        | {"zero-source-step": (5, 0, 3), "negative-target-step": (5, 2, -1)},
        "Matrix": {"plain": (3, 2, 5, 6), "empty": (0, 2, 5, 6), "negative": (3, -1, 5, 6)}
        | {"short-source": (3, 2, 2, 6), "zero-target-step": (3, 2, 5, 0)},
    }
    for direction, source, target in (("Set", "host", "device"), ("Get", "device", "host")):
        for noun, variants in shapes.items():
            for suffix in ("_64", "Async_64"):
                for label, (*counts, source_step, target_step) in variants.items():
                    for size in (8, 0) if label == "plain" else (8,):
                        name = direction + noun + suffix
                        case = start(f"{name}-{label}-size{size}")
                        case.keep = Keep.ALWAYS if label == "plain" else Keep.IF_HARMLESS
                        case.call(
                            name,
                            *counts,
                            size,
                            case.filled("source", "f64", 16, source),
                            source_step,
                            case.filled("target", "f64", 16, target),
                            target_step,
                            *([0] if "Async" in suffix else []),
                        )
                        yield case


def library() -> Iterator[CublasCase]:
    """Version numbers differ between releases, so only the statuses of those calls count."""
    for prefix in ("", "Lt"):
        for function in ("GetStatusName", "GetStatusString"):
            for status in STATUSES:
                yield single(str(status), prefix + function, status)
        for number in (0, 1, 2, 9):
            case = start(f"{prefix}GetProperty-{number}")
            case.call(prefix + "GetProperty", number, case.scratch("value", 4))
            yield case
        yield single("null", prefix + "GetProperty", 0, None)
        yield single("answers", prefix + "GetCudartVersion")
    yield single("answers", "LtGetVersion")
    case = start("GetVersion_v2")
    case.call("GetVersion_v2", case.create_handle(), case.scratch("version", 4))
    case.call("GetVersion_v2", None, "version")
    case.call("GetVersion_v2", "*h", None)
    yield case.destroy_handle()

    case = start("logger")
    case.call("LoggerConfigure", 0, 0, 0, None)
    # Logging is off, so this callback is stored but never called.
    for name, callback in (("set", 0x1000), ("cleared", None)):
        case.call("SetLoggerCallback", callback)
        case.call("GetLoggerCallback", case.result(name, "i64"))
    case.call("LoggerConfigure", 0, 0, 0, None)
    yield case
    yield single("null", "GetLoggerCallback", None)
    case = start("Xerbla")
    case.call("Xerbla", case.text("name", "SGEMM "), 3)
    yield case


def legacy() -> Iterator[CublasCase]:
    def begin(label: str) -> CublasCase:
        case = CublasCase(f"legacy/{label}/0", Keep.ALWAYS)
        case.call("Init")
        return case

    def end(case: CublasCase) -> CublasCase:
        case.call("GetError")
        case.call("Shutdown")
        return case

    case = begin("Alloc")
    case.call("Alloc", 6, 4, case.scratch("memory"))
    case.call("SetVector", 6, 4, case.filled("source", "f32", 6, "host"), 1, "*memory", 1)
    case.call("Sscal", 3, -1.5, "*memory", 2)
    case.call("GetVector", 6, 4, "*memory", 1, case.result("target", "f32", 6), 1)
    case.call("Free", "*memory")
    yield end(case)
    for count, size in ((0, 4), (-1, 4), (4, 0)):
        case = begin(f"Alloc-{count}-by-{size}")
        case.call("Alloc", count, size, case.scratch("memory"))
        yield end(case)
    for function in ("Free", "SetKernelStream"):
        case = begin(f"{function}-null")
        case.call(function, None)
        yield end(case)
    case = begin("GetVersion")
    case.call("GetVersion", case.scratch("version", 4))
    yield end(case)
    case = begin("Init-twice")
    case.call("Init")
    yield end(case)
    for label, then_succeed in (("GetError-clears", False), ("GetError-after-success", True)):
        case = begin(label)
        x = case.filled("x", "f32", 4)
        case.call("Strmv", ord("?"), ord("N"), ord("N"), 2, x, 2, x, 1)
        if then_succeed:
            case.call("Sasum", 4, x, 1)
        case.call("GetError")
        yield end(case)
