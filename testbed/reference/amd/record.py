#!/usr/bin/env python3
"""Record how AMD's rocBLAS, rocSOLVER and hipBLASLt answer, over the HIP runtime in hip_stub.c.

docs/reference-device.md has the commands. The output has one call a line:

    function argument... = status [waits] [bytes of each `out` buffer afterwards]

An argument is an integer; `&x` or `*x`, the address or value of the handle variable x; `devN`,
device buffer N; `array`, a device array of pointers; or `host:`, `device:` or `out:` followed by
the contents of a new buffer in hexadecimal.
"""

from __future__ import annotations

import argparse
import ctypes as C
import itertools
import os
import random
import re
import struct
from collections.abc import Iterator
from pathlib import Path

CRATE = Path(__file__).resolve().parent.parent
FORMAT = "version 1"

FILES = {
    "rocblas": "librocblas.so.5",
    "rocsolver": "librocsolver.so.0",
    "hipblaslt": "libhipblaslt.so.1",
}

Call = list[str]

ENUMS = {
    "rocblas_operation": [111, 112, 113],
    "rocblas_fill": [121, 122],
    "rocblas_diagonal": [131, 132],
    "rocblas_side": [141, 142],
}
# How to pack a real scalar of each rocblas_datatype. Bfloat16 is the top half of an f32.
DATATYPES = {150: "e", 168: "bf", 151: "f", 152: "d", 154: "f", 155: "d", 160: "b", 162: "i"}
ELEMENTS = {"half": "e", "bfloat16": "bf", "f32": "f", "float_": "f", "f64": "d", "double_": "d"}
SCALARS = {"alpha", "beta", "param", "result", "results"}


