"""Inputs that a zero scalar leaves unread: null, a batch of null pointers, or full of NaN."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Set

from case import Keep

from .blas_call import Call, Function
from .blas_cases import functions, sizes_for
from .cublas_case import CublasCase
from .lt_matmul import Matmul
from .routines import ROUTINES

# BLAS allows these calls. In other types, the same routines accept them or crash.
ACCIDENTS = ("unread/Zsyrkx-alpha-null/host", "unread/Strmm_v2-alpha-null/host")


def of_function(function: Function, turn: int) -> Iterator[CublasCase]:
    sizes = sizes_for(function, random.Random(function.name), turn)
    names = [parameter.removesuffix("[]") for parameter in function.parameters]
    inputs = [n for n in names if n in function.routine.shapes(sizes) and n not in function.writes]
    unread = {"alpha": ["A"], "beta": ["B"]} if "geam" in function.name else {"alpha": inputs}
    ways = ["null", "nan"] + ["null-members"] * ("A[]" in function.parameters)
    for (scalar, operands), way, on in itertools.product(unread.items(), ways, ("host", "device")):
        case = CublasCase(
            f"unread/{function.label}-{scalar}-{way}/{on}", Keep.IF_UNREAD, function.name
        )
        call = Call(function, case, sizes, on)
        call.scalars[scalar] = 0
        if way == "nan":
            call.nan_in = operands[0]
        else:
            nulls = None if way == "null" else case.data("nulls", "i64", [0] * call.batch)
            call.changes.update(dict.fromkeys(operands, nulls))
        yield call.finish()
    if "geam" not in function.name and any(name.startswith("beta") for name in names):
        case = CublasCase(f"unread/{function.label}-beta-nan/device", Keep.IF_UNREAD, function.name)
        call = Call(function, case, sizes, "device", nan_in=function.writes[0])
        call.scalars["beta"] = 0
        yield call.finish()


def of_matmul() -> Iterator[CublasCase]:
    unread = {"alpha": "AB", "beta": "C"}
    for kind, scalar, way, mode in itertools.product(
        ("f32", "f16"), unread, ("null", "nan"), (0, 1)
    ):
        case = CublasCase(f"unread/LtMatmul-{kind}-{scalar}-{way}/{mode}", Keep.IF_UNREAD, kind)
        alpha, beta = (0, -0.5) if scalar == "alpha" else (1.5, 0)
        product = Matmul(
            case,
            f"{kind} " * 4,
            sizes=(8, 8, 8),
            padding=0,
            pointer_mode=mode,
            alpha=alpha,
            beta=beta,
        )
        for name in unread[scalar]:
            if way == "nan":
                case.data(name, kind, [math.nan] * 64)
            else:
                product.changes[name] = None
        yield product.run()


def cases(exported: Set[str]) -> Iterator[CublasCase]:
    """Each routine in its first and its last type."""
    for turn, routine in enumerate(ROUTINES):
        if "alpha" not in routine.parameters or "scal" in routine.name.lower():
            continue
        forms = [f for f in functions(routine, exported) if not f.legacy and "_64" not in f.name]
        forms = [form for form in forms if "i8" not in form.types]
        for index in sorted({0, len(forms) - 1}):
            made = of_function(forms[index], turn + index)
            yield from (case for case in made if case.id not in ACCIDENTS)
    yield from of_matmul()
