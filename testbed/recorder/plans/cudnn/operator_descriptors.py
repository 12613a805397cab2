"""The descriptors of the operators on tensors. These cases need no GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from case import Case, Keep
from shim import Shim

from .dnn_case import NHWC, REALS, DnnCase, strides

# For each descriptor: the types that its getter writes, and settings. The first of them is valid,
# and each of the others is tried after it.
FLAT: dict[str, tuple[Sequence[str], Sequence[Sequence[float]]]] = {
    "Activation": (
        ("i32", "i32", "f64"),
        ((3, 1, 6.5), (5, 0, -1), (6, 0, 2), (7, 0, 1), (-1, 0, 1), (1, 2, 1)),
    ),
    "LRN": (
        ("i32", "f64", "f64", "f64"),
        (
            *((3, 0.5, 0.25, 4), (16, -1, 0.01, 1e-5), (0, 1, 1, 1), (17, 1, 1, 1)),
            *((3, 1, 0.009, 1), (3, 1, 1, 9e-6)),
        ),
    ),
    "OpTensor": (("i32",) * 3, ((3, 2, 1), (6, 2, 1), (3, 99, 1), (3, 2, 2))),
    "ReduceTensor": (
        ("i32",) * 5,
        (
            *((4, 2, 0, 1, 3), (8, 1, 1, 0, 0), (9, 2, 0, 1, 3), (4, 3, 0, 1, 3), (4, 9, 0, 1, 3)),
            *((4, 2, 2, 1, 3), (4, 2, 0, 2, 3), (4, 2, 0, 1, 4)),
        ),
    ),
    "Pooling2d": (
        ("i32",) * 8,
        (
            *((2, 1, 5, 3, 4, 0, 6, 7), (3, 0, 2, 2, -1, 3, 1, 1), (4, 0, 2, 2, 0, 0, 1, 1)),
            *((0, 2, 2, 2, 0, 0, 1, 1), (0, 0, 0, 2, 0, 0, 1, 1), (0, 0, 2, 2, 0, 0, 1, 0)),
        ),
    ),
}


def start(name: str) -> DnnCase:
    return DnnCase(f"operator-descriptors/{name}", Keep.ALWAYS)


def results(case: DnnCase, kinds: Sequence[str], count: int = 1) -> list[str]:
    return [case.result(case.fresh("found"), kind, count) for kind in kinds]


def flat() -> Iterator[Case]:
    for kind, (types, settings) in FLAT.items():
        for index, setting in enumerate(settings):
            case = start(f"{kind}/{index}")
            descriptor = case.create(f"{kind.removesuffix('2d')}Descriptor")
            case.call(f"Set{kind}Descriptor", descriptor, *settings[0])
            case.call(f"Set{kind}Descriptor", descriptor, *setting)
            # NVIDIA's library stores a window's fields up to the one that it refuses.
            if kind != "Pooling2d" or min(*setting[2:4], *setting[6:]) > 0:
                case.call(f"Get{kind}Descriptor", descriptor, *results(case, types))
            yield case.finish()
    case = start("LRN/defaults")
    lrn = case.create("LRNDescriptor")
    case.call("GetLRNDescriptor", lrn, *results(case, FLAT["LRN"][0]))
    case.call("GetLRNDescriptor", lrn, None, None, None, None)
    yield case.finish()
    case = start("Activation/swish")
    activation = case.create("ActivationDescriptor")
    case.call("GetActivationDescriptorSwishBeta", activation, *results(case, ["f64"]))
    case.call("SetActivationDescriptorSwishBeta", activation, 2.5)
    case.call("SetActivationDescriptor", activation, 6, 0, 7)
    case.call("GetActivationDescriptorSwishBeta", activation, *results(case, ["f64"]))
    yield case.finish()


def pooling() -> Iterator[Case]:
    lists = (5, 3, 2, 1, 1, 1, 1), (1, 0, 2, 0, 0, 0, 0), (2, 3, 1, 1, 1, 1, 1)
    for rank in (0, 1, 2, 3, 6):
        case = start(f"PoolingNd/{rank}")
        pooling = case.create("PoolingDescriptor")
        case.call("SetPoolingNdDescriptor", pooling, 2, 1, rank, *map(case.integers, lists))
        if rank > 0:
            found = *results(case, ["i32"] * 3), *results(case, ["i32"] * 3, 4)
            case.call("GetPoolingNdDescriptor", pooling, min(rank, 3), *found)
        if rank in (2, 3):
            x = case.describe("f32", (2, 3, 12, 10, 4)[: rank + 2])
            for asked in (4, 5):
                sizes = results(case, ["i32"], 5)
                case.call("GetPoolingNdForwardOutputDim", pooling, x, asked, *sizes)
            if rank == 2:
                case.call("GetPooling2dForwardOutputDim", pooling, x, *results(case, ["i32"] * 4))
            small = case.describe("f32", (2, 3, 2, 10, 4)[: rank + 2])
            unspecified = case.scratch("sizes", 20)
            case.call("GetPoolingNdForwardOutputDim", pooling, small, rank + 2, unspecified)
        yield case.finish()


def derived() -> Iterator[Case]:
    for kind in REALS:
        for mode in range(4):
            case = start(f"derive/{kind}/{mode}")
            sizes = (2, 3, 4, 5, 6)[: 5 if kind == "f64" else 4]
            x = case.describe(kind, sizes, strides(sizes, NHWC))
            parameters = case.create("TensorDescriptor")
            case.call("DeriveBNTensorDescriptor", parameters, x, mode)
            found = *results(case, ["i32"] * 2), *results(case, ["i32"] * 2, 5)
            case.call("GetTensorNdDescriptor", parameters, 5, *found)
            yield case.finish()


def transformer() -> Iterator[Case]:
    for sampler, data_type, rank in ((0, 0, 4), (0, 2, 5), (1, 0, 4), (0, 9, 4), (0, 99, 4)):
        case = start(f"SpatialTransformer/{sampler}/{data_type}/{rank}")
        settings = sampler, data_type, rank, case.integers((2, 3, 4, 5, 6))
        descriptor = case.create("SpatialTransformerDescriptor")
        case.call("SetSpatialTransformerNdDescriptor", descriptor, *settings)
        yield case.finish()


def host_cases(shim: Shim) -> list[Case]:
    return [*flat(), *pooling(), *derived(), *transformer()]
