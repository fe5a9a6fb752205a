"""The starts that `--init` names, each as a Plan."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError, quoted
from ...models.plan import Call
from ...models.target import function_at
from ...notation.syntax import fold
from ...results.starts import OWN
from ...schemes.scheme import Scheme
from ..repair.restarts import STANDARD

MAX_STARTS = 32

_TARGET = re.compile(r"(.+\.py|\w+(\.\w+)*):[^\W\d]\w*")


@dataclass(frozen=True)
class Entry:
    """A standard start, unless it has a scheme or a function."""

    name: str
    scheme: Scheme | None = None
    function: str | Callable[..., object] | None = None

    def call(self, undo: ExitStack) -> Call:
        """The function can be imported by that until `undo` ends."""
        function = function_at(x, undo) if isinstance(x := self.function, str) else x
        home = getattr(function, "__globals__", None)
        homes = [n for n, x in list(sys.modules.items()) if getattr(x, "__dict__", n) is home]
        module = homes[0] if homes else str(getattr(function, "__module__", ""))
        name = str(getattr(function, "__name__", ""))
        if getattr(sys.modules.get(module), name, None) is not function:
            raise InputError(
                f"the start {quoted(self.name, 200)} cannot be imported, so no code could be "
                "printed for it; define it with def, at the top level of a file"
            )
        return Call(module, name)


def read_entries(given: Sequence[object]) -> tuple[Entry, ...]:
    """The rivals of the model's own start, which are the standard ones unless some are given."""
    if len(given) > MAX_STARTS:
        raise InputError(f"{len(given)} starts are past the limit of {MAX_STARTS} for a race")
    entries = {entry.name: entry for entry in map(read_entry, given or STANDARD)}
    return tuple(entry for name, entry in entries.items() if name != OWN)


def read_entry(given: object) -> Entry:
    if callable(given):
        return Entry(getattr(given, "__name__", type(given).__name__), function=given)
    text = str(given).strip()
    if (word := fold(text)) in (OWN, *STANDARD):
        return Entry(word)
    if text.endswith(".py"):
        raise InputError(f"name the function that initializes, as in {quoted(text + ':init', 200)}")
    try:
        scheme = Scheme.parse(text)
    except InputError as error:
        if not _TARGET.fullmatch(text):
            raise InputError(f"{error}{_hint(word)}") from None
        place = text.rpartition(":")[0]
        if place.endswith(".py") and not Path(place).expanduser().is_file():
            raise InputError(f"there is no file {quoted(place, 200)}") from None
        return Entry(text, function=text)
    return Entry(scheme.label, scheme)


def _hint(word: str) -> str:
    from difflib import get_close_matches

    near = get_close_matches(word[:80], (OWN, *STANDARD), 1)
    return f" (a race also has the start {near[0]})" if near else ""