class Library:
    def __init__(self, name: str) -> None:
        self.waits = C.c_int.in_dll(C.CDLL("libamdhip64.so.7"), "waits")
        self.library = C.CDLL(FILES[name])
        self.variables: dict[str, C.Array[C.c_int64]] = {}
        self.device = C.create_string_buffer(32 << 12)
        self.array = (C.c_int64 * 8)(*[C.addressof(self.device)] * 8)

    def run(self, call: Call) -> str:
        buffers = {
            index: C.create_string_buffer(bytes.fromhex(word.split(":")[1]), 256)
            for index, word in enumerate(call)
            if ":" in word
        }

        def value(index: int, word: str) -> int:
            if index in buffers:
                return C.addressof(buffers[index])
            if word[0] in "&*":
                variable = self.variables.setdefault(word[1:], (C.c_int64 * 8)())
                return C.addressof(variable) if word[0] == "&" else int(variable[0])
            if word.startswith("dev"):
                return C.addressof(self.device) + (int(word[3:]) << 12)
            return C.addressof(self.array) + 8 * (index % 6) if word == "array" else int(word)

        self.waits.value = 0
        arguments = [C.c_int64(value(index, word)) for index, word in enumerate(call) if index]
        status = self.library[call[0]](*arguments)
        outputs = [
            buffers[i].raw[: len(w) // 2 - 2].hex() for i, w in enumerate(call) if "out:" in w
        ]
        waited = ["waits"] if self.waits.value else []
        return " ".join([*call, "=", str(status), *waited, *outputs])

    def run_apart(self, calls: list[Call]) -> bool:
        """Prints the answers from a child process, unless the library crashes there."""
        if os.fork() == 0:
            print("\n".join(map(self.run, calls)), flush=True)
            os._exit(0)
        return os.wait()[1] == 0


def pack(code: str, value: int) -> str:
    return (struct.pack("<f", value)[2:] if code == "bf" else struct.pack(f"<{code}", value)).hex()


def prototypes(library: str) -> Iterator[tuple[str, list[list[str]]]]:
    """The routines that the reference device has, with their arguments after the handle."""
    tables = "".join(p.read_text() for p in (CRATE / "src" / library).rglob("*.rs"))
    names = set(itertools.chain(*re.findall(r"\b(?:[A-Z]|Any): (\w+) ?(\w*)", tables)))
    bindings = (CRATE / f"../../vendor/bindings/{library}.rs").read_text()
    for name, arguments in re.findall(r"type (\w+) = .* fn\(handle: \w+, (.*)\) ->", bindings):
        if name in names:
            yield name, [argument.split(": ") for argument in arguments.split(", ")]


def rocblas_call(rng: random.Random, name: str, arguments: list[list[str]], place: str) -> Call:
    """A call with up to three arguments made invalid."""
    spoilt = set(rng.sample(range(len(arguments)), rng.choice([0, 1, 1, 2, 2, 3])))
    inputs, outputs = rng.choice(list(DATATYPES)), rng.choice(list(DATATYPES))
    execution = rng.choice([inputs, 151, outputs])
    types = {
        argument: execution if argument.startswith(("compute", "execution")) else inputs
        for argument, kind in arguments
        if kind == "rocblas_datatype"
    }
    if rng.random() < 0.5:
        mixed = {"alpha_type", "c_type", "d_type", "cs_type", "result_type"} & types.keys()
        types.update(dict.fromkeys(mixed, rng.choice([execution, outputs])))
    call = [name, f"*{place}"]
    for index, (argument, kind) in enumerate(arguments):
        bad = index in spoilt
        is_scalar = argument in SCALARS or re.search("rotm?g", name) is not None
        if "*" in kind and bad:
            word = "0"
        elif "*" in kind and (is_scalar or ("rot" in name and argument in "cs")):
            datatype = types.get("alpha_type", types.get("cs_type", execution))
            code = next((c for part, c in ELEMENTS.items() if part in kind), DATATYPES[datatype])
            word = f"{place}:{pack(code, rng.choice([0, 1, -2, -2]))}"
        elif "*" in kind:
            is_array = kind.count("*") == 2 or "gemm_batched_ex" in name
            word = "array" if is_array else f"dev{rng.choice([0, index + 1, index + 1])}"
        elif kind in ENUMS:
            word = str(rng.choice([0, 123, 143] if bad else ENUMS[kind]))
        elif argument in types:
            word = str(rng.choice(list(DATATYPES)) if bad else types[argument])
        elif argument in ("algo", "solution_index", "flags"):
            word = "0"
        elif argument.startswith("ld"):
            word = str(rng.choice([-1, 0, 1, 2, 3] if bad else [8, 8, 9]))
        else:
            word = str(rng.choice([-1, 0, 0] if bad else [2] if "batch" in argument else [1, 2, 3]))
        call.append(word)
    return call


def record_routines(amd: Library, library: str, count: int) -> None:
    rng = random.Random(1)
    for mode, place in enumerate(["host", "device"]):
        print(amd.run(["rocblas_create_handle", f"&{place}"]))
        print(amd.run(["rocblas_set_pointer_mode", f"*{place}", str(mode)]), flush=True)
    for name, arguments in prototypes(library):
        repeats = count * (5 if "_ex" in name else 1) // (4 if name.endswith("_64") else 1)
        places = rng.choices(["host", "host", "device"], k=repeats)
        calls = [rocblas_call(rng, name, arguments, place) for place in places]
        if re.search("(syrk|herk)_64", name):
            # With k = 0 these skip a wait that their 32-bit forms, and the reference device, make.
            calls = [call for call in calls if call[5] != "0"]
        if not amd.run_apart(calls):
            for call in calls:
                amd.run_apart([call])


F32, F64, F16, I8, C32, I32, BF16, E4M3, E5M2 = 0, 1, 2, 3, 4, 10, 14, 28, 29
POINTER = "host:0010000000000000"


def integer(value: int) -> str:
    return f"host:{pack('q', value)}"


def matmul_case(
    types: tuple[int, int, int],
    settings: dict[int, str],
    shape: tuple[int, int, int] = (8, 6, 4),
    operands: str = "dev1 dev2 dev3 dev4",
    layout_settings: str = "",
) -> list[Call]:
    compute, scale = {F64: (7, F64), I8: (9, I32)}.get(types[0], (2, F32))
    (m, n, k), (a, b, c, d), one = shape, operands.split(), "host:0000803f0000f03f"
    lines = [
        f"MatmulDescCreate &op {compute} {scale}",
        f"MatmulDescSetAttribute *op 0 {integer(112)} 4",
    ]
    lines += [f"MatmulDescSetAttribute *op {which} {value} 8" for which, value in settings.items()]
    shapes = [(k, m), (k, n), (m, n), (m, n)]
    for name, kind, (rows, cols) in zip("abcd", [*types, types[2]], shapes, strict=True):
        lines.append(f"MatrixLayoutCreate &{name} {kind} {rows} {cols} 8")
    lines += [f"MatrixLayoutSetAttribute {setting} 8" for setting in layout_settings.splitlines()]
    lines += [
        "MatmulPreferenceCreate &p",
        "MatmulAlgoGetHeuristic *lt *op *a *b *c *d *p 1 &algo out:00000000",
        f"Matmul *lt *op {one} {a} *a {b} *b {one} {c} *c {d} *d &algo 0 0 0",
    ]
    return [f"hipblasLt{line}".split() for line in lines]


def matmul_cases() -> Iterator[list[Call]]:
    aux = {10: POINTER, 11: integer(8)}
    features = [{2: integer(e), 3: POINTER, **aux} for e in (1, 2, 4, 36, 130, 136, 164, 192, 256)]
    features += [{2: integer(4), 3: POINTER, 4: integer(bias)} for bias in (F32, F16, BF16)]
    features += [{5: POINTER, 6: POINTER}, {8: POINTER}, {14: POINTER}, {13: integer(4)}]
    features += [{5: POINTER, 6: POINTER, 31: integer(3), 32: integer(3)}]
    served = [(F32, F32), (F64, F64), (F16, F16), (F16, F32), (BF16, BF16), (BF16, F32), (I8, I32)]
    served += [(I8, I8), (E4M3, BF16), (E4M3, F32), (E5M2, E4M3)]
    # A new n each time: the heuristic caches its answers by a key that lacks the bias type.
    for n, ((source, result), settings) in enumerate(itertools.product(served, features), 7):
        yield matmul_case((source, source, result), settings, shape=(8, n, 4))
    for types in [(C32,) * 3, (F32, F32, F16), (F16, BF16, F32), (I8, I8, F32), (E4M3, E5M2, F16)]:
        yield matmul_case(types, {})
    half = (F16, F16, F16)
    for shape in [(0, 6, 4), (8, 0, 4), (8, 6, 0), (16, 6, 4)]:
        yield matmul_case(half, {}, shape=shape)
    for operands in ["0 dev2 dev3 dev4", "dev1 dev2 0 dev4", "dev1 dev2 dev3 0"]:
        yield matmul_case(half, {}, operands=operands)
    for change in [f"*a 0 {integer(2)}", f"*b 1 {integer(-8)}", f"*c 2 {integer(F32)}"]:
        yield matmul_case(half, {}, layout_settings=change)
    for settings in [{2: integer(4)}, {2: integer(160)}, {2: integer(160), 10: POINTER}]:
        yield matmul_case(half, settings)


def descriptor_cases() -> Iterator[list[Call]]:
    kinds = {
        "MatrixLayout": ("2 3 4 5", list(range(8))),
        "MatmulDesc": ("2 0", [*range(16), 22, 31, 32, 102, 103, 104]),
        "MatrixTransformDesc": ("0", list(range(5))),
    }
    for kind, (arguments, attributes) in kinds.items():
        for which, size in itertools.product(attributes, (2, 4, 8)):
            lines = [
                f"Create &x {arguments}",
                f"GetAttribute *x {which} out:{'ee' * 8} {size} host:00",
                f"SetAttribute *x {which} {integer(1)} {size}",
                "Destroy *x",
            ]
            yield [f"hipblasLt{kind}{line}".split() for line in lines]
    for compute, scale in itertools.product(range(12), (F32, F64, F16, C32, I32)):
        yield [f"hipblasLtMatmulDescCreate &x {compute} {scale}".split()]
    for element, scale in itertools.product((F32, F64, F16, BF16, I8, I32, C32), (F32, F64, F16)):
        lines = [
            f"MatrixTransformDescCreate &op {scale}",
            f"MatrixLayoutCreate &a {element} 8 4 8",
            "MatrixTransform *lt *op host:00 dev1 *a host:00 dev2 *a dev3 *a 0",
        ]
        yield [f"hipblasLt{line}".split() for line in lines]


def record_hipblaslt(amd: Library, has_kernels: bool) -> None:
    print(amd.run(["hipblasLtCreate", "&lt"]))
    cases = [*matmul_cases(), *descriptor_cases()] if has_kernels else [next(matmul_cases())]
    answer = ""
    for call in itertools.chain.from_iterable(cases):
        if call[0] == "hipblasLtMatmul" and answer.endswith(" 00000000"):
            call[call.index("&algo")] = "0"  # The heuristic found none.
        answer = amd.run(call)
        print(answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=list(FILES))
    parser.add_argument("--count", type=int, default=60, help="calls for each routine")
    options = parser.parse_args()
    print(FORMAT, flush=True)
    amd = Library(options.library)
    if options.library == "hipblaslt":
        record_hipblaslt(amd, not os.environ["GFX"].startswith("gfx10"))
    else:
        record_routines(amd, options.library, options.count)


if __name__ == "__main__":
    main()
