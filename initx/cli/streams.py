"""Writing to stdout and stderr, either of which may be closed, full or cut short."""

import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from ..engine.errors import InputError


def prepare() -> None:
    """Gives a closed stream the null device, so that no file that is opened later takes its place.

    For stdout it is opened for reading, so a result that is written there still fails.
    """
    if sys.stdin is None:
        _to_null(0, os.O_RDONLY)
        sys.stdin = os.fdopen(0)
    if sys.stdout is None:
        _to_null(1, os.O_RDONLY)
        sys.stdout = os.fdopen(1, "w")
    if sys.stderr is None:
        _to_null(2)
        sys.stderr = os.fdopen(2, "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def write(text: str) -> None:
    """A result, to stdout."""
    error = _sent(text, sys.stdout)
    if error and not isinstance(error, BrokenPipeError):  # `| head` has what it wanted
        raise InputError(f"cannot write to stdout: {error.strerror}")


def tell(text: str) -> None:
    """A note or an error, to stderr. If that fails, the exit status must speak alone."""
    _sent(text, sys.stderr)


@contextmanager
def collected() -> Iterator[None]:
    """What a library prints meanwhile is written as a result is."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            yield
    finally:
        write(printed.getvalue())


@contextmanager
def progress(what: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done. On a terminal, slow work shows it."""
    start = time.monotonic()
    due, shown, last = start + 0.5, 0, 0.0

    def show(share: float) -> None:
        nonlocal start, due, shown, last
        now = time.monotonic()
        start, last = now if share < last / 2 else start, share  # `tune` starts anew for each try
        if now > due and sys.stderr.isatty():
            left = (now - start) * (1 - share) / share if share and now - start > 3 else 0
            wait = f", about {left / 60:.0f} min left" if left > 60 else ""
            text = f"{what} {share:4.0%}{wait}".ljust(shown)
            due, shown = now + 0.1, len(text)
            tell(f"\r{text}")

    try:
        yield show
    finally:
        if shown:
            tell("\r" + " " * shown + "\r")


def _sent(text: str, stream: TextIO) -> OSError | None:
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        _to_null(stream.fileno())  # Python flushes once more as it ends, which must not fail again
        return error
    return None


def _to_null(descriptor: int, mode: int = os.O_WRONLY) -> None:
    os.dup2(os.open(os.devnull, mode), descriptor)
