"""The file that `--figure` names. It replaces an old figure, but never an input."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..engine.errors import InputError, quoted


class FigureFile:
    def __init__(self, path: Path) -> None:
        self.path, self._is_input = path, False
        with suppress(OSError):
            self._identity = path.stat()
            self._is_input = path.resolve().suffix.lower() != path.suffix.lower()  # a stray link
            # The user's own code reads files too, and links give one file many names.
            sys.addaudithook(self._watch)

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            with suppress(OSError, TypeError, ValueError):
                self._is_input |= os.path.samestat(os.stat(arguments[0]), self._identity)  # noqa: PTH116

    def require_unread(self) -> None:
        if self._is_input:
            raise InputError(
                f"the figure {quoted(self.path, 200)} would replace a file that this command "
                "reads, or one of another kind; choose another name"
            )
