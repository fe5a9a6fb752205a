"""The one widget: it fills the screen with cells, and sends the terminal only those that change.

Textual repaints a changed row from its widget's left edge, and repeats both colours for each
stretch of text. For a step of the cursor that is five times the bytes that are needed.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby

from rich.cells import cell_len
from rich.color import Color, blend_rgb
from rich.console import COLOR_SYSTEMS
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from . import plain
from .charts.cells import Line, Span
from .charts.palette import SIXTEEN, THEMES
from .layout import Box

Row = list[Span]
"""A character and its style for each column. A wide character is followed by an empty one."""

_BLANK = " ", ""
_JUMP = 8  # fewer unchanged cells than this are cheaper to resend than to skip
_RESET = "\x1b[0m"


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, ascii: bool) -> None:
        super().__init__()
        self._ascii, self._theme = ascii, "dark"
        self._rows: list[Row] = []

    def show(self, parts: Iterable[tuple[Box, list[Line]]], theme: str) -> str:
        """Later parts cover earlier ones. Returns what brings the terminal up to date, or nothing
        where Textual is to repaint it all."""
        (width, height), before = self.app.size, self._rows
        rows = self._rows = [[_BLANK] * width for _ in range(height)]
        for box, lines in parts:
            for y in range(max(box.y, 0), min(box.y + box.height, height)):
                line = lines[y - box.y] if y - box.y < len(lines) else []
                rows[y][box.x : box.x + box.width] = _cells(tuple(line), box.width, self._ascii)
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
            for start, stop in _changes(old, new):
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


@lru_cache(maxsize=1024)
def _cells(line: tuple[Span, ...], width: int, ascii: bool) -> Row:
    """Exactly `width` of them."""
    row: Row = []
    for text, names in line:
        text = plain.drawn(text) if ascii else text
        if cell_len(text) == len(text):
            row += [(character, names) for character in text]
        else:
            row += [(part, names) for c in text for part in (c, "")[: cell_len(c)]]
    if len(row) > width and not row[width][0]:
        row[width - 1] = _BLANK  # half of a wide character
    return row[:width] + [_BLANK] * (width - len(row))


def _changes(old: Row, new: Row) -> list[tuple[int, int]]:
    """The stretches of columns to send again."""
    stretches: list[tuple[int, int]] = []
    for x in range(len(new)) if old != new else ():
        if old[x] != new[x]:
            near = stretches and x - stretches[-1][1] < _JUMP
            stretches.append((stretches.pop()[0] if near else x - (not new[x][0]), x + 1))
    return stretches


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
