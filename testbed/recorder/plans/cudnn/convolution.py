"""Convolutions through the older API."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from case import Case, Keep
from prototypes import Argument

from .dnn_case import DATA_TYPES, NCHW, NHWC, REALS, DnnCase, strides
from .layers import DIRECTIONS, LAYERS, SMALL, Layer

NAMES = {"forward": "Forward", "data": "BackwardData", "filter": "BackwardFilter"}
RESULTS = {"forward": "y", "data": "x", "filter": "w"}
LAYOUTS = {"nchw": NCHW, "nhwc": NHWC}
RELU, SIGMOID, IDENTITY = 1, 0, 5
# One of the structures that the searches for an algorithm fill in.
CHOICE_BYTES = 48


class Convolution:
    """A layer's descriptors and data. `arguments` can be changed before a call."""

    def __init__(
        self, case: DnnCase, layer: Layer, kind: str = "f32", layout: int = NCHW, gap: int = 0
    ) -> None:
        self.case, self.kind = case, kind
        x, w, y = layer.sizes
        described = case.create("ConvolutionDescriptor")
        padding, _, stride, dilation = map(case.integers, layer.lists)
        shape = len(layer.image), padding, stride, dilation, int(not layer.mirrored)
        case.call("SetConvolutionNdDescriptor", described, *shape, int(kind == "f64"))
        case.call("SetConvolutionGroupCount", described, layer.groups)
        given: dict[str, Argument] = {"handle": case.create(), "conv": described, "algo": 1}
        given["xd"], given["x"] = case.tensor("x", kind, x, layout, gap)
        given["wd"], given["w"] = case.filter("w", kind, w, layout)
        given["yd"], given["y"] = case.tensor("y", kind, y, layout, gap)
        given["alpha"], given["beta"] = case.factor(kind, 1), case.factor(kind, 0)
        self.arguments = given | {"workspace": None, "bytes": 0}

    def call(self, function: str, names: str, *more: Argument) -> None:
        self.case.call(function, *(self.arguments[name] for name in names.split()), *more)

    def descriptors(self, direction: str) -> str:
        order = {"forward": "xd wd conv yd", "data": "wd yd conv xd", "filter": "xd yd conv wd"}
        return f"handle {order[direction]}"

    def ask_for_workspace(self, direction: str) -> None:
        size = self.case.scratch("size")
        query = f"GetConvolution{NAMES[direction]}WorkspaceSize"
        self.call(query, f"{self.descriptors(direction)} algo", size)
        self.arguments |= {"workspace": self.case.workspace("workspace", size), "bytes": "*size"}

    def run(self, direction: str) -> None:
        result = RESULTS[direction]
        inputs = " ".join(f"{name}d {name}" for name in "xwy" if name != result)
        rest = f"conv algo workspace bytes beta {result}d {result}"
        self.case.output(result, self.kind)
        self.call(f"Convolution{NAMES[direction]}", f"handle alpha {inputs} {rest}")

    def add_fused_operands(self, layer: Layer, layout: int, mode: int, nan: int = 1) -> None:
        case, given, y = self.case, self.arguments, layer.sizes[2]
        given["zd"], given["z"] = case.tensor("z", self.kind, y, layout)
        per_channel = [1, y[1], *[1] * len(layer.image)]
        given["bd"], given["b"] = case.tensor("b", self.kind, per_channel, layout)
        given["act"] = case.create("ActivationDescriptor")
        case.call("SetActivationDescriptor", given["act"], mode, nan, 0.0)

    def run_fused(self) -> None:
        self.case.output("y", self.kind)
        names = "handle alpha xd x wd w conv algo workspace bytes beta zd z bd b act yd y"
        self.call("ConvolutionBiasActivationForward", names)


def layers() -> Iterator[Case]:
    for number, (name, layer) in enumerate(LAYERS.items()):
        for index, (direction, layout) in enumerate(itertools.product(DIRECTIONS, LAYOUTS)):
            # Each layer, direction and layout gets f32 and one other type, in rotation.
            for kind in ("f32", REALS[1 + (number + index) % 3]):
                case = DnnCase(f"convolution/{direction}/{name}/{layout}/{kind}", Keep.IF_IT_WORKS)
                convolution = Convolution(case, layer, kind, LAYOUTS[layout])
                convolution.ask_for_workspace(direction)
                convolution.run(direction)
                yield case.finish()


