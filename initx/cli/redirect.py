"""Keeps what the user's code prints out of the result."""

import atexit
import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress


@contextmanager
def redirect_output() -> Iterator[None]:
    """Sends stdout to stderr, also for C libraries and child processes."""
    _flush()
    with ExitStack() as undo:
        undo.callback(_redirect_at_exit)
        with suppress(OSError):  # a closed descriptor cannot be corrupted
            saved = os.dup(1)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, 1)
            os.dup2(2, 1)
        undo.callback(_flush)
        with redirect_stdout(sys.stderr):
            yield


def _flush() -> None:
    for stream in (sys.stdout, sys.__stdout__):
        if stream and not stream.closed:
            stream.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)  # printf has a buffer of its own


def _redirect_at_exit() -> None:
    """Exit handlers run last to first, so this one precedes those of the user's code."""
    atexit.unregister(_redirect)
    atexit.register(_redirect)


def _redirect() -> None:
    with suppress(OSError):
        _flush()
        os.dup2(2, 1)
