"""Dropout, where the result does not depend on the generator."""

from __future__ import annotations

from collections.abc import Iterator

from case import Case, Keep
from prototypes import Argument

from .dnn_case import NHWC, DnnCase

SIZES = 2, 3, 1, 5
SIGNATURES = {
    "SetDropoutDescriptor": "dropout handle probability states states_size seed",
    "RestoreDropoutDescriptor": "dropout handle probability states states_size seed",
    "DropoutForward": "handle dropout xs x ys y reserve reserve_size",
    "DropoutBackward": "handle dropout ys dy xs dx reserve reserve_size",
}


def prepare(case: DnnCase, kind: str, probability: float, gap: int = 0) -> dict[str, Argument]:
    handle = case.create()
    xs, x = case.tensor("x", kind, SIZES, gap=gap)
    layout = NHWC if gap else 0
    ys, y = case.tensor("y", kind, SIZES, layout)
    case.call("DropoutGetStatesSize", handle, case.scratch("states_size"))
    case.call("DropoutGetReserveSpaceSize", xs, case.scratch("reserve_size"))
    arguments: dict[str, Argument] = {"handle": handle, "xs": xs, "x": x, "ys": ys, "y": y}
    arguments |= {"dropout": case.create("DropoutDescriptor"), "probability": probability}
    arguments["dx"] = case.tensor("dx", kind, SIZES, gap=gap)[1]
    arguments["dy"] = case.tensor("dy", kind, SIZES, layout)[1]
    for space in ("states", "reserve"):
        size = f"{space}_size"
        arguments |= {space: case.workspace(space, size), size: f"*{size}"}
    return arguments | {"seed": 1 << 40}


def call(case: DnnCase, function: str, arguments: dict[str, Argument]) -> None:
    case.call(function, *(arguments[name] for name in SIGNATURES[function].split()))


def cases() -> Iterator[Case]:
    forms = [(kind, probability, 0) for kind in ("f32", "f64", "f16") for probability in (0, 1)]
    for kind, probability, gap in [*forms, ("f32", 0, 1)]:
        case = DnnCase(f"dropout/{kind}/{probability}/{gap}", Keep.IF_IT_WORKS)
        arguments = prepare(case, kind, probability, gap)
        for function in SIGNATURES:
            call(case, function, arguments)
        yield case.finish()

    case = DnnCase("dropout/get", Keep.ALWAYS)
    arguments = prepare(case, "f32", 0.25)
    for function, seed in (("SetDropoutDescriptor", 5), ("RestoreDropoutDescriptor", 1 << 40)):
        call(case, function, arguments | {"seed": seed})
        found = case.result(f"p{seed}", "f32"), case.scratch("at"), case.result(f"s{seed}", "i64")
        case.call("GetDropoutDescriptor", arguments["dropout"], arguments["handle"], *found)
    yield case.finish()

    for index, (function, signature) in enumerate(SIGNATURES.items()):
        # NVIDIA's library crashes on a null tensor descriptor.
        special: dict[str, list[Argument]] = {"xs": [], "ys": ["shape", "type"], "seed": []}
        special |= {"probability": [1.5], "states_size": [1], "reserve_size": [1]}
        changes = [(name, it) for name in signature.split() for it in special.get(name, [None])]
        for name, value in changes:
            case = DnnCase(f"dropout/arguments/{function}/{name}/{value}", Keep.IF_HARMLESS, "bad")
            arguments = prepare(case, "f32", 0)
            for earlier in list(SIGNATURES)[:index]:
                call(case, earlier, arguments)
            others = {"shape": ("f32", (2, 3, 1, 4)), "type": ("f16", SIZES)}
            bad = case.describe(*others[value]) if isinstance(value, str) else value
            call(case, function, arguments | {name: bad})
            yield case.finish()
