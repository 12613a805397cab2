"""Cases derived from the routine table: results, then bad arguments and quick returns."""

from __future__ import annotations

import random
from collections.abc import Iterator, Set

from case import Keep, is_complex

from .blas_call import LETTERS, Call, Function
from .cublas_case import CublasCase
from .routines import ROUTINES, Routine, band

SIZES = ("m", "n", "k", "kl", "ku", "batch")
# Side effects that no client can rely on: `info` is written in spite of a null handle, and A is
# factored although there is nothing to solve.
ACCIDENTS = ("arguments/DgetrsBatched-null-handle/0", "arguments/ZgelsBatched-k-zero/0")


def functions(routine: Routine, exported: Set[str]) -> Iterator[Function]:
    for prefix, choices in routine.types.items():
        stem = routine.name.format(prefix)
        # Where a `_v2` name exists, the plain name belongs to the legacy API.
        has_v2 = stem + "_v2" in exported
        for suffix in ("_v2", "_v2_64", "") if has_v2 else ("", "_64"):
            if stem + suffix in exported:
                for types in choices:
                    yield Function(routine, stem + suffix, types, has_v2 and not suffix)


def sizes_for(function: Function, draw: random.Random, turn: int) -> dict[str, int]:
    """Sizes that all differ. `turn` walks through the enums, so that no value is left out."""
    m, n, k = draw.sample(range(4, 8), 3)
    if function.routine.family == "lapack":
        m, n = max(m, n), min(m, n)
    kl, ku = draw.sample((1, 2, 3), 2)
    incx, incy = draw.sample((1, 2, 3), 2)
    if function.routine.family != "level1" or "y" in function.parameters:
        incx, incy = incx * draw.choice((1, 1, -1)), incy * draw.choice((1, 1, -1))
    transposes = [0, 1, 2]
    if function.routine.family == "level3" and is_complex(function.kind("C")):
        if "her" in function.name:
            transposes = [0, 2]
        elif "syr" in function.name:
            transposes = [0, 1]
    return {
        "m": m,
        "n": n,
        "k": kl if function.routine.shapes is band else k,
        "kl": kl,
        "ku": ku,
        "incx": incx,
        "incy": incy,
        "batch": draw.choice((2, 3)),
        "trans": transposes[turn % len(transposes)],
        "transa": turn % 3,
        "transb": (turn + turn // 3 + 1) % 3,
        "uplo": (turn + turn // 6) % 2,
        "side": turn // 2 % 2,
        "diag": (turn // 4 + turn) % 2,
        "flag": (-1, 0, 1, -1, -2)[turn % 5],
    }


def results(exported: Set[str], covered: Set[str]) -> Iterator[CublasCase]:
    for routine in ROUTINES:
        turn = 0
        for function in functions(routine, exported):
            if function.name in covered:
                continue
            for number in range(3 if function.label == function.name else 2):
                family = "legacy" if function.legacy else routine.family
                case = CublasCase(f"{family}/{function.label}/{number}", Keep.IF_IT_WORKS)
                on = "device" if number == 1 and not function.legacy else "host"
                yield Call(function, case, sizes_for(function, case.random, turn), on).finish()
                turn += 1


def edges_of(function: Function) -> Iterator[CublasCase]:
    """One valid call, changed in one way at a time."""
    names = [parameter.partition(":")[0] for parameter in function.parameters]
    family = "legacy-edges" if function.legacy else "arguments"
    sizes = sizes_for(function, random.Random(function.name), 0) | {"incx": 2, "incy": 3}

    def start(label: str, keep: Keep = Keep.IF_HARMLESS) -> Call:
        # One seed for the whole function gives its cases the same data, which compresses well.
        return Call(
            function, CublasCase(f"{family}/{function.name}-{label}/0", keep, function.name), sizes
        )

    def changed(label: str, keep: Keep = Keep.IF_HARMLESS, **changes: int | None) -> CublasCase:
        call = start(label, keep)
        call.changes.update(changes)
        return call.finish()

    if not function.legacy:
        yield changed("null-handle", handle=None)
    leading = [name for name in names if name.startswith("ld")]
    for name in names:
        if name in SIZES:
            yield changed(f"{name}-negative", Keep.ALWAYS, **{name: -1})
            yield changed(f"{name}-zero", Keep.ALWAYS, **{name: 0})
        elif name in leading:
            rows = function.routine.shapes(sizes)[name[2:].upper()].rows
            yield changed(f"{name}-short", Keep.IF_HARMLESS, **{name: rows - 1})
        elif name.startswith("inc"):
            # Reading one element again and again is well defined, though level 2 forbids it.
            allowed = name[3:] not in function.writes and function.routine.family != "level2"
            keep = Keep.ALWAYS if allowed else Keep.IF_HARMLESS
            yield changed(f"{name}-zero", keep, **{name: 0})
            if function.routine.family == "level1" and "y" not in names:
                yield changed(f"{name}-negative", Keep.ALWAYS, **{name: -1})
        elif name in LETTERS or name.endswith("type"):
            yield changed(f"{name}-bad", Keep.IF_HARMLESS, **{name: 99})
    if function.legacy:
        return
    if leading:
        empty = dict.fromkeys([*leading, *(n for n in names if n in ("m", "n", "k"))], 0)
        yield changed("empty-with-zero-ld", Keep.ALWAYS, **empty)
    if "uplo" in names:
        yield changed("uplo-full", uplo=2)
    if "trans" in names and function.routine.family == "level3" and "k" in names:
        yield changed("trans-other", trans=1 if "her" in function.name else 2)
    for name in ("alpha", "beta"):
        if name in names:
            yield changed(f"{name}-null", Keep.IF_HARMLESS, **{name: None})
            call = start(f"{name}-zero", Keep.ALWAYS)
            call.scalars[name] = 0
            if name == "beta":
                call.nan_in = "B" if "geam" in function.name else function.writes[0]
            yield call.finish()
    if "pivots" in names:
        yield changed("no-pivots", Keep.ALWAYS, pivots=None)
    if "infos" in names and "gels" not in function.name and "getri" not in function.name:
        call = start("singular", Keep.ALWAYS)
        call.zero_column_in = "A"
        case = call.finish()
        # Only `infos` is specified once a pivot is zero.
        for name, buffer in case.buffers.items():
            if name != "infos" and buffer["on"] == "device":
                buffer["scratch"] = True
        yield case


def edges(exported: Set[str]) -> Iterator[CublasCase]:
    """The checks do not depend on the type, so each routine is tested in only one of its types."""
    for turn, routine in enumerate(ROUTINES):
        if routine.name == "Uint8gemmBias":
            continue
        forms = [f for f in functions(routine, exported) if f.types in ("f32", "f64", "c32", "c64")]
        modern = [form for form in forms if not form.legacy]
        cases = edges_of(modern[turn % len(modern)])
        yield from (case for case in cases if case.id not in ACCIDENTS)
        legacy = [form for form in forms if form.legacy]
        if legacy and turn % 3 == 0:
            yield from edges_of(legacy[turn % len(legacy)])
