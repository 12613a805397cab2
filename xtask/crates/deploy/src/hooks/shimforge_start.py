"""Loads the hook into a Python that ignores PYTHONPATH, then runs the program as Python would.

Its arguments are those after Python's options: `-c CODE`, `-m MODULE` or a script, then the rest.
"""

from __future__ import annotations

import builtins
import importlib
import os
import runpy
import sys
import types

START = __file__


def follow_into_workers(util: types.ModuleType) -> None:
    """multiprocessing starts each process with these options, and then `-c`."""
    options = util._args_from_interpreter_flags
    vars(util)["_args_from_interpreter_flags"] = lambda: [*options(), START]


def main() -> None:
    here = os.path.dirname(START)
    # An isolated Python puts no folder first. Any other has put this script's there.
    puts_folder_first = bool(sys.path) and os.path.realpath(sys.path[0]) == os.path.realpath(here)
    sys.path[: int(puts_folder_first)] = [here]
    hook = importlib.import_module("shimforge_attention")
    del sys.path[0]
    hook.after_import("multiprocessing.util", follow_into_workers)

    program = types.ModuleType("__main__")
    vars(program)["__builtins__"] = builtins
    sys.modules["__main__"] = program
    run_module = vars(runpy)["_run_module_as_main"]
    first = sys.argv[1]
    if first in ("-c", "-m"):
        what = sys.argv[2]
        sys.argv[:3] = [first]
        if puts_folder_first:
            sys.path.insert(0, "" if first == "-c" else os.getcwd())
        if first == "-c":
            exec(compile(what, "<string>", "exec", dont_inherit=True), vars(program))
        else:
            run_module(what)
        return

    import pkgutil

    del sys.argv[0]
    path = os.path.abspath(first)
    if pkgutil.get_importer(path) is not None:
        # A folder or a zip, with a `__main__.py`.
        sys.path.insert(0, path)
        run_module("__main__", False)
        return
    if puts_folder_first:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    with open(path, "rb") as file:
        compiled = pkgutil.read_code(file)
        file.seek(0)
        code = compiled or compile(file.read(), path, "exec", dont_inherit=True)
    program.__file__ = path
    exec(code, vars(program))


main()