def blends() -> Iterator[Case]:
    names = ("strided", "shortcut", "depthwise", "mirrored")
    for name, direction, gap in itertools.product(names, DIRECTIONS, (0, 1)):
        case = DnnCase(f"blend/{direction}/{name}/{gap}", Keep.IF_IT_WORKS)
        kind = "f32" if gap else "f64"
        convolution = Convolution(case, LAYERS[name], kind, gap=gap)
        factors = {"alpha": case.factor(kind, -0.5), "beta": case.factor(kind, 1.5)}
        convolution.arguments |= factors | {"algo": 0}
        convolution.ask_for_workspace(direction)
        convolution.run(direction)
        yield case.finish()
    for direction in DIRECTIONS:
        case = DnnCase(f"blend/{direction}/unread", Keep.IF_IT_WORKS)
        convolution = Convolution(case, SMALL)
        sizes = dict(zip("xwy", SMALL.sizes, strict=True))[RESULTS[direction]]
        case.data(RESULTS[direction], "f32", [math.nan] * math.prod(sizes))
        convolution.ask_for_workspace(direction)
        convolution.run(direction)
        yield case.finish()


def fused() -> Iterator[Case]:
    names, kinds = ("3x3", "odd", "depthwise", "3d"), ("f32", "f16")
    for number, (name, layout, kind) in enumerate(itertools.product(names, LAYOUTS, kinds)):
        case = DnnCase(f"fused/{name}/{layout}/{kind}", Keep.IF_IT_WORKS)
        convolution = Convolution(case, LAYERS[name], kind, LAYOUTS[layout])
        convolution.add_fused_operands(
            LAYERS[name], LAYOUTS[layout], (RELU, IDENTITY)[number % 3 // 2]
        )
        convolution.arguments |= {"alpha": case.factor(kind, 0.5), "beta": case.factor(kind, -2)}
        convolution.ask_for_workspace("forward")
        convolution.run_fused()
        yield case.finish()
    for nan in (0, 1):
        case = DnnCase(f"fused/nan/{nan}", Keep.IF_IT_WORKS)
        convolution = Convolution(case, SMALL)
        convolution.add_fused_operands(SMALL, NCHW, RELU, nan)
        case.data("b", "f32", [math.nan, math.inf, -math.inf, 1] * 4)
        convolution.arguments |= {"zd": convolution.arguments["yd"], "z": "y"}
        convolution.ask_for_workspace("forward")
        convolution.run_fused()
        yield case.finish()


def whisper() -> Iterator[Case]:
    """CTranslate2's calls, which use the 4-D and 2-D forms."""
    for kind in ("f32", "f16"):
        case = DnnCase(f"fused/ctranslate2/{kind}", Keep.IF_IT_WORKS)
        layer = Layer(1, 16, 24, (1, 30), (1, 3), (0, 1), (1, 2))
        convolution = Convolution(case, layer, kind)
        convolution.add_fused_operands(layer, NCHW, IDENTITY, 0)
        given, (x, w, y) = convolution.arguments, layer.sizes
        case.call("SetTensor4dDescriptor", given["xd"], NCHW, DATA_TYPES[kind], *x)
        case.call("SetTensor4dDescriptor", given["yd"], NCHW, DATA_TYPES[kind], *y)
        case.call("SetFilter4dDescriptor", given["wd"], DATA_TYPES[kind], NCHW, *w)
        case.call("SetConvolution2dDescriptor", given["conv"], 0, 1, 1, 2, 1, 1, 1, 0)
        case.call("SetConvolutionMathType", given["conv"], int(kind == "f16"))
        case.call("SetStream", given["handle"], None)
        case.call("GetStream", given["handle"], case.result("stream", "i64"))
        given |= {"zd": given["yd"], "z": "y"}
        convolution.ask_for_workspace("forward")
        convolution.run_fused()
        yield case.finish()


def searches() -> Iterator[Case]:
    """The algorithm that a search puts first must work."""
    for direction, form in itertools.product(DIRECTIONS, ("heuristic", "find", "findex")):
        case = DnnCase(f"algorithms/{direction}/{form}", Keep.IF_IT_WORKS)
        convolution, name = Convolution(case, SMALL, "f64"), NAMES[direction]
        count = case.result("most", "i32")
        convolution.call(f"GetConvolution{name}AlgorithmMaxCount", "handle", count)
        answers = 1, case.result("returned", "i32"), case.scratch("choice", CHOICE_BYTES)
        described = convolution.descriptors(direction)
        if form == "findex":
            with_data = " ".join(
                f"{it} {it[0]}" if len(it) == 2 else it for it in described.split()
            )
            room = case.scratch("room", 1 << 16, "device"), 1 << 16
            convolution.call(f"FindConvolution{name}AlgorithmEx", with_data, *answers, *room)
        else:
            verb, suffix = ("Find", "") if form == "find" else ("Get", "_v7")
            convolution.call(f"{verb}Convolution{name}Algorithm{suffix}", described, *answers)
        convolution.arguments["algo"] = "*choice"
        convolution.ask_for_workspace(direction)
        convolution.run(direction)
        yield case.finish()


def bad_arguments() -> Iterator[Case]:
    x, w, y = SMALL.sizes
    shapes = {
        "batch": ("xd", [3, *x[1:]]),
        "inputs": ("xd", [x[0], 4, *x[2:]]),
        "outputs": ("yd", [y[0], 8, *y[2:]]),
        "larger": ("yd", [*y[:3], y[3] + 1]),
        "rank": ("xd", [*x, 1]),
    }
    nulls = ("handle", "conv", "xd", "x", "wd", "w", "yd", "y", "alpha", "beta")
    for direction in DIRECTIONS:
        for fault in (
            *nulls,
            *shapes,
            "algo",
            "negative-algo",
            "groups",
            "type",
            "compute",
            "unset",
        ):
            case = DnnCase(f"arguments/convolution/{direction}/{fault}", Keep.IF_HARMLESS)
            convolution = Convolution(case, SMALL)
            given = convolution.arguments
            given |= {
                "algo": 0,
                "workspace": case.scratch("room", 1 << 16, "device"),
                "bytes": 1 << 16,
            }
            if fault in nulls:
                given[fault] = None
            elif fault in shapes:
                given[shapes[fault][0]] = case.describe("f32", shapes[fault][1])
            elif fault.endswith("algo"):
                given["algo"] = 99 if fault == "algo" else -1
            elif fault == "groups":
                case.call("SetConvolutionGroupCount", given["conv"], 3)
            elif fault == "type":
                given["xd"] = case.describe("f16", x, strides(x))
            elif fault == "compute":
                case.call("SetConvolution2dDescriptor", given["conv"], 1, 1, 1, 1, 1, 1, 1, 1)
            else:
                given["yd"] = case.create("TensorDescriptor")
            convolution.run(direction)
            if given["handle"] and fault not in ("x", "w", "y", "alpha", "beta"):
                query = f"GetConvolution{NAMES[direction]}WorkspaceSize"
                convolution.call(
                    query, f"{convolution.descriptors(direction)} algo", case.scratch("size")
                )
            yield case.finish()
    for fault in ("zd", "z", "bd", "b", "act", "bias-size", "z-size", "sigmoid"):
        case = DnnCase(f"arguments/fused/{fault}", Keep.IF_HARMLESS)
        convolution = Convolution(case, SMALL)
        convolution.add_fused_operands(SMALL, NCHW, SIGMOID if fault == "sigmoid" else RELU)
        convolution.ask_for_workspace("forward")
        if fault == "bias-size":
            convolution.arguments["bd"] = case.describe("f32", [1, w[0] - 1, 1, 1])
        elif fault == "z-size":
            convolution.arguments["zd"] = case.describe("f32", [1, *y[1:]])
        elif fault != "sigmoid":
            convolution.arguments[fault] = None
        convolution.run_fused()
        yield case.finish()
    for name, function, arguments in (
        ("create", "Create", [None]),
        ("destroy", "Destroy", [None]),
        ("set-stream", "SetStream", [None, None]),
        ("get-stream", "GetStream", [None, "out"]),
        ("max-count", "GetConvolutionForwardAlgorithmMaxCount", [None, "out"]),
    ):
        case = DnnCase(f"arguments/handle/{name}", Keep.ALWAYS)
        case.scratch("out")
        case.call(function, *arguments)
        yield case
    for fault, answers in (
        ("none", (0, "returned", "choice")),
        ("count", (1, None, "choice")),
        ("results", (1, "returned", None)),
    ):
        case = DnnCase(f"arguments/algorithms/{fault}", Keep.ALWAYS)
        convolution = Convolution(case, SMALL)
        case.scratch("returned")
        case.scratch("choice", CHOICE_BYTES)
        described = convolution.descriptors("forward")
        convolution.call("GetConvolutionForwardAlgorithm_v7", described, *answers)
        yield case.finish()


def cases() -> list[Case]:
    return [*layers(), *blends(), *fused(), *whisper(), *searches(), *bad_arguments()]
