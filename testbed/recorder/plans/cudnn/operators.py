"""Operators on tensors: activation, arithmetic, softmax, reduction, pooling, LRN and sampling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import compare
from case import Case, Keep
from prototypes import Argument

from . import batch_norm
from .dnn_case import DATA_TYPES, NCHW, NHWC, REALS, DnnCase

NAN, INF = math.nan, math.inf
SPECIAL = (NAN, INF, -INF, 0, 1e-6, -1e-6, 30, -30, 200, -200, 1.5, -0.0)
LAYOUTS = {"nchw": NCHW, "nhwc": NHWC}


@dataclass(frozen=True)
class Shape:
    """An input and an output. The output's fields default to the input's."""

    sizes: Sequence[int] = (2, 3, 2, 5)
    kind: str = "f32"
    layout: int = NCHW
    gap: int = 0
    blend: tuple[float, float] = (1, 0)
    values: Sequence[float] | None = None
    y_sizes: Sequence[int] | None = None
    y_kind: str | None = None
    y_layout: int | None = None
    in_place: bool = False


class OperatorCase(DnnCase):
    """`arguments` are alpha, x, beta and y, in the order that most functions take them."""

    def prepare(self, shape: Shape) -> None:
        self.shape, self.handle = shape, self.create()
        self.x = self.like_x("x")
        if shape.values:
            self.data("x", shape.kind, shape.values)
        self.y = self.x if shape.in_place else self.like_y("y")
        self.output(self.y[1], shape.y_kind or shape.kind)
        self.alpha, self.beta = (self.factor(shape.kind, value) for value in shape.blend)
        self.arguments = self.alpha, *self.x, self.beta, *self.y

    def like_x(self, name: str) -> tuple[str, str]:
        shape = self.shape
        return self.tensor(name, shape.kind, shape.sizes, shape.layout, shape.gap)

    def like_y(self, name: str) -> tuple[str, str]:
        shape = self.shape
        layout = shape.layout if shape.y_layout is None else shape.y_layout
        kind, sizes = shape.y_kind or shape.kind, shape.y_sizes or shape.sizes
        return self.tensor(name, kind, sizes, layout, shape.gap)

    def gradient(self, name: str = "dx") -> tuple[str, str, str]:
        """Beta and x's gradient."""
        described, data = self.like_x(name)
        return self.factor(self.shape.kind, -0.5), described, self.output(data, self.shape.kind)

    def configured(self, kind: str, *settings: Argument, form: str = "") -> str:
        descriptor = self.create(f"{kind}Descriptor")
        self.call(f"Set{kind}{form}Descriptor", descriptor, *settings)
        return descriptor


Body = Callable[[OperatorCase], None]


def make(name: str, shape: Shape, body: Body) -> Case:
    case = OperatorCase(name, Keep.IF_HARMLESS if "/bad/" in name else Keep.IF_IT_WORKS)
    case.prepare(shape)
    body(case)
    return case.finish()


def variants(family: str, shape: Shape, body: Body) -> Iterator[Case]:
    """Each type and layout, and the faults that any operator can be given."""
    for kind, (name, layout) in itertools.product(REALS, LAYOUTS.items()):
        yield make(f"{family}/{kind}/{name}", replace(shape, kind=kind, layout=layout), body)
    yield make(f"{family}/blend", replace(shape, blend=(1.5, -0.25)), body)
    yield make(f"{family}/gaps", replace(shape, gap=1), body)
    yield make(f"{family}/to-nhwc", replace(shape, y_layout=NHWC), body)
    y_sizes = shape.y_sizes or shape.sizes
    yield make(f"{family}/bad/batch", replace(shape, y_sizes=(7, *y_sizes[1:])), body)
    yield make(f"{family}/bad/type", replace(shape, y_kind="f16"), body)


