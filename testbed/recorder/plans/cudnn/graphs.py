"""The graph API, called as NVIDIA's front end calls it for PyTorch and ONNX Runtime."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from case import Case, Keep

from .convolution import LAYOUTS, RESULTS
from .dnn_case import DATA_TYPES, NCHW, NHWC, REALS, DnnCase, span, strides
from .layers import DIRECTIONS, LAYERS, SMALL, Layer

# cudnnBackendAttributeType_t
HANDLE, DATA_TYPE, BOOLEAN, INT64, FLOAT, DOUBLE, POINTER, CONVOLUTION_MODE, HEUR_MODE = range(9)
NUMERICAL_NOTE, POINTWISE_MODE, DESCRIPTOR, BEHAVIOR_NOTE = 11, 14, 15, 19
STORED = {BOOLEAN: "u8", INT64: "i64", FLOAT: "f32", DOUBLE: "f64"}
# cudnnBackendDescriptorType_t
POINTWISE, CONVOLUTION, ENGINE, CONFIGURATION, HEURISTICS, PLAN = range(6)
POINTWISE_OPERATION, GRAPH, PACK, TENSOR = 13, 15, 16, 17
# The kind of each direction's operation, its first attribute, and the order of its tensors.
OPERATIONS = {"forward": (10, 700, "wxy"), "data": (12, 706, "wxy"), "filter": (11, 712, "wxy")}
ADD, RELU = 0, 100
# A pointwise mode, and its attributes.
ACTIVATIONS: dict[str, tuple[int, dict[int, float]]] = {
    "relu": (RELU, {}),
    "clip": (RELU, {3: -0.5, 4: 1.5}),
    "leaky": (RELU, {5: 0.25}),
    "tanh": (101, {}),
    "sigmoid": (102, {}),
    "elu": (103, {6: 1.0}),
    "softplus": (105, {7: 2.0}),
    "swish": (106, {8: 1.5}),
    "gelu": (107, {}),
}
# The attributes of tensors and convolutions that need not be set.
DEFAULTED = (901, 906, 100, 104, 105)
WORKSPACE_BYTES = 1 << 20

# An attribute's type, and its values or the host buffer that holds one.
Value = tuple[int, Sequence[float] | str]


class Graph:
    """Each method gives the host buffer that holds a new descriptor."""

    def __init__(self, case: DnnCase, kind: str = "f32", layout: int = NCHW) -> None:
        self.case, self.kind, self.layout = case, kind, layout
        self.compute = DATA_TYPES["f64" if kind == "f64" else "f32"]
        self.ids: dict[str, int] = {}
        self.operations = 0
        case.scratch("operations", 64)

    def create(self, kind: int, slot: str = "") -> str:
        slot = slot or self.case.scratch(self.case.fresh("node"))
        self.case.call("BackendCreateDescriptor", kind, slot)
        self.case.created.append(("BackendDestroyDescriptor", f"*{slot}"))
        return slot

    def set(self, node: str, name: int, value: Value, count: int = 1) -> None:
        kind, values = value
        if not isinstance(values, str):
            stored, count = STORED.get(kind, "i32"), len(values)
            values = self.case.data(self.case.fresh("value"), stored, values, "host")
        self.case.call("BackendSetAttribute", f"*{node}", name, kind, count, values)

    def get(self, node: str, name: int, kind: int, into: str | None, room: int = 1) -> None:
        count = self.case.scratch(self.case.fresh("count"))
        self.case.call("BackendGetAttribute", f"*{node}", name, kind, room, count, into)

    def build(self, kind: int, attributes: Mapping[int, Value], slot: str = "") -> str:
        node = self.create(kind, slot)
        for name, value in attributes.items():
            self.set(node, name, value)
        self.case.call("BackendFinalize", f"*{node}")
        return node

    def tensor_attributes(self, sizes: Sequence[int], kind: str) -> dict[int, Value]:
        return {
            900: (INT64, [16]),
            901: (DATA_TYPE, [DATA_TYPES[kind]]),
            902: (INT64, sizes),
            903: (INT64, strides(sizes, self.layout)),
            906: (INT64, [len(self.case.buffers)]),
        }

    def tensor(self, sizes: Sequence[int], name: str = "") -> str:
        """Without a name it is virtual."""
        attributes = self.tensor_attributes(sizes, self.kind if name else REALS[self.compute])
        if name:
            self.ids[name] = len(self.case.buffers)
            self.case.filled(name, self.kind, span(sizes, strides(sizes, self.layout)))
        return self.build(TENSOR, attributes | {907: (BOOLEAN, [not name])})

    def convolution_attributes(self, layer: Layer) -> dict[int, Value]:
        before, after, stride, dilation = layer.lists
        return {
            100: (DATA_TYPE, [self.compute]),
            101: (CONVOLUTION_MODE, [not layer.mirrored]),
            106: (INT64, [len(layer.image)]),
            105: (INT64, before),
            104: (INT64, after),
            103: (INT64, stride),
            102: (INT64, dilation),
        }

    def operation(self, kind: int, attributes: Mapping[int, Value]) -> None:
        self.build(kind, attributes, f"operations+{8 * self.operations}")
        self.operations += 1

    def factor(self, value: float) -> Value:
        return DOUBLE if self.kind == "f64" else FLOAT, [value]

    def convolve(
        self,
        layer: Layer,
        direction: str,
        is_last: bool = True,
        factors: tuple[float, float] = (1, 0),
        sizes: Sequence[Sequence[int]] = (),
    ) -> str:
        """Gives its result."""
        result = RESULTS[direction]
        tensors = {
            name: self.tensor(shape, name if is_last or name != result else "")
            for name, shape in zip("xwy", sizes or layer.sizes, strict=True)
        }
        kind, first, order = OPERATIONS[direction]
        described = self.build(CONVOLUTION, self.convolution_attributes(layer))
        nodes = [(DESCRIPTOR, node) for node in (described, *(tensors[name] for name in order))]
        self.operation(kind, dict(enumerate([*map(self.factor, factors), *nodes], first)))
        return tensors[result]

    def pointwise(
        self, mode: int, x: str, y: str, b: str = "", alpha2: float = 1, **more: Mapping[int, float]
    ) -> str:
        options = {name: (DOUBLE, [value]) for it in more.values() for name, value in it.items()}
        basics: dict[int, Value] = {0: (POINTWISE_MODE, [mode]), 1: (DATA_TYPE, [self.compute])}
        nodes = {750: self.build(POINTWISE, {**basics, **options}), 751: x, 752: b, 753: y}
        attributes: dict[int, Value] = {
            it: (DESCRIPTOR, node) for it, node in nodes.items() if node
        }
        factors = {754: self.factor(1), 755: self.factor(alpha2)}
        self.operation(POINTWISE_OPERATION, attributes | factors)
        return y

    def graph(self) -> tuple[str, str]:
        """The handle's buffer, and the graph."""
        handle, graph = self.case.create().removeprefix("*"), self.create(GRAPH)
        self.set(graph, 801, (DESCRIPTOR, "operations"), self.operations)
        self.set(graph, 800, (HANDLE, handle))
        self.case.call("BackendFinalize", f"*{graph}")
        return handle, graph

    def plan(self) -> tuple[str, str]:
        """The handle's buffer, and the plan of the first engine that the heuristics offer."""
        case, (handle, graph) = self.case, self.graph()
        self.get(graph, 802, INT64, case.scratch("engines"))
        heuristics = self.build(HEURISTICS, {201: (DESCRIPTOR, graph), 200: (HEUR_MODE, [3])})
        self.get(heuristics, 202, DESCRIPTOR, None, 0)
        configuration, engine = self.create(CONFIGURATION), self.create(ENGINE)
        self.get(heuristics, 202, DESCRIPTOR, configuration)
        self.get(configuration, 300, DESCRIPTOR, engine)
        self.get(engine, 1301, INT64, case.scratch("index"))
        self.get(engine, 1303, NUMERICAL_NOTE, case.scratch("notes", 64), 9)
        self.get(engine, 1305, BEHAVIOR_NOTE, "notes", 3)
        plan = self.build(PLAN, {401: (DESCRIPTOR, configuration), 400: (HANDLE, handle)})
        self.get(plan, 402, INT64, case.scratch("bytes"))
        return handle, plan

    def pack(self, names: Sequence[str]) -> str:
        case, pack = self.case, self.create(PACK)
        room = case.scratch("workspace", WORKSPACE_BYTES, "device")
        self.set(pack, 1001, (POINTER, case.pointers("data", names, "host")), len(names))
        self.set(pack, 1000, (INT64, [self.ids[name] for name in names]))
        self.set(pack, 1003, (POINTER, case.pointers("room", [room], "host")))
        case.call("BackendFinalize", f"*{pack}")
        return pack

    def execute(self, result: str) -> Case:
        handle, plan = self.plan()
        self.case.output(result, self.kind)
        self.case.call("BackendExecute", f"*{handle}", f"*{plan}", f"*{self.pack(list(self.ids))}")
        return self.case.finish()


