"""Recurrent networks: the weight space, results, and bad arguments."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from case import Case, Keep
from prototypes import Argument

from .dnn_case import DATA_TYPES, REALS, DnnCase

CELLS = {"relu": 0, "tanh": 1, "lstm": 2, "gru": 3}
GATES = {"relu": 1, "tanh": 1, "lstm": 4, "gru": 3}
UNPACKED, PACKED, BATCH_MAJOR = range(3)
# NVIDIA's default rounds f32 operands to TF32.
FMA_MATH = 3

Arguments = dict[str, Argument]


@dataclass(frozen=True)
class Net:
    """A network and a batch. `absent` names the pointers that are null."""

    cell: str = "lstm"
    kind: str = "f32"
    inputs: int = 2
    hidden: int = 3
    projection: int = 0
    layers: int = 2
    directions: int = 2
    bias: int = 2
    skip: int = 0
    algorithm: int = 0
    padded: int = 1
    layout: int = UNPACKED
    steps: int = 4
    lengths: tuple[int, ...] = (4, 4, 4)
    fill: float | None = None
    dropout: float = 0
    clip: tuple[float, float] | None = None
    state_rank: int = 3
    absent: tuple[str, ...] = ()

    @property
    def outputs(self) -> int:
        return self.projection or self.hidden

    @property
    def weights(self) -> int:
        """Enough elements for any bias mode and input mode."""
        widths = [self.inputs] + [self.directions * self.outputs] * (self.layers - 1)
        columns = sum(width + self.outputs + 2 for width in widths)
        projections = self.layers * self.projection
        return self.directions * self.hidden * (GATES[self.cell] * columns + projections)

    def settings(self, dropout: str | None) -> Arguments:
        """The arguments of `cudnnSetRNNDescriptor_v8`, after the first."""
        return {
            "algorithm": self.algorithm,
            "cell": CELLS[self.cell],
            "bias": self.bias,
            "direction": self.directions - 1,
            "skip": self.skip,
            "type": DATA_TYPES[self.kind],
            "precision": DATA_TYPES["f64" if self.kind == "f64" else "f32"],
            "math": FMA_MATH if self.kind == "f32" else 0,
            "inputs": self.inputs,
            "hidden": self.hidden,
            "outputs": self.outputs,
            "layers": self.layers,
            "dropout": dropout,
            "flags": self.padded,
        }


STATE = "h hx hy c cx cy"
SPACES = "work_size work reserve_size reserve"
SIGNATURES = {
    "GetRNNTempSpaceSizes": "handle rnn mode xs work_answer reserve_answer",
    "RNNForward": f"handle rnn mode lengths xs x ys y {STATE} w_size w {SPACES}",
    "RNNBackwardData_v8": (
        f"handle rnn lengths ys y dy xs dx h hx dhy dhx c cx dcy dcx w_size w {SPACES}"
    ),
    "RNNBackwardWeights_v8": f"handle rnn add lengths xs x h hx ys y w_size dw {SPACES}",
}


class Run:
    """A case with everything that a network's calls take, by the names in `SIGNATURES`."""

    def __init__(self, name: str, net: Net, keep: Keep = Keep.IF_IT_WORKS) -> None:
        # Cases with the same inputs compress well.
        self.case = case = DnnCase(name, keep, "rnn")
        self.net = net
        handle, self.dropout = case.create(), case.create("DropoutDescriptor")
        if net.dropout:
            case.call("DropoutGetStatesSize", handle, case.scratch("states_size"))
            states = case.workspace("states", "states_size")
            case.call(
                "SetDropoutDescriptor", self.dropout, handle, net.dropout, states, "*states_size", 7
            )
        else:
            case.call("SetDropoutDescriptor", self.dropout, handle, 0, None, 0, 0)
        rnn = case.create("RNNDescriptor")
        case.call("SetRNNDescriptor_v8", rnn, *net.settings(self.dropout).values())
        if net.clip:
            case.call("RNNSetClip_v8", rnn, 1, 1, *net.clip)
        if net.algorithm == 2:
            case.call("BuildRNNDynamic", handle, rnn, len(net.lengths))
        case.call("GetRNNWeightSpaceSize", handle, rnn, case.result("w_size", "i64"))
        self.arguments: Arguments = {"handle": handle, "rnn": rnn, "w_size": "*w_size"}

    def sequences(self, width: int, net: Net | None = None) -> str:
        case, net = self.case, net or self.net
        described = case.create("RNNDataDescriptor")
        fill = None
        if net.fill is not None:
            fill = case.data(case.fresh("fill"), net.kind, [net.fill], "host")
        shape = net.layout, net.steps, len(net.lengths), width, case.integers(net.lengths)
        case.call("SetRNNDataDescriptor", described, DATA_TYPES[net.kind], *shape, fill)
        return described

    def allocate(self, mode: int) -> Run:
        case, net, arguments = self.case, self.net, self.arguments
        batch, states = len(net.lengths), net.layers * net.directions
        rows = sum(net.lengths) if net.layout == PACKED else net.steps * batch
        width, ones = net.directions * net.outputs, [1] * (net.state_rank - 3)
        arguments |= {"mode": mode, "add": 0, "xs": self.sequences(net.inputs)}
        arguments["ys"] = self.sequences(width)
        arguments["h"] = case.describe(net.kind, [states, batch, net.outputs, *ones])
        arguments["c"] = case.describe(net.kind, [states, batch, net.hidden, *ones])
        arguments["lengths"] = case.data("lengths", "i32", net.lengths)
        # Small weights keep the gates away from saturation, where errors would not show.
        scale = 2 if net.hidden < 16 else 8
        weights = [value / scale for value in case.values(net.kind, net.weights)]
        arguments["w"] = case.data("w", net.kind, weights)
        h, c = states * batch * net.outputs, states * batch * net.hidden
        inputs = {"x": rows * net.inputs, "hx": h, "cx": c}
        results = {"y": rows * width, "hy": h, "cy": c}
        if mode:
            inputs |= {f"d{name}": count for name, count in results.items()}
            results |= {f"d{name}": inputs[name] for name in ("x", "hx", "cx")}
            arguments["dw"] = case.output(case.filled("dw", net.kind, net.weights), net.kind)
        for name, count in inputs.items():
            arguments[name] = case.filled(name, net.kind, count)
        for name, count in results.items():
            # Not `result`, whose large value would widen the tolerance where it is left in place.
            arguments[name] = case.output(case.data(name, net.kind, [0.75] * count), net.kind)
        for space in ("work", "reserve"):
            arguments[f"{space}_answer"] = answer = case.scratch(f"{space}_size")
            arguments |= {f"{space}_size": f"*{answer}", space: case.workspace(space, answer)}
        arguments |= dict.fromkeys(net.absent)
        self.call("GetRNNTempSpaceSizes")
        return self

    def call(self, function: str, **changes: Argument) -> None:
        arguments = self.arguments | changes
        self.case.call(function, *(arguments[name] for name in SIGNATURES[function].split()))


