"""Reads and writes case files, plain or compressed."""

from __future__ import annotations

import gzip
import json
from collections.abc import Iterable
from pathlib import Path

from prototypes import Json


def read(path: Path) -> list[Json]:
    raw = path.read_bytes()
    lines = (gzip.decompress(raw) if path.suffix == ".gz" else raw).splitlines()
    return [json.loads(line) for line in lines if line.strip()]


def write(path: Path, cases: Iterable[Json]) -> None:
    raw = "".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(raw, mtime=0) if path.suffix == ".gz" else raw)


def functions_in(path: Path) -> set[str]:
    return {call["fn"] for case in read(path) for call in case["calls"]}
