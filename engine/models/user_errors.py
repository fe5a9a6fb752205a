"""An exception in the user's code, shown as theirs, with their line."""

import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from ..errors import CancelledError, InputError, printable, quoted

_ENGINE = Path(__file__).resolve().parents[1]
_PACKAGES = re.compile(r".*[/\\](site|dist)-packages[/\\]")
_NO_MEMORY = re.compile("out of memory|can't allocate memory|RESOURCE_EXHAUSTED")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")  # with which libraries stress a part of a message
_LONGEST = 400

REPLAYED_LINE = ContextVar("the script's line that made the call being replayed", default="")


class OutOfMemoryError(InputError):
    """The machine or the device is too small, which says nothing of the model."""


@contextmanager
def as_input_error(doing: Callable[[], str]) -> Iterator[None]:
    """`doing` says what was going on, and is asked only after a failure."""
    try:
        yield
    except (InputError, CancelledError):
        raise
    except (Exception, SystemExit) as error:
        text = error.msg if isinstance(error, SyntaxError) else str(error)
        text = " ".join(_COLOURS.sub("", str(text)).split())
        text = printable(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")
        raised = f"{type(error).__name__}: {text}" if text else type(error).__name__
        if isinstance(error, MemoryError) or _NO_MEMORY.search(text):
            raise OutOfMemoryError(f"out of memory {doing()}; use a smaller batch") from error
        raise InputError(f"your code failed {doing()}{_where(error)}: {raised}") from error


def _where(error: BaseException) -> str:
    """The innermost line outside installed libraries."""
    if isinstance(error, SyntaxError) and error.filename:
        return _line(error.filename, error.lineno, error.text)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not is_installed(frame.filename):
            return _line(frame.filename, frame.lineno, frame.line)
    return ""


def _line(file: str, number: int | None, source: str | None) -> str:
    code = f" ({quoted(source.strip())})" if source else ""
    return f", at {printable(site_of(file, number))}{code}"


def own_line() -> str:
    """The innermost line of the user's that is running, within a pass that initx has started."""
    for frame, number in traceback.walk_stack(sys._getframe()):
        if not is_installed(frame.f_code.co_filename):
            return site_of(frame.f_code.co_filename, number)
        if frame.f_code.co_name == "through":  # by which inputs enter a model
            break
    return REPLAYED_LINE.get()


@cache
def is_installed(file: str) -> bool:
    """Whether a file belongs to Python, to a library or to initx, and not to the user."""
    path, homes = Path(file).resolve(), (Path(sysconfig.get_path("stdlib")).resolve(), _ENGINE)
    return (
        file[:1] == "<" or bool(_PACKAGES.search(str(path))) or any(map(path.is_relative_to, homes))
    )


def site_of(file: str, line: int | None) -> str:
    """`file:line`, from the current folder or from that of the installed packages."""
    return f"{_PACKAGES.sub('', file).removeprefix(os.getcwd() + os.sep)}:{line}"  # noqa: PTH109