def infer(name: str, net: Net) -> Case:
    run = Run(f"rnn/infer/{name}", net).allocate(0)
    run.call("RNNForward", reserve=None, reserve_size=0)
    return run.case.finish()


def train(name: str, net: Net) -> Case:
    run = Run(f"rnn/train/{name}", net).allocate(1)
    for function in list(SIGNATURES)[1:]:
        run.call(function)
    return run.case.finish()


def networks() -> Iterator[tuple[str, Net]]:
    no_c = ("c", "cx", "cy", "dcx", "dcy")
    packed = Net(layout=PACKED, padded=0, lengths=(4, 2, 1))
    ragged = Net(steps=5, lengths=(2, 4, 1), fill=0.5)
    for cell in CELLS:
        absent = ("lengths", *(() if cell == "lstm" else no_c))
        for kind in REALS:
            yield f"pytorch/{cell}/{kind}", Net(cell, kind, state_rank=5, absent=absent)
        yield f"packed/{cell}", replace(packed, cell=cell, absent=absent)
        yield f"ragged/{cell}", replace(ragged, cell=cell)
        yield f"skip/{cell}", Net(cell, inputs=3, skip=1)
    for cell, bias in itertools.product(("tanh", "lstm", "gru"), (0, 1, 3)):
        yield f"bias/{cell}/{bias}", Net(cell, bias=bias)
    for kind in REALS:
        yield f"projection/{kind}", Net(kind=kind, projection=2)
    yield "projection/packed", replace(packed, projection=1, directions=1, layers=3)
    yield "projection/ragged", replace(ragged, projection=2)
    yield "projection/skip", Net(projection=2, inputs=3, skip=1, bias=1)
    yield "batch-major", replace(ragged, layout=BATCH_MAJOR)
    yield "batch-major/full", Net("gru", layout=BATCH_MAJOR)
    yield "ragged/f16", replace(ragged, kind="f16")
    yield "ragged/f64", replace(ragged, kind="f64")
    yield "ragged/no-fill", replace(ragged, fill=None)
    yield "ragged/no-fill/batch-major", replace(ragged, fill=None, layout=BATCH_MAJOR)
    yield "ragged/no-lengths", replace(ragged, absent=("lengths",))
    yield "ragged/skip", replace(ragged, cell="gru", inputs=3, skip=1)
    yield "empty/lstm", replace(ragged, lengths=(3, 0, 5))
    yield "empty/gru", replace(ragged, cell="gru", lengths=(0, 2, 1), directions=1)
    yield "empty/no-state", replace(ragged, lengths=(3, 0, 5), absent=("hx", "cx"))
    yield "empty/projection", replace(ragged, lengths=(3, 0, 5), projection=2)
    yield "empty/all", replace(ragged, lengths=(0, 0, 0))
    yield "packed/padded", replace(packed, padded=1)
    yield "one-step", Net(steps=1, lengths=(1,), layers=1, directions=1)
    for absent in (("hx", "cx"), ("hy", "cy", "dhy", "dcy"), ("dhx", "dcx"), ("hx", "dcy", "cy")):
        yield f"without/{'-'.join(absent)}", Net(absent=absent)
    yield "without/gru", Net("gru", absent=("hx", "hy", "dhy", "dhx"))
    for algorithm in (1, 3):
        yield f"algorithm/{algorithm}", Net(algorithm=algorithm, directions=1, padded=0)
    yield "clip", Net(clip=(-0.25, 0.375))
    yield "clip/projection", Net(clip=(-0.25, 0.375), projection=2, kind="f64")
    yield "clip/gru", Net("gru", clip=(-0.25, 0.375))
    # The only probability whose mask does not depend on the generator.
    yield "dropout/all", Net(dropout=1)
    yield "dropout/one-layer", Net(dropout=0.5, layers=1)
    yield "wide", Net(hidden=19, layers=1, steps=2, lengths=(2,) * 11)
    lengths = (3,) * 5 + (2,) * 40 + (1,) * 26
    yield "many", replace(packed, cell="gru", hidden=3, layers=1, steps=3, lengths=lengths)


