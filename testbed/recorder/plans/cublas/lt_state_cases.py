"""cuBLASLt's descriptors, caller-allocated ones included, and its process-wide settings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from case import Keep
from prototypes import Argument

from .cublas_case import CublasCase


@dataclass(frozen=True)
class Descriptor:
    """`attributes` maps a number to its size in bytes and to values worth setting."""

    name: str
    size: int
    arguments: tuple[int, ...]
    bad_arguments: tuple[tuple[int, ...], ...]
    attributes: dict[int, tuple[int, tuple[int, ...]]]


POINTER = (8, (0x1000,))
SCALE_MODE = (4, (3, 99))
DESCRIPTORS = [
    Descriptor(
        "MatmulDesc",
        256,
        (68, 0),
        ((999, 0), (68, 999), (0, 0), (70, 0)),
        {0: (4, (70, 999)), 2: (4, (4, 99)), 3: (4, (2, 99)), 6: (4, (1, 99)), 7: (4, (36, 3))}
        | {8: POINTER, 15: (4, (7, -1)), 24: POINTER, 26: (4, (14, 999)), 36: POINTER}
        | dict.fromkeys((31, 32, 33, 34, 35, 37), SCALE_MODE),
    ),
    Descriptor(
        "MatrixLayout",
        64,
        (2, 5, 3, 7),
        ((999, 5, 3, 7), (0, 5, 3, 4), (0, 0, 0, 0), (0, 5, 3, -7)),
        {0: (4, (14, 999)), 1: (4, (1, 99)), 2: (8, (2**33,)), 3: (8, (0,)), 4: (8, (-3,))}
        | {5: (4, (0, -1)), 6: (8, (-64,)), 8: (4, (1, 99))},
    ),
    Descriptor(
        "MatmulPreference", 64, (), (), {0: (4, (1, 99)), 1: (8, (2**33,)), 12: (8, (0x11,))}
    ),
    Descriptor(
        "MatrixTransformDesc", 64, (0,), ((999,),), {0: (4, (1,)), 1: (4, (1, 99)), 3: (4, (1, 99))}
    ),
    Descriptor(
        "EmulationDesc",
        64,
        (),
        (),
        {0: (4, (2, 99)), 1: (4, (1,)), 2: (4, (1, 99)), 3: (4, (55,)), 4: (4, (-5,)), 5: POINTER},
    ),
]


def start(label: str) -> CublasCase:
    return CublasCase(f"lt-attrs/{label}/0", Keep.ALWAYS)


def caller_allocated(descriptor: Descriptor) -> Iterator[CublasCase]:
    stem = "Lt" + descriptor.name
    for number, (size, values) in descriptor.attributes.items():
        kind = "i32" if size == 4 else "i64"
        for value in (None, *values):
            case = start(f"{descriptor.name}-init-{number}-{'default' if value is None else value}")
            storage = case.scratch("storage", descriptor.size)
            case.call(stem + "Init_internal", storage, descriptor.size, *descriptor.arguments)
            if value is not None:
                source = case.data("source", kind, [value], "host")
                case.call(stem + "SetAttribute", storage, number, source, size)
            target, written = case.result("value", kind), case.result("written", "i64")
            case.call(stem + "GetAttribute", storage, number, target, size, written)
            yield case
    for label, size in (("short", 8), ("long", 2 * descriptor.size)):
        case = start(f"{descriptor.name}-init-{label}")
        case.call(stem + "Init_internal", case.scratch("s", 512), size, *descriptor.arguments)
        yield case


def misuse(descriptor: Descriptor) -> Iterator[CublasCase]:
    stem = "Lt" + descriptor.name
    # "*made" is a live descriptor, whose attribute 0 has four bytes.
    calls: dict[str, tuple[str, list[Argument]]] = {
        "init-null": ("Init_internal", [None, descriptor.size, *descriptor.arguments]),
        "create-null": ("Create", [None, *descriptor.arguments]),
        "destroy-null": ("Destroy", [None]),
        "set-on-null": ("SetAttribute", [None, 0, "value", 4]),
        "set-from-null": ("SetAttribute", ["*made", 0, None, 4]),
        "get-on-null": ("GetAttribute", [None, 0, "value", 4, "written"]),
        "get-into-null": ("GetAttribute", ["*made", 0, None, 4, "written"]),
        "get-without-size": ("GetAttribute", ["*made", 0, "value", 4, None]),
        "size-into-null": ("GetAttribute", ["*made", 0, None, 0, None]),
    }
    for label, (verb, arguments) in calls.items():
        case = start(f"{descriptor.name}-{label}")
        case.data("value", "i32", [1], "host")
        case.scratch("written")
        case.call(stem + "Create", case.scratch("made"), *descriptor.arguments)
        case.call(stem + verb, *arguments)
        case.call(stem + "Destroy", "*made")
        yield case
    for number, bad in enumerate(descriptor.bad_arguments):
        case = start(f"{descriptor.name}-init-odd-arguments-{number}")
        case.call(stem + "Init_internal", case.scratch("s", descriptor.size), descriptor.size, *bad)
        yield case


def process_wide() -> Iterator[CublasCase]:
    """Each case puts back what it changed, so that the order of cases does not matter."""
    case = start("heuristics-cache")
    case.call("LtHeuristicsCacheGetCapacity", case.scratch("before"))
    case.call("LtHeuristicsCacheSetCapacity", 128)
    case.call("LtHeuristicsCacheGetCapacity", case.result("after", "i64"))
    case.call("LtHeuristicsCacheSetCapacity", "*before")
    yield case
    calls: dict[str, list[Argument]] = {
        "LtHeuristicsCacheGetCapacity": [None],
        "LtLoggerSetLevel": [0, -1, 99],
        "LtLoggerSetMask": [0],
        "LtLoggerSetCallback": [None],
        "LtLoggerSetFile": [None],
        "LtLoggerOpenFile": [None, "path"],
        "LtCreate": [None],
        "LtDestroy": [None],
    }
    for function, arguments in calls.items():
        for argument in arguments:
            case = start(f"{function}-{'null' if argument is None else argument}")
            if argument == "path":
                case.text("path", "no/such/folder/log")
            case.call(function, argument)
            if function == "LtLoggerSetLevel":
                case.call(function, 0)
            yield case
    case = start("LtLoggerForceDisable")
    case.call("LtLoggerForceDisable")
    yield case


def descriptors() -> Iterator[CublasCase]:
    for descriptor in DESCRIPTORS:
        yield from caller_allocated(descriptor)
        yield from misuse(descriptor)
    yield from process_wide()