def activate(case: OperatorCase, mode: int, nan: int = 1, backward: bool = False) -> None:
    activation = case.configured("Activation", mode, nan, 0.6)
    case.call("SetActivationDescriptorSwishBeta", activation, 1.25)
    case.call("ActivationForward", case.handle, activation, *case.arguments)
    if backward:
        tensors = *case.y, *case.like_y("dy"), *case.x, *case.gradient()
        case.call("ActivationBackward", case.handle, activation, case.alpha, *tensors)


def activations() -> Iterator[Case]:
    yield from variants("activation", Shape(), partial(activate, mode=2))
    yield make("activation/in-place", Shape(in_place=True), partial(activate, mode=1))
    yield make("activation/bad/identity", Shape(), partial(activate, mode=5))
    for mode in (0, 1, 2, 3, 4, 6):
        for kind in ("f32", "f64"):
            body = partial(activate, mode=mode, backward=True)
            yield make(f"activation/mode{mode}/{kind}", Shape((1, 3, 1, 5), kind), body)
        for nan in (0, 1):
            special = Shape((1, 1, 1, len(SPECIAL)), values=SPECIAL)
            case = make(
                f"activation/mode{mode}/nan{nan}", special, partial(activate, mode=mode, nan=nan)
            )
            case.compare = compare.relative(2e-5, floor=1e-7)
            yield case


def add(case: OperatorCase) -> None:
    case.call("AddTensor", case.handle, *case.arguments)


def transform(case: OperatorCase) -> None:
    case.call("TransformTensor", case.handle, *case.arguments)


def set_and_scale(case: OperatorCase) -> None:
    case.call("SetTensor", case.handle, *case.y, case.factor(case.shape.kind, -2.5))
    case.call("ScaleTensor", case.handle, *case.x, case.alpha)
    case.output("x", case.shape.kind)


def combine(case: OperatorCase, operator: int, b_sizes: Sequence[int], nan: int = 1) -> None:
    kind = case.shape.kind
    operation = case.configured("OpTensor", operator, int(kind == "f64"), nan)
    b = case.factor(kind, -3), *case.tensor("b", kind, b_sizes)
    case.call("OpTensor", case.handle, operation, case.alpha, *case.x, *b, case.beta, *case.y)


def arithmetic() -> Iterator[Case]:
    yield from variants("add", Shape((1, 3, 1, 1), y_sizes=(2, 3, 2, 5), blend=(1, 1)), add)
    full = (2, 3, 2, 3, 2)
    for rank, every in itertools.product((4, 5), (1, 2, 3)):
        sizes = [size if axis % every == 0 else 1 for axis, size in enumerate(full[:rank])]
        yield make(f"add/{rank}d/{every}", Shape(sizes, y_sizes=full[:rank], blend=(2, -1)), add)
    yield make("add/bad/channels", Shape((1, 2, 1, 1), y_sizes=(2, 3, 2, 5)), add)
    yield make("add/bad/rank", Shape((1, 3, 1, 1), y_sizes=(2, 3, 2, 5, 2)), add)
    yield from variants("transform", Shape(), transform)
    for kind in REALS:
        yield make(f"set-and-scale/{kind}", Shape(kind=kind, gap=1, blend=(3, 0)), set_and_scale)
    for operator, kind in itertools.product(range(6), ("f32", "f64")):
        body = partial(combine, operator=operator, b_sizes=(1, 3, 1, 5))
        yield make(f"op-tensor/{operator}/{kind}", Shape((1, 3, 2, 5), kind, blend=(2, 0.5)), body)
    for operator, nan in itertools.product((2, 3), (0, 1)):
        body = partial(combine, operator=operator, b_sizes=(1, 1, 1, 1), nan=nan)
        yield make(f"op-tensor/{operator}/nan{nan}", Shape((1, 1, 1, 3), values=SPECIAL[:3]), body)


def softmax(case: OperatorCase, algorithm: int = 1, mode: int = 1, backward: bool = False) -> None:
    case.call("SoftmaxForward", case.handle, algorithm, mode, *case.arguments)
    if backward:
        tensors = *case.y, *case.like_y("dy"), *case.gradient()
        case.call("SoftmaxBackward", case.handle, algorithm, mode, case.alpha, *tensors)


