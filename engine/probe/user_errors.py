"""An exception in the user's code, shown as theirs, with their line."""

import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError, printable, quoted

_ENGINE = Path(__file__).resolve().parents[1]
_LONGEST = 400


@contextmanager
def as_input_error(doing: Callable[[], str]) -> Iterator[None]:
    """`doing` says what was going on, and is asked only after a failure."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        text = error.msg if isinstance(error, SyntaxError) else str(error)
        text = " ".join(str(text).split())
        text = printable(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")
        raised = f"{type(error).__name__}: {text}" if text else type(error).__name__
        raise InputError(f"your code failed {doing()}{_where(error)}: {raised}") from error


def _where(error: BaseException) -> str:
    """The innermost line outside installed libraries."""
    if isinstance(error, SyntaxError) and error.filename:
        return _line(error.filename, error.lineno, error.text)
    libraries = [Path(sysconfig.get_path("stdlib")).resolve(), _ENGINE]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename).resolve()
        installed = {"site-packages", "dist-packages"} & set(path.parts)
        if not (installed or frame.filename[:1] == "<" or any(map(path.is_relative_to, libraries))):
            return _line(frame.filename, frame.lineno, frame.line)
    return ""


def _line(file: str, number: int | None, source: str | None) -> str:
    path = Path(file)
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    code = f" ({quoted(source.strip())})" if source else ""
    return f", at {printable(str(path))}:{number}{code}"