def results() -> Iterator[Case]:
    inferred = ("pytorch/lstm", "ragged", "empty", "dropout/all", "projection/p", "clip")
    for name, net in networks():
        yield train(name, net)
        if name.startswith(inferred):
            yield infer(name, net)
    for cell in CELLS:
        net = Net(cell, layers=1, lengths=(1, 4, 3), fill=0, absent=("hx", "cx"))
        yield infer(f"onnxruntime/{cell}", net)
    yield infer("no-states", Net(absent=("h", "hx", "hy", "c", "cx", "cy")))
    yield infer("three-layers", Net(layers=3))
    yield infer("algorithm/2", Net(algorithm=2, directions=1, padded=0))

    run = Run("rnn/dropout-set-later", Net(dropout=0.5)).allocate(1)
    handle = run.arguments["handle"]
    run.case.call("RestoreDropoutDescriptor", run.dropout, handle, 0, "states", "*states_size", 0)
    run.call("RNNForward")
    yield run.case.finish()


def locate(run: Run, layer: int, matrix: int, **changes: Argument) -> None:
    """The weight space is not read, so a made-up address gives results that can be compared."""
    case = run.case
    if "base" not in case.buffers:
        case.data("base", "i64", [1 << 20], "host")
        run.arguments |= {name: case.describe("f64", [7, 6, 5, 4]) for name in ("m", "b")}
    found = case.result(case.fresh("addresses"), "i64", 2)
    arguments = {name: run.arguments[name] for name in ("handle", "rnn")}
    arguments |= {"layer": layer, "w_size": "*w_size", "w": "*base", "matrix": matrix}
    arguments |= {"m": run.arguments["m"], "m_at": found}
    arguments |= {"b": run.arguments["b"], "b_at": f"{found}+8"}
    case.call("GetRNNWeightParams", *(arguments | changes).values())
    for name in ("m", "b"):
        shape = case.result(case.fresh("shape"), "i32", 8)
        parts = (f"{shape}+{offset}" for offset in (0, 4, 8, 20))
        case.call("GetTensorNdDescriptor", run.arguments[name], 3, *parts)