def softmaxes() -> Iterator[Case]:
    yield from variants("softmax", Shape(), softmax)
    for algorithm, mode, kind in itertools.product(range(3), range(2), ("f32", "f64")):
        body = partial(softmax, algorithm=algorithm, mode=mode, backward=True)
        yield make(f"softmax/{algorithm}/{mode}/{kind}", Shape((2, 3, 1, 5), kind), body)
    extreme = (1000, 1001, 999, -INF, 0, 1, -INF, -INF, -INF, NAN, 0, 1, -1000, -1020, -1001)
    for algorithm in (1, 2):
        body = partial(softmax, algorithm=algorithm, mode=0)
        for name, shape in {
            "extreme": Shape((5, 1, 1, 3), values=extreme),
            "long": Shape((2, 1, 1, 1031)),
            "in-place": Shape(in_place=True),
            "5d": Shape((2, 3, 2, 1, 3)),
        }.items():
            case = make(f"softmax/{algorithm}/{name}", shape, body)
            case.compare = compare.relative(2e-5, floor=1e-12)
            yield case
    yield make("softmax/bad/algorithm", Shape(), partial(softmax, algorithm=3))
    yield make("softmax/bad/mode", Shape(), partial(softmax, mode=2))


def reduce(case: OperatorCase, operator: int = 0, indexed: int = 0, nan: int = 1) -> None:
    """The calls of ONNX Runtime, which casts integers to f32 and then always asks for indices."""
    settings = operator, int(case.shape.kind == "f64"), nan, indexed, 0
    start = case.handle, case.configured("ReduceTensor", *settings)
    size, index_size = case.scratch("size"), case.scratch("index_size")
    case.call("GetReductionWorkspaceSize", *start, case.x[0], case.y[0], size)
    case.call("GetReductionIndicesSize", *start, case.x[0], case.y[0], index_size)
    if indexed and operator in (2, 3, 4):
        indices = case.result("indices", "i32", math.prod(case.shape.y_sizes or ()), "device")
    else:
        indices = case.workspace("indices", index_size)
    room = indices, f"*{index_size}", case.workspace("workspace", size), f"*{size}"
    case.call("ReduceTensor", *start, *room, *case.arguments)


def bias_gradient(case: OperatorCase) -> None:
    case.call("ConvolutionBackwardBias", case.handle, *case.arguments)


def reductions() -> Iterator[Case]:
    shape = Shape((2, 3, 2, 5), y_sizes=(1, 3, 2, 1))
    yield from variants("reduce", shape, reduce)
    yield from variants("bias-gradient", replace(shape, y_sizes=(1, 3, 1, 1)), bias_gradient)
    with_nans = (1, NAN, 3, NAN, NAN, NAN, NAN, -2, NAN, 0, 0, 0, -INF, -INF, -INF, INF, INF, INF)
    for operator in range(9):
        body = partial(reduce, operator=operator, indexed=1)
        for kind in ("f32", "f64"):
            yield make(f"reduce/{operator}/{kind}", replace(shape, kind=kind, blend=(2, -1)), body)
        for nan, (row, name) in itertools.product(
            (0, 1) if operator in (2, 3, 4) else (1,),
            enumerate(("one-nan", "all-nan", "two-nans", "zeros", "lowest", "highest")),
        ):
            special = Shape((1, 3, 1), y_sizes=(1, 1, 1), values=with_nans[3 * row : 3 * row + 3])
            yield make(f"reduce/{operator}/nan{nan}/{name}", special, partial(body, nan=nan))
    for name, shape in {
        "rows": Shape((5, 300, 1), y_sizes=(5, 1, 1)),
        "columns": Shape((130, 37, 1), y_sizes=(1, 37, 1)),
        "middle": Shape((3, 41, 5), y_sizes=(3, 1, 5)),
        "all": Shape((3, 7, 811), y_sizes=(1, 1, 1)),
        "nhwc": Shape((3, 5, 4, 2), layout=NHWC, y_sizes=(3, 1, 1, 2)),
        "8d": Shape((2, 3, 2, 2, 3, 2, 2, 3), y_sizes=(2, 1, 2, 1, 3, 1, 2, 1)),
    }.items():
        yield make(f"reduce/{name}/mean", shape, partial(reduce, operator=5))
        yield make(f"reduce/{name}/argmax", shape, partial(reduce, operator=3, indexed=1))
    yield make("reduce/bad/rank", Shape(y_sizes=(1, 3, 1)), reduce)


