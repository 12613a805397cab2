"""Gives a Python what `shimforge run` would, from the start record that `install` wrote.

It runs when Python starts. `installed.rs` describes the record, and reads it in the same way.
"""

from __future__ import annotations

import os
import sys

LIBRARIES = "bin" if os.name == "nt" else "lib"


def variable(name: str) -> str | None:
    return os.environ.get(name, "").strip().strip('"') or None


def is_sdk(root: str) -> bool:
    return os.path.isdir(os.path.join(root, LIBRARIES))


def choose_sdk(recorded: dict[str, str] | None) -> str | None:
    own = variable("HIP_PATH")
    if recorded is None or not is_sdk(recorded["root"]):
        return own
    return own if own and own != recorded["overrides"] and is_sdk(own) else recorded["root"]


def apply(path: str) -> None:
    import ctypes
    import json

    with open(path, encoding="utf-8") as file:
        record = json.load(file)
    # `run` has made its own choices. The folders may have libraries that it does not provide.
    is_under_run = variable("SHIMFORGE_RUN") is not None
    if is_under_run:
        record.update(sdk=None, settings=[], libraries=[])
    for setting in record["settings"]:
        if all(variable(name) in (None, was) for name, was in setting["unless_changed"].items()):
            for name, value in setting["set"].items():
                os.environ.pop(name, None)
                os.environ.update({name: value} if value else {})
    sdk = choose_sdk(record["sdk"])
    os.environ.update({"HIP_PATH": sdk} if sdk else {})

    def resolve(relative: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(path), relative))

    if sys.platform == "win32":
        folders = [*map(resolve, record["folders"])]
        ours = folders + ([os.path.join(sdk, LIBRARIES)] if sdk else [])
        old = os.environ.get("PATH", "").split(";")
        os.environ["PATH"] = ";".join(dict.fromkeys(old + ours if is_under_run else ours + old))
        for folder in filter(os.path.isdir, folders):
            os.add_dll_directory(folder)
    for library in map(resolve, record["libraries"]):
        # pip may have removed it, with the package that used it.
        if os.path.exists(library) and library.lower().endswith(".dll") == (os.name == "nt"):
            ctypes.CDLL(library)


def is_package_manager() -> bool:
    """Windows would not let pip replace a DLL that pip itself has loaded."""
    options = getattr(sys, "orig_argv", [])[: -len(sys.argv) + 1 or None]
    name = options[-1] if sys.argv[0] == "-m" and options else sys.argv[0]
    # The module may be joined to its option, as in `-Impip`.
    name = name.partition("m")[2] if name.startswith("-") else name
    stem = os.path.basename(name).lower().split(".")[0].rstrip("0123456789")
    return stem in ("pip", "__pip-runner__", "conda", "conda-script")


def start(record: str) -> None:
    """`record` is the record's path from site-packages, which is the last that `site` has added."""
    paths = (os.path.join(folder, record) for folder in reversed(sys.path))
    path = next(filter(os.path.isfile, paths), None)
    try:
        if path is not None and not is_package_manager():
            apply(os.path.abspath(path))
    except (OSError, ValueError, KeyError, ImportError) as error:
        print(f"shimforge: {error}; run `shimforge install` again", file=sys.stderr)