def weight_spaces() -> Iterator[Case]:
    nets = {cell: Net(cell) for cell in CELLS}
    nets |= {f"bias/{bias}": Net("gru", bias=bias) for bias in (0, 1, 3)}
    nets |= {kind: Net("tanh", kind, layers=3, directions=1) for kind in REALS}
    nets |= {f"skip/{bias}": Net("gru", inputs=3, skip=1, bias=bias) for bias in (1, 2)}
    nets |= {"projection": Net(projection=2), "projection/f16": Net(kind="f16", projection=2)}
    nets |= {"algorithm": Net("tanh", algorithm=1)}
    for name, net in nets.items():
        run = Run(f"rnn/weights/{name}", net)
        matrices = 2 * GATES[net.cell] + bool(net.projection)
        for layer, matrix in itertools.product(range(net.layers * net.directions), range(matrices)):
            locate(run, layer, matrix)
        yield run.case.finish()
    changes: dict[str, tuple[str, int, int, Arguments]] = {
        "layer/-1": ("lstm", -1, 0, {}),
        "layer/4": ("lstm", 4, 0, {}),
        "matrix/-1": ("lstm", 0, -1, {}),
        "matrix/8": ("lstm", 0, 8, {}),
        "matrix/9": ("lstm", 0, 9, {}),
        "matrix/gru": ("gru", 0, 6, {}),
        "matrix/relu": ("relu", 0, 2, {}),
    }
    for name in ("handle", "rnn", "w", "m", "b", "m m_at", "b b_at"):
        changes[f"null/{name.replace(' ', '-')}"] = "lstm", 1, 5, dict.fromkeys(name.split())
    for name, (cell, layer, matrix, changed) in changes.items():
        run = Run(f"rnn/weights/edges/{name}", Net(cell), Keep.ALWAYS)
        locate(run, layer, matrix, **changed)
        yield run.case.finish()


def bad_arguments() -> Iterator[Case]:
    net = Net(inputs=3, hidden=5, layers=1, directions=1, steps=2, lengths=(2, 2, 2))
    optional = {"hx", "hy", "cx", "cy", "dhx", "dhy", "dcx", "dcy", "lengths"}
    # We serve a call whose workspace is short.
    optional |= {"work", "work_size"}
    # NVIDIA's library does not check these.
    optional |= {"x", "y", "dx", "dy", "work_answer", "reserve_answer"}

    def before(function: str, name: str, net: Net = net) -> Run:
        run = Run(f"rnn/arguments/{function}/{name}", net, Keep.IF_HARMLESS).allocate(1)
        for earlier in list(SIGNATURES)[1 : list(SIGNATURES).index(function)]:
            run.call(earlier)
        return run

    for function, signature in SIGNATURES.items():
        for name in (name for name in signature.split() if name not in optional):
            if (function, name) == ("RNNForward", "mode"):
                continue
            run = before(function, name)
            bad = {"mode": 2, "add": 2, "w_size": 8, "reserve_size": 8}.get(name)
            run.call(function, **{name: bad})
            yield run.case.finish()
    others = {
        "type": replace(net, kind="f16"),
        "layout": replace(net, layout=BATCH_MAJOR),
        "steps": replace(net, steps=3),
        "batch": replace(net, lengths=(2, 2)),
        "lengths": replace(net, lengths=(2, 2, 1)),
    }
    for name, other in others.items():
        run = before("RNNForward", f"ys/{name}")
        run.call("RNNForward", ys=run.sequences(5, other))
        yield run.case.finish()
    widths = ("GetRNNTempSpaceSizes", "xs"), ("RNNForward", "xs"), ("RNNForward", "ys")
    for function, name in widths:
        run = before(function, f"{name}/width")
        run.call(function, **{name: run.sequences(2)})
        yield run.case.finish()
    states = {"layers": [2, 3, 5], "batch": [1, 2, 5], "width": [1, 3, 4]}
    for state, (name, sizes) in itertools.product("hc", states.items()):
        run = before("RNNForward", f"{state}/{name}")
        run.call("RNNForward", **{state: run.case.describe("f32", sizes)})
        yield run.case.finish()
    nets = {
        "skip": replace(net, skip=1),
        "not-padded": replace(net, padded=0, lengths=(2, 2, 1)),
    }
    for name, other in nets.items():
        run = before("RNNForward", name, other)
        run.call("RNNForward")
        yield run.case.finish()
    run = before("RNNBackwardWeights_v8", "set")
    run.call("RNNBackwardWeights_v8", add=1)
    yield run.case.finish()


