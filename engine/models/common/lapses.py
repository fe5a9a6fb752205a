"""Failures in initx's own measuring. Each costs one figure, and is never blamed on the user."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...errors import InputError, quoted
from ...names import named

Result = TypeVar("Result")


class Lapses:
    def __init__(self) -> None:
        self._notes: dict[str, str] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        """One for each kind of figure, about the first that was lost."""
        return tuple(self._notes.values())

    def attempt(
        self, what: str, where: str, work: Callable[..., Result], *arguments: Any
    ) -> Result | None:
        """work(*arguments), which measures `what` in the module `where`; None if it fails."""
        try:
            return work(*arguments)
        except InputError:
            raise
        except Exception as error:
            place = f" in {named(where)}" if where else ""
            self._notes.setdefault(
                what,
                f"initx failed to measure {what}{place}, so the result goes without that figure. "
                f"The fault is not in your code: {type(error).__name__} {quoted(error)}.",
            )
            return None
