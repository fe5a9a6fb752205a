"""A result's charts, which become a file or a figure. matplotlib is loaded only then."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError, listed, quoted
from .panels import Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
_MISSING = "a figure needs matplotlib, the extra `figures`; run pip install matplotlib"


@dataclass(frozen=True, eq=False)
class Picture:
    """Panels side by side, under a caption and above one legend. Every text stays text."""

    caption: str
    panels: Sequence[Panel]

    def figure(self) -> "Figure":
        _require_matplotlib()
        from .drawing import drawn

        return drawn(self.caption, self.panels)

    def encoded(self, suffix: str) -> bytes:
        """The content of a file with one of the `SUFFIXES`."""
        figure = self.figure()
        from .drawing import encoded

        return encoded(figure, suffix.lower().removeprefix("."))

    def save(self, path: Path) -> None:
        content = self.encoded(path.suffix)
        try:
            path.write_bytes(content)
        except OSError as error:
            raise InputError(f"cannot write {quoted(path, 200)}: {error.strerror}") from None


def figure_path(given: str) -> Path:
    """Refuses what could not be written, so that nobody learns of it after a long run."""
    path, name = Path(os.path.expanduser(given)).absolute(), quoted(given, 200)  # noqa: PTH111
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"the figure {name} must end in {listed(SUFFIXES)}")
    if not os.path.isdir(path.parent):  # noqa: PTH112  (it never raises)
        raise InputError(f"cannot write {name}: its folder does not exist")
    _require_matplotlib()
    return path


def _require_matplotlib() -> None:
    if not find_spec("matplotlib"):
        raise InputError(_MISSING)
