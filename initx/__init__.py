"""Will a signal and its gradient survive this network? The functions mirror the commands."""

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
