"""Turns one row of the routine table into the buffers and arguments of a call."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from case import KINDS, is_complex
from prototypes import Argument

from .cublas_case import CublasCase, by_value
from .routines import Routine, Shape

SCALARS = {"alpha": 1.5 - 0.5j, "beta": -0.75 + 0.25j, "c": 0.625 + 0j, "s": -0.375 + 0.875j}
# The legacy API's letter for each value of an enum.
LETTERS = {"uplo": "LU", "diag": "NU", "side": "LR"} | dict.fromkeys(
    ("trans", "transa", "transb"), "NTC"
)
# Each matrix gets its own padding, so that swapping two leading dimensions shows.
PADDING = {"A": 1, "B": 2, "C": 3}


@dataclass(frozen=True)
class Function:
    """One exported form of a routine, with one choice of element types."""

    routine: Routine
    name: str
    types: str
    legacy: bool

    @property
    def parameters(self) -> list[str]:
        parameters = self.routine.parameters.split()
        return parameters[:-2] if self.works_in_place else parameters

    @property
    def works_in_place(self) -> bool:
        """The legacy trmm overwrites B and has no C."""
        return self.legacy and self.routine.name == "{}trmm"

    @property
    def writes(self) -> list[str]:
        return ["B"] if self.works_in_place else self.routine.writes.split()

    @property
    def label(self) -> str:
        """The name, and the types too where they are arguments."""
        if any(parameter.endswith("type") for parameter in self.parameters):
            return "-".join([self.name, *self.types.split()])
        return self.name

    def kind(self, parameter: str) -> str:
        default, *exceptions = self.types.split()
        name, _, part = parameter.partition(":")
        kind = dict(exception.split("=") for exception in exceptions).get(name, default)
        return KINDS[kind].real if part else kind


@dataclass
class Call:
    """A call under construction. `changes` replaces arguments after the buffers are laid out."""

    function: Function
    case: CublasCase
    sizes: dict[str, int]
    scalars_on: str = "host"
    scalars: dict[str, complex] = field(default_factory=lambda: dict(SCALARS))
    changes: dict[str, Argument] = field(default_factory=dict)
    nan_in: str = ""
    zero_column_in: str = ""

    def __post_init__(self) -> None:
        self.shapes = self.function.routine.shapes(self.sizes)
        self.batch = self.sizes["batch"] if "batch" in self.function.parameters else 1

    def finish(self) -> CublasCase:
        case, function = self.case, self.function
        if not function.legacy:
            handle = case.create_handle(self.scalars_on)
            arguments = map(self.argument, function.parameters)
            case.call(function.name, self.changes.get("handle", handle), *arguments)
            return case.destroy_handle()
        parameters = function.parameters
        # The legacy API returns what the newer one stores through its last parameter.
        if parameters[-1].startswith(("result", "index")):
            last = parameters.pop()
            case.tolerance = KINDS["i32" if last == "index" else function.kind(last)].tolerance
        case.call("Init")
        case.call(function.name, *map(self.argument, parameters))
        case.call("GetError")
        case.call("Shutdown")
        return case

    def argument(self, parameter: str) -> Argument:
        value = self.valid_argument(parameter)
        name = parameter.partition(":")[0]
        value = self.changes.get(name, value)
        if self.function.legacy and name in LETTERS and isinstance(value, int):
            letter = LETTERS[name][value] if value < len(LETTERS[name]) else "?"
            return ord(self.case.random.choice((letter, letter.lower())))
        return value

    def valid_argument(self, parameter: str) -> Argument:
        case, function = self.case, self.function
        name = parameter.partition(":")[0].removesuffix("[]")
        if name.startswith("="):
            return int(name[1:])
        if name in self.sizes:
            return self.sizes[name]
        if name in self.shapes:
            return self.operand(name, as_array=parameter.endswith("[]"))
        if name in self.scalars:
            # RotEx has one type argument for both c and s.
            kind = function.kind("s" if parameter == "c" else parameter)
            if function.legacy:
                return by_value(kind, self.scalars[name])
            return case.data(name, kind, [self.scalars[name]], self.scalars_on)
        if name.endswith("type"):
            return KINDS[function.kind(name.removesuffix("type"))].code
        if name.startswith("ld"):
            return self.step(name[2:].upper())
        if name.startswith("stride"):
            return self.stride(name.removeprefix("stride"))
        return self.bookkeeping(name, function.kind(parameter))

    def bookkeeping(self, name: str, kind: str) -> str:
        """The parameters that only a few routines have."""
        case, n = self.case, self.sizes["n"]
        match name:
            case "result":
                return case.result(name, kind, on=self.scalars_on)
            case "index":
                wide = self.function.name.endswith("_64")
                return case.result(name, "i64" if wide else "i32", on=self.scalars_on)
            case "param":
                values = [self.sizes["flag"], 0.5, -0.25, 0.75, 1.5]
                return case.data(name, kind, values, self.scalars_on)
            case "pivots":
                rows = [case.random.randint(j + 1, n) for _ in range(self.batch) for j in range(n)]
                return case.data(name, "i32", rows)
            case "info":
                return case.result(name, "i32")
            case "infos":
                return case.result(name, "i32", self.batch, "device")
        raise ValueError(f"{self.function.name} has the unknown parameter {name}")

    def step(self, name: str) -> int:
        """The distance between a matrix's columns, or between a vector's elements."""
        shape = self.shapes[name]
        if shape.cols is None:
            return abs(self.sizes.get("inc" + name, 1))
        if self.function.kind(name) in ("ci8", "u8"):
            return (shape.rows // 4 + PADDING[name]) * 4
        return shape.rows + PADDING[name]

    def stride(self, name: str) -> int:
        shape = self.shapes[name]
        count = shape.rows if shape.cols is None else shape.cols
        return count * self.step(name) + list(self.shapes).index(name) + 1

    def operand(self, name: str, as_array: bool) -> str:
        kind = self.function.kind(name)
        members = [self.member(name, self.shapes[name], kind) for _ in range(self.batch)]
        if as_array:
            buffers = {f"{name}{i}": values for i, values in enumerate(members)}
        else:
            buffers = {name: [value for values in members for value in values]}
        for buffer, values in buffers.items():
            self.case.data(buffer, kind, values)
            if name in self.function.writes:
                self.case.output(buffer, kind)
        return self.case.pointers(name, list(buffers)) if as_array else name

    def member(self, name: str, shape: Shape, kind: str) -> list[complex]:
        count, step = self.stride(name), self.step(name)
        if name == self.nan_in:
            return [complex(math.nan, math.nan if is_complex(kind) else 0)] * count
        values = self.case.values(kind, count)
        if shape.diagonal:
            # A heavy diagonal keeps every solve well conditioned.
            for j in range(self.sizes["n"] if shape.cols is None else shape.cols):
                values[shape.diagonal(j, step)] += 6
        if "index" in self.function.parameters:
            # Distinct magnitudes, so that the answer is seldom the first element.
            ranks = self.case.random.sample(range(1, count + 1), count)
            values = [value / 8 + rank for value, rank in zip(values, ranks, strict=True)]
        if name == self.zero_column_in:
            values[step : 2 * step] = [0] * step
        return values
