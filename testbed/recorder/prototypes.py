"""Reads the prototypes in a bindings file, and checks a call's arguments against them.

Types are reduced to the names that the replayer uses; see shims/probe/build/prototypes.rs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
# A string is a buffer's address, or with `*` its contents. `+N` adds an offset in bytes.
Argument = int | float | complex | str | None
StoredArgument = int | str | Json | None

SYNONYMS = {"c_char": "i8", "bool": "u8", "isize": "i64", "usize": "u64"}
ANY_64_BITS = range(-(2**63), 2**64)
INTEGERS = {
    # The sign of C's `char` depends on the platform.
    "i8": range(-(2**7), 2**8),
    "u8": range(2**8),
    "i16": range(-(2**15), 2**15),
    "u16": range(2**16),
    "i32": range(-(2**31), 2**31),
    "enum": range(-(2**31), 2**31),
    "u32": range(2**32),
} | dict.fromkeys(("i64", "u64", "pointer", "text"), ANY_64_BITS)
REALS, COMPLEX = ("f32", "f64"), ("c32", "c64")


class CallError(ValueError):
    """A planned call does not fit its function's prototype."""


@dataclass(frozen=True)
class Prototype:
    """`parameters` pairs each name with its type. A structure keeps its own name as its type."""

    parameters: list[tuple[str, str]]
    result: str

    def store(self, arguments: Sequence[Argument]) -> list[StoredArgument]:
        """The arguments as a case file has them."""
        if self.result not in (*INTEGERS, *REALS, *COMPLEX, "void"):
            raise CallError(f"it returns {self.result} by value, which a case cannot express")
        if len(arguments) != len(self.parameters):
            names = ", ".join(name for name, _ in self.parameters)
            count = len(self.parameters)
            raise CallError(f"it takes {count} arguments ({names}), not {len(arguments)}")
        pairs = zip(self.parameters, arguments, strict=True)
        return [store(name, kind, argument) for (name, kind), argument in pairs]


def store(name: str, kind: str, argument: Argument) -> StoredArgument:
    match argument:
        case int() | float() if kind in REALS:
            return {kind: float(argument)}
        case int() | float() | complex() if kind in COMPLEX:
            return {kind: [float(argument.real), float(argument.imag)]}
        case int() if argument in INTEGERS.get(kind, ()):
            return int(argument)
        case str() if argument.startswith("*") and kind in INTEGERS:
            return argument
        case str() | None if kind in ("pointer", "text"):
            return argument
    raise CallError(f"`{name}` has type {kind}, and cannot take {argument!r}")


def parse(bindings: str) -> dict[str, Prototype]:
    text = " ".join(re.sub(r"//.*", "", bindings).split())
    # A semicolon before a number belongs to an array type.
    aliases = dict(re.findall(r"pub type (\w+) = (.*?);(?! \d)", text))
    enums = set(re.findall(r"c_enum! \{ (\w+)", text))
    # CUDA's float2 and double2.
    pair = r"pub struct (\w+) \{ pub \w+: TYPE, pub \w+: TYPE,? \}"
    aliases |= dict.fromkeys(re.findall(pair.replace("TYPE", "f32"), text), "c32")
    aligned = r"align\(16\)\)\] #\[[^\]]*\] " + pair.replace("TYPE", "f64")
    aliases |= dict.fromkeys(re.findall(aligned, text), "c64")

    def reduce(kind: str) -> str:
        if kind in aliases:
            return reduce(aliases[kind])
        if kind.startswith(("*", "Option<")):
            return "text" if kind == "*const c_char" else "pointer"
        return "enum" if kind in enums else SYNONYMS.get(kind, kind)

    prototypes = {}
    for name, definition in aliases.items():
        # A callback is a pointer, whatever its own parameters are.
        plain = re.sub(r"Option<(?:->|[^<>])*>", "Option<>", definition)
        if found := re.fullmatch(r'unsafe extern "C" fn\((.*)\)(?: -> (.*))?', plain):
            pairs = (part.strip().partition(": ") for part in found[1].split(",") if part.strip())
            parameters = [(parameter, reduce(kind)) for parameter, _, kind in pairs]
            prototypes[name] = Prototype(parameters, reduce(found[2] or "void"))
    return prototypes