def host_cases() -> Iterator[Case]:
    changes: list[Arguments] = [{}, {"outputs": 2}, {"outputs": 2, "cell": 3}, {"outputs": 6}]
    changes += [{name: 4} for name in ("algorithm", "cell", "bias", "direction", "skip", "math")]
    changes += [{name: 0} for name in ("inputs", "hidden", "outputs", "layers")]
    changes += [{"type": 2, "precision": 2}, {"type": 1}, {"type": 3}, {"flags": 2}]
    for changed in changes:
        name = "-".join(f"{key}-{value}" for key, value in changed.items()) or "plain"
        case = DnnCase(f"rnn/descriptor/{name}", Keep.IF_HARMLESS if changed else Keep.ALWAYS)
        rnn = case.create("RNNDescriptor")
        case.call(
            "SetRNNDescriptor_v8", rnn, *(Net(hidden=5, layers=7).settings(None) | changed).values()
        )
        if len(changed) == 0:
            fields = [case.result(f"field{index}", "i32") for index in range(12)]
            rest = case.result("dropout", "i64"), case.result("flags", "i32")
            case.call("GetRNNDescriptor_v8", rnn, *fields, *rest)
            case.call("GetRNNDescriptor_v8", rnn, *[None] * 14)
            case.call("RNNSetClip_v8", rnn, 1, 1, -0.5, 3)
            case.call("RNNSetClip_v8", rnn, 0, 0, 3, 2)
            modes = case.result("clip", "i32"), case.result("nan", "i32")
            case.call("RNNGetClip_v8", rnn, *modes, *(case.result(it, "f64") for it in "lr"))
        yield case.finish()
    shapes = [(kind, UNPACKED, 5, (2, 0, 4)) for kind in ("f16", "f32", "f64")]
    shapes += [("f32", PACKED, 4, (4, 4, 1)), ("f32", BATCH_MAJOR, 4, (1, 4, 2))]
    shapes += [("f32", 3, 4, (4, 4, 4)), ("f32", 0, 3, (4, 1, 1)), ("f32", 0, 4, (4, -1, 1))]
    for index, (kind, layout, steps, lengths) in enumerate(shapes):
        case = DnnCase(f"rnn/data-descriptor/{index}", Keep.ALWAYS)
        data, fill = case.create("RNNDataDescriptor"), case.data("fill", kind, [1.5], "host")
        shape = layout, steps, len(lengths), 7, case.integers(lengths)
        case.call("SetRNNDataDescriptor", data, DATA_TYPES[kind], *shape, fill)
        if index < 5:
            fields = [case.result(f"field{index}", "i32") for index in range(5)]
            rest = case.result("lengths", "i32", 5), case.result("filled", kind, 2)
            case.call("GetRNNDataDescriptor", data, *fields, 4, *rest)
        yield case.finish()


def cases() -> Iterator[Case]:
    """All but the `host_cases`."""
    yield from itertools.chain(weight_spaces(), results(), bad_arguments())
    case = DnnCase("rnn/descriptor/clip-v9", Keep.ALWAYS)
    rnn = case.create("RNNDescriptor")
    case.call("SetRNNDescriptor_v8", rnn, *Net().settings(None).values())
    case.call("RNNSetClip_v9", rnn, 1, -0.5, 3)
    bounds = (case.result(it, "f64") for it in "lr")
    case.call("RNNGetClip_v9", rnn, case.result("clip", "i32"), *bounds)
    yield case.finish()