def pool(
    case: OperatorCase,
    mode: int = 0,
    window: Sequence[Sequence[int]] = ((3, 2), (1, 0), (2, 1)),
    nan: int = 1,
    backward: bool = False,
) -> None:
    """`window` has the sizes, the padding and the strides."""
    lists = map(case.integers, window)
    pooling = case.configured("Pooling", mode, nan, len(window[0]), *lists, form="Nd")
    case.call("PoolingForward", case.handle, pooling, *case.arguments)
    if backward:
        tensors = *case.y, *case.like_y("dy"), *case.x, *case.gradient()
        case.call("PoolingBackward", case.handle, pooling, case.alpha, *tensors)


def poolings() -> Iterator[Case]:
    shape = Shape((2, 5, 5, 3), y_sizes=(2, 5, 3, 2))
    yield from variants("pooling", shape, pool)
    geometries = {
        "2d": (replace(shape, kind="f64"), ((3, 2), (1, 0), (2, 1))),
        "nhwc": (replace(shape, layout=NHWC), ((3, 2), (1, 0), (2, 1))),
        "1d": (Shape((2, 2, 9, 1), y_sizes=(2, 2, 4, 1)), ((5, 1), (1, 0), (2, 1))),
        "3d": (Shape((1, 2, 4, 3, 7), y_sizes=(1, 2, 2, 4, 3)), ((3, 2, 5), (0, 1, 2), (1, 1, 3))),
        # ONNX Runtime's `ceil_mode`, and its padding that is larger on one side.
        "larger-output": (Shape((1, 2, 6, 5), y_sizes=(1, 2, 4, 3)), ((3, 2), (1, 0), (2, 2))),
        "smaller-output": (Shape((1, 2, 6, 5), y_sizes=(1, 2, 5, 4)), ((3, 3), (1, 1), (1, 1))),
        "global": (Shape((2, 3, 7, 9), y_sizes=(2, 3, 1, 1)), ((7, 9), (0, 0), (1, 1))),
        "large": (
            Shape((1, 3, 9, 13), layout=NHWC, y_sizes=(1, 3, 2, 3)),
            ((6, 7), (0, 0), (2, 3)),
        ),
    }
    for (name, (sized, window)), mode in itertools.product(geometries.items(), (1, 2, 3)):
        body = partial(pool, mode=mode, window=window)
        yield make(f"pooling/{name}/{mode}", sized, body)
        yield make(f"pooling/{name}/{mode}/backward", sized, partial(body, backward=True))
    for mode in (0, 1, 2):
        body = partial(pool, mode=mode, window=((1, 2), (0, 2), (1, 2)))
        yield make(f"pooling/only-padding/{mode}", Shape((1, 2, 1, 4), y_sizes=(1, 2, 1, 4)), body)
        body = partial(pool, mode=mode, window=((1, 2), (0, 0), (1, 2)))
        yield make(f"pooling/past-the-end/{mode}", Shape((1, 2, 1, 4), y_sizes=(1, 2, 1, 3)), body)
    body = partial(pool, window=((1, 2), (0, 0), (1, 2)))
    for nan in (0, 1):
        for name, values in {"nan": (NAN, 1, 2, NAN), "lowest": (NAN, NAN, -INF, -INF)}.items():
            special = Shape((1, 1, 1, 4), y_sizes=(1, 1, 1, 2), values=values)
            yield make(f"pooling/nan{nan}/{name}", special, partial(body, nan=nan))
    yield make("pooling/bad/rank", shape, partial(pool, window=((1, 1, 1), (0, 0, 0), (1, 1, 1))))


