"""CTC loss."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from case import Case, Keep
from prototypes import Argument

from .dnn_case import DATA_TYPES, DnnCase


@dataclass(frozen=True)
class Loss:
    """`on` is where the labels are, which decides the function."""

    on: str
    kind: str = "f32"
    softmax: int = 1
    skip: int = 0
    algorithm: int = 0
    steps: int = 7
    classes: int = 5
    labels: Sequence[Sequence[int]] = ((1, 2, 2), (4,), (3, 1, 3, 1))
    lengths: Sequence[int] = (7, 7, 7)
    longest: int = 255


def run(name: str, loss: Loss, keep: Keep = Keep.IF_IT_WORKS, **changes: Argument) -> Case:
    case = DnnCase(f"ctc/{loss.on}/{name}", keep)
    handle, ctc = case.create(), case.create("CTCLossDescriptor")
    settings = ctc, DATA_TYPES[loss.kind], loss.softmax, loss.skip
    if loss.on == "host":
        case.call("SetCTCLossDescriptorEx", *settings)
    else:
        case.call("SetCTCLossDescriptor_v9", *settings, loss.longest)
    sizes = loss.steps, len(loss.labels), loss.classes
    values = case.values(loss.kind, math.prod(sizes))
    # Probabilities are positive. These do not add up to one, which shows whether that is assumed.
    values = [2 * value if loss.softmax else abs(value) / 2 for value in values]
    labels = [label for target in loss.labels for label in target]
    arguments: dict[str, Argument] = {
        "handle": handle,
        "ctc": ctc,
        "algorithm": loss.algorithm,
        "xs": case.describe(loss.kind, sizes),
        "x": case.data("x", loss.kind, values),
        "labels": case.data("labels", "i32", labels or [1], loss.on),
        "counts": case.data("counts", "i32", [len(it) for it in loss.labels], loss.on),
        "lengths": case.data("lengths", "i32", loss.lengths, loss.on),
        "costs": case.result("costs", loss.kind, len(loss.labels), "device"),
        "dxs": case.describe(loss.kind, sizes),
        "dx": case.output(case.data("dx", loss.kind, [0.75] * len(values)), loss.kind),
        "answer": case.scratch("size"),
        "size": "*size",
        "work": case.workspace("work", "size"),
    }
    if changes.get("dxs") == "other":
        changes["dxs"] = case.describe(loss.kind, (*sizes[:2], loss.classes - 1))
    if loss.on == "host":
        query = "GetCTCLossWorkspaceSize handle xs dxs labels counts lengths algorithm ctc answer"
        work = "CTCLoss handle xs x labels counts lengths costs dxs dx algorithm ctc work size"
    else:
        query = "GetCTCLossWorkspaceSize_v8 handle algorithm ctc xs dxs answer"
        work = "CTCLoss_v8 handle algorithm ctc xs x labels counts lengths costs dxs dx size work"
    for function, *names in (query.split(), work.split()):
        case.call(function, *((arguments | changes)[name] for name in names))
    return case.finish()


def cases() -> Iterator[Case]:
    for on in ("host", "device"):
        plain = Loss(on)
        for kind, softmax in itertools.product(("f32", "f64"), (0, 1)):
            yield run(f"{kind}/{softmax}", replace(plain, kind=kind, softmax=softmax))
        for softmax, skip in itertools.product((0, 1), (0, 1)):
            loss, name = replace(plain, softmax=softmax, skip=skip), f"{softmax}/{skip}"
            yield run(f"short-inputs/{name}", replace(loss, lengths=(4, 1, 7)))
            yield run(f"infeasible/{name}", replace(loss, lengths=(3, 7, 2)))
        yield run("algorithm", replace(plain, algorithm=1))
        yield run("empty-target", replace(plain, labels=((1, 2), (), (3,))))
        yield run("empty-targets", replace(plain, labels=((), (), ())))
        yield run("empty-input", replace(plain, labels=((1,), (), (3,)), lengths=(0, 0, 7)))
        yield run("longer-than-input", replace(plain, labels=((1, 2) * 4, (1,), (2,))))
        yield run("no-gradient", plain, dxs=None, dx=None)
        yield run(
            "classes", replace(plain, classes=300, steps=2, labels=((299, 70),), lengths=(2,))
        )
        # NVIDIA's longest target.
        long = Loss(on, "f64", steps=259, classes=3, labels=([1, 2] * 127 + [2],), lengths=(259,))
        yield run("long", long)
        yield run("null-gradient", plain, dx=None)
        yield run("bad/gradient", plain, Keep.IF_HARMLESS, dxs="other")
    yield run("bad/length", Loss("host", lengths=(7, 8, 7)), Keep.IF_HARMLESS)
    case = DnnCase("ctc/descriptor/v9", Keep.ALWAYS)
    ctc = case.create("CTCLossDescriptor")
    case.call("SetCTCLossDescriptor_v9", ctc, 1, 0, 1, 30)
    case.call("GetCTCLossDescriptor_v9", ctc, *(case.result(it, "i32") for it in "abcd"))
    yield case.finish()


def host_cases() -> Iterator[Case]:
    forms = {"": (1,), "Ex": (0, 1, 0), "_v8": (1, 0, 1, 30)}
    for form, settings in forms.items():
        case = DnnCase(f"ctc/descriptor/set{form}", Keep.ALWAYS)
        ctc = case.create("CTCLossDescriptor")
        case.call("SetCTCLossDescriptor_v8", ctc, 0, 1, 1, 9)
        case.call(f"SetCTCLossDescriptor{form}", ctc, *settings)
        for getter, fields in forms.items():
            results = [case.result(case.fresh("field"), "i32") for _ in fields]
            case.call(f"GetCTCLossDescriptor{getter}", ctc, *results)
        yield case.finish()
