"""Reads the file that the overlay writes for `SHIMFORGE_STATS`."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VERSION = 1


@dataclass(frozen=True)
class Statistics:
    """Counts of calls: all by function, the GEMMs by route, and those that failed."""

    functions: dict[str, int]
    products: dict[str, int]
    refusals: dict[str, int]

    def __str__(self) -> str:
        routes = ", ".join(f"{calls:,} by {route}" for route, calls in self.products.items())
        return (
            f"{sum(self.functions.values()):,} calls to {len(self.functions)} functions,"
            f" {sum(self.refusals.values())} refused; products: {routes or 'none'}"
        )

    def complaint(self, route: str | None) -> str | None:
        """Why these calls do not show that the run tested `route`, or any route for None."""
        if not any(taken.startswith(route or "") for taken in self.products):
            return f"no product went through the overlay{f' by {route}' if route else ''}"
        if route == "rocblas" and "hipblaslt" in self.products:
            return "some products went through hipBLASLt, which this run is meant to be without"
        return None


def entries(path: Path) -> Iterator[dict[str, Any]]:
    for line in path.read_text().splitlines() if path.exists() else ():
        entry = json.loads(line)
        if entry["version"] > VERSION:
            sys.exit(f"error: the overlay's statistics have version {entry['version']}; update ci/")
        yield entry


def read(path: Path) -> Statistics:
    functions, products, refusals = Counter[str](), Counter[str](), Counter[str]()
    for entry in entries(path):
        function, calls = entry["function"], entry["calls"]
        functions[function] += calls
        if entry["status"] != "CUBLAS_STATUS_SUCCESS":
            refusals[f"{function}: {entry['status']}"] += calls
        elif function == "cublasLtMatmul" or "gemm" in function.lower():
            products[entry["route"]] += calls
    return Statistics(*(dict(counts.most_common()) for counts in (functions, products, refusals)))