def normalise(case: OperatorCase, window: int = 3) -> None:
    lrn = case.configured("LRN", window, 1.5, 0.75, 2)
    case.call("LRNCrossChannelForward", case.handle, lrn, 0, *case.arguments)


def lrns() -> Iterator[Case]:
    yield from variants("lrn", Shape((2, 5, 2, 3)), normalise)
    for window in (1, 4, 16):
        yield make(f"lrn/window{window}", Shape((1, 9, 1, 2)), partial(normalise, window=window))
    yield make("lrn/5d", Shape((2, 4, 2, 1, 3)), normalise)


def transformer(case: OperatorCase, sizes: Sequence[int]) -> str:
    settings = 0, DATA_TYPES[case.shape.kind], len(sizes), case.integers(sizes)
    return case.configured("SpatialTransformer", *settings, form="Nd")


def make_grid(case: OperatorCase) -> None:
    kind, (n, _, h, w) = case.shape.kind, case.shape.sizes
    start, count = (case.handle, transformer(case, case.shape.sizes)), n * h * w * 2
    grid, d_theta = (
        case.result("grid", kind, count, "device"),
        case.result("dt", kind, 6 * n, "device"),
    )
    case.call("SpatialTfGridGeneratorForward", *start, case.filled("theta", kind, 6 * n), grid)
    case.call("SpatialTfGridGeneratorBackward", *start, case.filled("dg", kind, count), d_theta)


def sample(case: OperatorCase, backward: bool = False) -> None:
    kind, sizes = case.shape.kind, case.shape.y_sizes or case.shape.sizes
    start, count = (case.handle, transformer(case, sizes)), sizes[0] * sizes[2] * sizes[3] * 2
    # Sixteenths keep the sums exact, and some of them lie outside the image.
    grid = case.data("grid", kind, [case.random.randint(-24, 24) / 16 for _ in range(count)])
    case.call("SpatialTfSamplerForward", *start, case.alpha, *case.x, grid, case.beta, *case.y)
    if backward:
        blended = case.shape.blend != (1, 0)
        alpha, beta = (case.factor(kind, value) for value in ((0.5, 2) if blended else (1, 0)))
        d_grid = case.output(case.filled("d_grid", kind, count), kind)
        tensors = *case.x, case.beta, *case.gradient()[1:], alpha, *case.like_y("dy"), grid
        case.call("SpatialTfSamplerBackward", *start, case.alpha, *tensors, beta, d_grid)


def transformers() -> Iterator[Case]:
    for kind in ("f32", "f64", "f16"):
        yield make(f"grid/{kind}", Shape((2, 1, 3, 5), kind), make_grid)
    # Steps that are powers of two keep the sums exact, whatever their order.
    yield make("grid/large", Shape((1, 1, 17, 33)), make_grid)
    yield make("grid/one-row", Shape((2, 1, 1, 3)), make_grid)
    yield make("grid/one-column", Shape((2, 1, 3, 1)), make_grid)
    shape = Shape((2, 3, 4, 5), y_sizes=(2, 3, 3, 2))
    yield from variants("sampler", shape, sample)
    for name, varied in {
        **{kind: replace(shape, kind=kind) for kind in ("f32", "f64", "f16")},
        "blend": replace(shape, blend=(1.5, -0.25)),
        "nhwc": replace(shape, layout=NHWC),
        "many-points": Shape((1, 5, 3, 5), y_sizes=(1, 5, 24, 23)),
        "one-pixel": Shape((1, 2, 1, 1), y_sizes=(1, 2, 2, 3)),
    }.items():
        yield make(f"sampler/backward/{name}", varied, partial(sample, backward=True))


def cases() -> list[Case]:
    families = activations, arithmetic, softmaxes, reductions, poolings, lrns, transformers
    return [case for family in (*families, batch_norm.cases) for case in family()]
