"""The one widget: it fills the screen with cells, and sends the terminal only those that change.

Textual repaints a changed row from its widget's left edge, and repeats both colours for each
stretch of text. For a step of the cursor that is five times the bytes that are needed.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from rich.color import Color, blend_rgb
from rich.console import COLOR_SYSTEMS
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from .charts.palette import SIXTEEN, THEMES
from .frame import Row, changes

_RESET = "\x1b[0m"


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._theme = "dark"
        self._rows: list[Row] = []

    def show(self, rows: list[Row], theme: str) -> str:
        """Returns what brings the terminal up to date, or nothing where Textual is to repaint."""
        before, self._rows = self._rows, rows
        if theme != self._theme or list(map(len, before)) != list(map(len, rows)):
            self._theme = theme
            self.refresh()
            return ""
        return "".join(self._patch(before))

    def render_lines(self, crop: Region) -> list[Strip]:
        """Never from Textual's cache, which knows nothing of the patches."""
        return [self.render_line(y).crop(crop.x, crop.right) for y in crop.line_range]

    def render_line(self, y: int) -> Strip:
        stretches = groupby(self._rows[y] if y < len(self._rows) else [], lambda cell: cell[1])
        segments = [Segment("".join(c for c, _ in cells), self._style(s)) for s, cells in stretches]
        return Strip(segments).adjust_cell_length(self.size.width, self._style(""))

    def _patch(self, before: list[Row]) -> Iterator[str]:
        current = None
        for y, (old, new) in enumerate(zip(before, self._rows, strict=True)):
            for start, stop in changes(old, new):
                yield f"\x1b[{y + 1};{start + 1}H"
                for character, names in new[start:stop]:
                    if names != current and (character != " " or _marks_blanks(names, current)):
                        yield _RESET + self._codes(current := names)
                    yield character
        if current is not None:
            yield _RESET

    @property
    def _colours(self) -> str | None:
        return None if self.app.no_color else self.app.console.color_system

    def _style(self, names: str) -> Style:
        return _style(names, self._theme, self._colours)

    def _codes(self, names: str) -> str:
        system = COLOR_SYSTEMS[self._colours or "standard"]
        return self._style(names).render("\0", color_system=system).partition("\0")[0]


def _marks_blanks(*styles: str | None) -> bool:
    """Otherwise a space looks the same in each of these styles."""
    return any(s is None or "reverse" in s or "underline" in s or "on-" in s for s in styles)


@lru_cache(maxsize=512)
def _style(names: str, theme: str, colours: str | None) -> Style:
    """`colours` is what the terminal has, by Rich's name for it."""
    words, palette = names.split(), THEMES[theme]
    name = next((word for word in words if word in palette), "")
    marks = {word: True for word in ("bold", "reverse", "underline") if word in words}
    style = Style.parse(" ".join(marks) or "none")
    if colours is None:
        return style + Style(dim=name in ("dim", "frame") or "faint" in words or None)
    if colours == "standard":
        return style + Style(color=SIXTEEN[theme][name], bgcolor=SIXTEEN[theme]["background"])
    colour, background = Color.parse(palette[name]), Color.parse(palette["background"])
    if tint := names.partition("on-")[2]:
        tinted = Color.parse(palette[tint]).get_truecolor()
        background = Color.from_triplet(blend_rgb(tinted, background.get_truecolor(), 0.78))
    return style + Style(color=background if "faint" in words else colour, bgcolor=background)
