"""Will a signal and its gradient survive this network? The functions mirror the commands."""

import os as _os

if not _os.path.isdir(_os.path.join(__path__[0], "engine")):
    # A clone without symbolic links has `engine` and `tui` only beside this folder.
    __path__.append(_os.path.dirname(__path__[0]))

from .api import (
    check,
    defaults,
    describe,
    diff,
    histogram,
    inspect,
    load,
    propagate,
    run,
    sample,
    scale,
    train,
    tune,
)
from .engine.errors import InputError

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "check",
    "defaults",
    "describe",
    "diff",
    "histogram",
    "inspect",
    "load",
    "propagate",
    "run",
    "sample",
    "scale",
    "train",
    "tune",
]
