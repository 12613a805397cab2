"""Batch normalisation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import compare
from case import Case, Keep

from .dnn_case import NCHW, NHWC, REALS, DnnCase, strides

PER_ACTIVATION, SPATIAL, PERSISTENT = range(3)
PLAIN, RELU, ADD_RELU = range(3)


@dataclass(frozen=True)
class Norm:
    """`other_layout` is that of y, dy and dx, if it is not x's. `ex` takes PyTorch's calls."""

    sizes: Sequence[int] = (3, 5, 2, 7)
    kind: str = "f32"
    layout: int = NCHW
    other_layout: int | None = None
    scale_layout: int = NCHW
    gap: int = 0
    mode: int = SPATIAL
    blend: tuple[float, float] = (1, 0)
    epsilon: float = 1e-3
    momentum: float = 0.25
    ex: bool = False
    fused: int = PLAIN
    in_place: bool = False
    null: Sequence[str] = ()
    scale_kind: str | None = None
    scale_sizes: Sequence[int] | None = None
    other_sizes: Sequence[int] | None = None
    other_kind: str | None = None


class NormCase(DnnCase):
    """Makes the arguments that the three passes share."""

    def prepare(self, norm: Norm) -> None:
        self.norm, self.handle = norm, self.create()
        self.wide = norm.scale_kind or ("f64" if norm.kind == "f64" else "f32")
        kept = norm.sizes[2:] if norm.mode == PER_ACTIVATION else [1] * (len(norm.sizes) - 2)
        sizes = norm.scale_sizes or (1, norm.sizes[1], *kept)
        self.channels = max(math.prod(sizes), norm.sizes[1] * math.prod(kept))
        self.parameters = self.describe(self.wide, sizes, strides(sizes, norm.scale_layout))
        self.x = self.tensor("x", norm.kind, norm.sizes, norm.layout, norm.gap)
        self.factors = self.blend(*norm.blend)
        self.activation = None
        if norm.fused:
            self.activation = self.create("ActivationDescriptor")
            self.call("SetActivationDescriptor", self.activation, 1, 1, 0)

    def blend(self, alpha: float, beta: float) -> tuple[str, str]:
        return self.factor(self.norm.kind, alpha), self.factor(self.norm.kind, beta)

    def like_x(self, name: str, written: bool = False) -> tuple[str, str]:
        norm = self.norm
        layout = norm.layout if norm.other_layout is None else norm.other_layout
        kind, sizes = norm.other_kind or norm.kind, norm.other_sizes or norm.sizes
        in_place = written and norm.in_place
        tensor = self.x if in_place else self.tensor(name, kind, sizes, layout, norm.gap)
        if written:
            self.output(tensor[1], kind)
        return tensor

    def array(self, name: str, written: bool = False) -> str | None:
        if name in self.norm.null:
            return None
        values = self.values(self.wide, self.channels)
        self.data(name, self.wide, [abs(it) for it in values] if "variance" in name else values)
        if written:
            # They are f32 even beside f16 tensors, whose tolerance would hide a fault.
            self.compare_by(name, compare.normwise(1e-12 if self.wide == "f64" else 2e-5))
        return name

    def room(self, query: str, *arguments: str | int | None) -> tuple[str, str]:
        size = self.scratch(self.fresh("size"))
        norm = self.norm
        self.call(
            f"GetBatchNormalization{query}", self.handle, norm.mode, norm.fused, *arguments, size
        )
        return self.workspace(self.fresh("room"), size), f"*{size}"

    def infer(self) -> None:
        arrays = map(self.array, ("scale", "bias", "mean", "variance"))
        tensors = *self.x, *self.like_x("y", True), self.parameters
        start = self.handle, self.norm.mode, *self.factors
        self.call(
            "BatchNormalizationForwardInference", *start, *tensors, *arrays, self.norm.epsilon
        )

    def train(self) -> None:
        norm, x = self.norm, self.x
        self.y = self.like_x("y", True)
        self.weights = self.array("scale"), self.array("bias")
        running = self.array("mean", True), self.array("variance", True)
        self.saved = self.array("saved_mean", True), self.array("saved_variance", True)
        rest = self.parameters, *self.weights, norm.momentum, *running, norm.epsilon, *self.saved
        if not norm.ex:
            start = self.handle, norm.mode, *self.factors
            self.call("BatchNormalizationForwardTraining", *start, *x, *self.y, *rest)
            return
        z = self.like_x("z") if norm.fused == ADD_RELU else (None, None)
        described = x[0], x[0], self.y[0], self.parameters, self.activation
        workspace = self.room("ForwardTrainingExWorkspaceSize", *described)
        self.reserve = self.room("TrainingExReserveSpaceSize", self.activation, x[0])
        self.call(
            "BatchNormalizationForwardTrainingEx",
            *(self.handle, norm.mode, norm.fused, *self.factors, *x, *z, *self.y, *rest),
            *(self.activation, *workspace, *self.reserve),
        )

    def differentiate(self) -> None:
        self.train()
        norm, x = self.norm, self.x
        dy, dx = self.like_x("dy"), self.like_x("dx", True)
        blend = (1, 0) if norm.blend == (1, 0) else (-0.5, 3)
        factors = *self.factors, *self.blend(*blend)
        rest = self.array("d_scale", True), self.array("d_bias", True), norm.epsilon, *self.saved
        if not norm.ex:
            tensors = *x, *dy, *dx, self.parameters, self.weights[0]
            self.call(
                "BatchNormalizationBackward", self.handle, norm.mode, *factors, *tensors, *rest
            )
            return
        y = self.y if norm.fused else (None, None)
        dz = self.like_x("dz", True) if norm.fused == ADD_RELU else (None, None)
        described = x[0], x[0], dy[0], dz[0], dx[0], self.parameters, self.activation
        workspace = self.room("BackwardExWorkspaceSize", *described)
        self.call(
            "BatchNormalizationBackwardEx",
            *(self.handle, norm.mode, norm.fused, *factors),
            *(*x, *y, *dy, *dz, *dx, self.parameters),
            *(self.weights[0], self.weights[1] if norm.fused else None, *rest),
            *(self.activation, *workspace, *self.reserve),
        )


def valid() -> Iterator[tuple[str, Norm]]:
    for kind in REALS:
        for name, layout in (("nchw", NCHW), ("nhwc", NHWC)):
            norm = Norm(kind=kind, layout=layout)
            yield f"{kind}/{name}/blend", replace(norm, blend=(1.5, -0.5))
            yield (
                f"{kind}/{name}/pytorch",
                replace(norm, sizes=(2, 8, 3, 4), ex=True, mode=PERSISTENT),
            )
    for name, layout in (("nchw", NCHW), ("nhwc", NHWC)):
        # Enough for each thread to load several rows at once.
        kind = "f16" if layout == NCHW else "bf16"
        yield f"{kind}/{name}/large", Norm((3, 8, 14, 14), kind, layout, ex=True)
        norm = Norm(layout=layout)
        yield f"{name}/5d", replace(norm, sizes=(2, 3, 2, 3, 5), ex=True)
        yield f"{name}/gaps", replace(norm, gap=1, blend=(2, 0.5))
        yield f"{name}/to-other-layout", replace(norm, other_layout=1 - layout)
        yield f"{name}/one-channel", replace(norm, sizes=(3, 1, 5, 3))
        yield f"{name}/many-channels", replace(norm, sizes=(2, 70, 1, 3))
        yield f"{name}/per-activation", replace(norm, sizes=(5, 3, 2, 3), mode=PER_ACTIVATION)
    yield "matrix", Norm((37, 6, 1, 1), mode=PER_ACTIVATION, ex=True)
    yield "sequence", Norm((3, 4, 35, 1), ex=True)
    yield (
        "instance",
        Norm((1, 6, 45, 1), momentum=1, epsilon=0, null=("saved_mean", "saved_variance")),
    )
    yield "no-running", Norm(null=("mean", "variance"), ex=True)
    yield "no-running-mean", Norm(null=("mean",))
    yield "no-running-variance", Norm(null=("variance",))
    # NVIDIA's library would make the running variance NaN.
    yield "one-element", Norm((1, 3, 1, 1), null=("mean", "variance"))
    for name, fused in (("relu", RELU), ("add-relu", ADD_RELU)):
        yield name, Norm((3, 8, 3, 2), "f16", NHWC, mode=PERSISTENT, ex=True, fused=fused)


INVALID = {
    "mode": Norm(mode=3),
    "epsilon": Norm(epsilon=-1e-3),
    "null-scale": Norm(null=("scale",)),
    "null-bias": Norm(null=("bias",)),
    "nhwc-scale": Norm(mode=PER_ACTIVATION, scale_layout=NHWC),
    "f16-scale": Norm(kind="f16", scale_kind="f16"),
    "f64-scale": Norm(scale_kind="f64"),
    "scale-channels": Norm(scale_sizes=(1, 6, 1, 1)),
    "scale-width": Norm(scale_sizes=(1, 5, 1, 7)),
    "scale-rank": Norm(scale_sizes=(1, 5, 1, 1, 1)),
    "y-sizes": Norm(other_sizes=(3, 5, 2, 8)),
    "y-type": Norm(other_kind="f16"),
}


def cases() -> Iterator[Case]:
    def make(name: str, keep: Keep, norm: Norm, passes: str) -> Case:
        case = NormCase(f"batch-norm/{passes}/{name}", keep)
        case.prepare(norm)
        getattr(case, passes)()
        return case.finish()

    for name, norm in valid():
        yield make(name, Keep.IF_IT_WORKS, norm, "differentiate")
        if not norm.null and not norm.fused:
            yield make(name, Keep.IF_IT_WORKS, replace(norm, epsilon=0.125), "infer")
    for passes in ("infer", "train"):
        yield make("in-place", Keep.IF_IT_WORKS, Norm(in_place=True), passes)
        for name, norm in INVALID.items():
            yield make(f"bad/{name}", Keep.IF_HARMLESS, norm, passes)
    yield make("bad/null-mean", Keep.IF_HARMLESS, Norm(null=("mean",)), "infer")
    yield make("bad/null-saved-mean", Keep.IF_HARMLESS, Norm(null=("saved_mean",)), "train")
    yield make("bad/operations", Keep.IF_HARMLESS, Norm(ex=True, fused=3), "train")
