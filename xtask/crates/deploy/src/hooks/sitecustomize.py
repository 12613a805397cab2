"""Python imports this from PYTHONPATH. It loads the hook, then the module that it hides."""

import os
import sys

import shimforge_attention  # noqa: F401


def hand_over() -> None:
    here = os.path.normcase(os.path.dirname(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.normcase(folder) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = this


hand_over()
