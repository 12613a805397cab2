"""Versions, and the descriptors of tensors, filters and convolutions. None of it needs a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from case import Case, Keep
from prototypes import Argument
from shim import Shim

from .dnn_case import NCHW, NHWC, DnnCase

# A function's kind of descriptor, and its other arguments when all is well. A list is an array.
Given = int | list[int] | None
SETTERS: dict[str, tuple[str, list[Given]]] = {
    "SetTensor4dDescriptor": ("Tensor", [NHWC, 2, 2, 3, 4, 5]),
    "SetTensor4dDescriptorEx": ("Tensor", [1, 2, 3, 4, 5, 100, 30, 6, 1]),
    "SetTensorNdDescriptor": ("Tensor", [9, 4, [2, 3, 4, 5, *[1] * 5], [70, 1, 16, 3, *[1] * 5]]),
    "SetTensorNdDescriptorEx": ("Tensor", [NHWC, 0, 5, [2, 3, 4, 5, 6, *[1] * 4]]),
    "SetFilter4dDescriptor": ("Filter", [2, NHWC, 6, 3, 4, 5]),
    "SetFilterNdDescriptor": ("Filter", [0, NCHW, 5, [6, 3, 2, 4, 5, *[1] * 4]]),
    "SetConvolution2dDescriptor": ("Convolution", [1, 2, 3, 4, 5, 6, 1, 1]),
    "SetConvolutionNdDescriptor": (
        "Convolution",
        [3, [0, 1, 2] * 3, [3, 2, 1] * 3, [1, 4, 2] * 3, 0, 2],
    ),
    "SetConvolutionGroupCount": ("Convolution", [3]),
    "SetConvolutionMathType": ("Convolution", [3]),
}


def passed(case: DnnCase, arguments: Sequence[Given]) -> list[Argument]:
    return [case.integers(it) if isinstance(it, list) else it for it in arguments]


def read_back(case: DnnCase, kind: str, described: str, function: str) -> None:
    def outputs(*counts: int) -> list[str]:
        return [case.result(case.fresh("out"), "i32", count) for count in counts]

    if kind == "Convolution" and "Descriptor" not in function:
        case.call("GetConvolutionGroupCount", described, *outputs(1))
        case.call("GetConvolutionMathType", described, *outputs(1))
    elif kind == "Convolution":
        case.call("GetConvolutionNdDescriptor", described, 3, *outputs(1, 3, 3, 3, 1, 1))
        if "2d" in function:
            case.call("GetConvolution2dDescriptor", described, *outputs(*[1] * 8))
    else:
        lists = (1, 1, 8, 8) if kind == "Tensor" else (1, 1, 1, 8)
        case.call(f"Get{kind}NdDescriptor", described, 8, *outputs(*lists))
        case.call(f"Get{kind}SizeInBytes", described, case.result("bytes", "i64"))
        if "4d" in function:
            singles = [1] * (9 if kind == "Tensor" else 6)
            case.call(f"Get{kind}4dDescriptor", described, *outputs(*singles))


def setters() -> Iterator[Case]:
    for function, (kind, good) in SETTERS.items():
        case = DnnCase(f"descriptors/{function}/good", Keep.ALWAYS)
        described = case.create(f"{kind}Descriptor")
        case.call(function, described, *passed(case, good))
        read_back(case, kind, described, function)
        yield case.finish()

        case = DnnCase(f"descriptors/{function}/null", Keep.ALWAYS)
        case.call(function, None, *passed(case, good))
        yield case
        for place, value in enumerate(good):
            is_list = isinstance(value, list)
            faults: dict[str, Given] = {"negative": -1, "zero": 0, "nine": 9, "large": 99}
            faults = {"null": None, "negative": [-1] * 9, "zero": [0] * 9} if is_list else faults
            for fault, bad in faults.items():
                case = DnnCase(f"descriptors/{function}/{place}/{fault}", Keep.IF_HARMLESS)
                arguments = [*good[:place], bad, *good[place + 1 :]]
                case.call(function, case.create(f"{kind}Descriptor"), *passed(case, arguments))
                yield case.finish()
    for kind in ("Tensor", "Filter", "Convolution"):
        for verb in ("Create", "Destroy"):
            case = DnnCase(f"descriptors/{verb}{kind}/null", Keep.ALWAYS)
            case.call(f"{verb}{kind}Descriptor", None)
            yield case
    for rank in range(1, 9):
        case = DnnCase(f"descriptors/rank/{rank}", Keep.ALWAYS)
        read_back(case, "Tensor", case.describe("f32", [2] * rank), "")
        yield case.finish()


def output_sizes() -> Iterator[Case]:
    images = {"fits": [2, 6, 9, 11], "channels": [2, 5, 9, 11], "small": [2, 6, 1, 11]}
    for name, image in (images | {"rank": [2, 6, 9, 11, 2]}).items():
        case = DnnCase(f"descriptors/output/{name}", Keep.ALWAYS)
        described = case.create("ConvolutionDescriptor")
        case.call("SetConvolution2dDescriptor", described, 0, 2, 2, 3, 2, 1, 1, 0)
        case.call("SetConvolutionGroupCount", described, 2)
        given = described, case.describe("f32", image), case.create("FilterDescriptor")
        case.call("SetFilter4dDescriptor", given[2], 0, NCHW, 8, 3, 3, 4)
        # What a call that fails leaves in its outputs is not compared.
        sizes, *each = (
            case.result(it, "i32", count) if name == "fits" else case.scratch(it, 16)
            for it, count in (("sizes", 4), ("n", 1), ("c", 1), ("h", 1), ("w", 1))
        )
        case.call("GetConvolutionNdForwardOutputDim", *given, 4, sizes)
        case.call("GetConvolution2dForwardOutputDim", *given, *each)
        yield case.finish()


def versions(shim: Shim) -> Iterator[Case]:
    """The version itself is left out, since it differs from one release to the next."""
    case = DnnCase("descriptors/version", Keep.ALWAYS)
    for function in ("GetVersion", "GetCudartVersion", "GetMaxDeviceVersion"):
        case.call(function)
    for number in (0, 1, 2, 3):
        case.call("GetProperty", number, case.scratch("part"))
    if shim.version > 8:
        case.call("GetLastErrorString", case.scratch("message", 64), 64)
    yield case
    case = DnnCase("descriptors/status-names", Keep.ALWAYS)
    finer = (1001, *range(2000, 2011), *range(3000, 3013), *range(4000, 4007), 5000, 5003)
    for status in (*range(15), *finer):
        case.call("GetErrorString", status)
    yield case


def host_cases(shim: Shim) -> list[Case]:
    return [*setters(), *output_sizes(), *versions(shim)]