def convolutions() -> Iterator[Case]:
    uneven = Layer(2, 16, 8, (6, 7), (3, 2), (0, 1), (2, 2), padding_after=(2, 0))
    layers = {name: LAYERS[name] for name in ("3x3", "stem", "grouped", "depthwise", "3d")}
    layers |= {"uneven": uneven, "line": Layer(2, 8, 16, (17,), (3,), (2,), (2,))}
    combinations = itertools.product(layers.items(), DIRECTIONS, LAYOUTS)
    for number, ((name, layer), direction, layout) in enumerate(combinations):
        kind = REALS[(number + number // 6) % 4]
        case = DnnCase(f"graph/{direction}/{name}/{layout}/{kind}", Keep.IF_IT_WORKS)
        graph = Graph(case, kind, LAYOUTS[layout])
        graph.convolve(layer, direction)
        yield graph.execute(RESULTS[direction])
    for direction in DIRECTIONS:
        graph = Graph(DnnCase(f"graph/{direction}/blend", Keep.IF_IT_WORKS))
        graph.convolve(SMALL, direction, factors=(0.5, -2))
        yield graph.execute(RESULTS[direction])


def fusions() -> Iterator[Case]:
    y, bias = SMALL.sizes[2], [1, SMALL.outputs, 1, 1]
    for layout, kind in itertools.product(LAYOUTS, ("f32", "f16")):
        case = DnnCase(f"graph-fused/pytorch/{layout}/{kind}", Keep.IF_IT_WORKS)
        graph = Graph(case, kind, LAYOUTS[layout])
        last = graph.convolve(SMALL, "forward", is_last=False)
        last = graph.pointwise(ADD, last, graph.tensor(y), graph.tensor(y, "z"), alpha2=0.5)
        last = graph.pointwise(ADD, last, graph.tensor(y), graph.tensor(bias, "b"))
        graph.pointwise(RELU, last, graph.tensor(y, "y"))
        yield graph.execute("y")
    for name, (mode, options) in ACTIVATIONS.items():
        graph = Graph(DnnCase(f"graph-fused/{name}", Keep.IF_IT_WORKS), "f16", NHWC)
        last = graph.convolve(SMALL, "forward", is_last=False)
        last = graph.pointwise(ADD, last, graph.tensor(y), graph.tensor(bias, "b"))
        graph.pointwise(mode, last, graph.tensor(y, "y"), options=options)
        yield graph.execute("y")
    for name, layer in (("plain", SMALL), ("strided", LAYERS["strided"])):
        graph = Graph(DnnCase(f"graph-fused/transposed/{name}", Keep.IF_IT_WORKS), "f16", NHWC)
        last = graph.convolve(layer, "data", is_last=False)
        x = layer.sizes[0]
        graph.pointwise(ADD, last, graph.tensor(x, "x"), graph.tensor([1, x[1], 1, 1], "b"))
        yield graph.execute("x")


def bad_executions() -> Iterator[Case]:
    for fault in ("handle", "plan", "pack", "missing", "swapped", "unfinalised"):
        graph = Graph(DnnCase(f"arguments/execute/{fault}", Keep.IF_HARMLESS))
        graph.convolve(SMALL, "forward")
        handle, plan = graph.plan()
        pack = graph.pack(["x", "y"] if fault == "missing" else ["x", "w", "y"])
        given: dict[str, str | None] = {"handle": handle, "plan": plan, "pack": pack}
        if fault == "swapped":
            given |= {"plan": pack, "pack": plan}
        elif fault == "unfinalised":
            given["plan"] = graph.create(PLAN)
        elif fault in given:
            given[fault] = None
        graph.case.call("BackendExecute", *(it and f"*{it}" for it in given.values()))
        yield graph.case.finish()
    graph = Graph(DnnCase("arguments/execute/index", Keep.IF_HARMLESS))
    graph.convolve(SMALL, "forward")
    graph.build(ENGINE, {1300: (DESCRIPTOR, graph.graph()[1]), 1301: (INT64, [100_000])})
    yield graph.case.finish()


def host_cases() -> Iterator[Case]:
    """One fault at a time, in the descriptors that need no handle."""

    def start(name: str) -> Graph:
        return Graph(DnnCase(f"descriptors/graph/{name}", Keep.IF_HARMLESS))

    sizes = [2, 3, 4, 5]
    for kind, title in ((TENSOR, "tensor"), (CONVOLUTION, "convolution")):
        sample = start("")
        whole = sample.convolution_attributes(SMALL)
        whole = sample.tensor_attributes(sizes, "f32") if kind == TENSOR else whole
        for name, (ty, values) in whole.items():
            faults = {"absent": {it: whole[it] for it in whole if it != name}}
            faults["type"] = whole | {name: (DOUBLE, [1.0])}
            if name not in (906, 900, 100, 901):
                faults["negative"] = whole | {name: (ty, [-1] * len(values))}
            if len(values) > 1:
                faults["zero"] = whole | {name: (ty, [0] * len(values))}
                faults["short"] = whole | {name: (ty, values[1:])}
            for fault, attributes in faults.items():
                graph = start(f"{title}/{name}/{fault}")
                node = graph.build(kind, attributes)
                if fault == "absent" and name in DEFAULTED:
                    graph.case.keep = Keep.ALWAYS
                    graph.get(node, name, ty, graph.case.result("default", "i32", 4), len(values))
                yield graph.case.finish()

    for fault in ("early", "late", "twice", "foreign", "null", "read", "read-type", "child"):
        graph = start(f"order/{fault}")
        case, whole = graph.case, graph.tensor_attributes(sizes, "f32")
        is_new = fault in ("early", "foreign", "null", "child")
        node = graph.create(TENSOR) if is_new else graph.build(TENSOR, whole)
        if fault in ("early", "read", "read-type"):
            case.keep = Keep.ALWAYS
            count, into = case.result("count", "i64"), case.result("sizes", "i64", 8)
            ty = FLOAT if fault == "read-type" else INT64
            case.call("BackendGetAttribute", f"*{node}", 902, ty, 8, count, into)
        elif fault == "twice":
            case.call("BackendFinalize", f"*{node}")
        elif fault == "null":
            case.call("BackendSetAttribute", f"*{node}", 906, INT64, 1, None)
        elif fault == "child":
            graph.set(graph.create(OPERATIONS["forward"][0]), 704, (DESCRIPTOR, node))
        else:
            graph.set(node, 106 if fault == "foreign" else 906, (INT64, [1]))
        yield case.finish()

    for function, arguments in {
        "BackendCreateDescriptor": (TENSOR, None),
        "BackendDestroyDescriptor": (None,),
        "BackendFinalize": (None,),
        "BackendSetAttribute": (None, 906, INT64, 1, "operations"),
        "BackendGetAttribute": (None, 906, INT64, 1, "operations", "operations+8"),
    }.items():
        graph = start(f"null/{function}")
        graph.case.call(function, *arguments)
        yield graph.case

    x, w, y = SMALL.sizes
    for fault, shapes in {
        "batch": ([3, *x[1:]], w, y),
        "inputs": ([x[0], 9, *x[2:]], w, y),
        "outputs": (x, w, [y[0], 8, *y[2:]]),
        "larger": (x, w, [*y[:3], y[3] + 1]),
        "smaller": (x, w, [*y[:3], y[3] - 1]),
        "rank": ([*x, 1], w, y),
    }.items():
        for direction in DIRECTIONS:
            graph = start(f"operation/{direction}/{fault}")
            graph.convolve(SMALL, direction, sizes=shapes)
            yield graph.case.finish()


def cases() -> list[Case]:
    return [*convolutions(), *fusions(), *bad_executions()]
