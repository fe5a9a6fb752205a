"""A widget that shows lines and repaints only the columns that changed."""

from functools import lru_cache

from rich.cells import cell_len
from rich.color import Color, blend_rgb
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from . import plain
from .charts.cells import Line, width_of
from .charts.palette import DARK, LIGHT
from .layout import Box


@lru_cache(maxsize=512)
def _style(names: str, light: bool) -> Style:
    palette, words = LIGHT if light else DARK, names.split()
    colour = Color.parse(palette[next((word for word in words if word in palette), "")])
    background = Color.parse(palette["background"])
    if "faint" in words:
        colour = Color.from_triplet(
            blend_rgb(colour.get_truecolor(), background.get_truecolor(), 0.35)
        )
    bold, reverse, underline = (word in words or None for word in ("bold", "reverse", "underline"))
    return Style(color=colour, bgcolor=background, bold=bold, reverse=reverse, underline=underline)


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str, ascii: bool) -> None:
        super().__init__(id=id)
        self._ascii, self._light = ascii, False
        self._box: Box | None = None
        self._lines: list[Line] = []
        self.display = False

    def show(self, box: Box | None, lines: list[Line], light: bool) -> None:
        """No box hides it."""
        before, self._lines = self._lines, lines
        if (box, light) != (self._box, self._light):
            self._box, self._light, self.display = box, light, box is not None
            if box:
                self.styles.offset = box.x, box.y
                self.styles.width, self.styles.height = box.width, box.height
            self.refresh()
        elif box:
            for y in range(box.height):
                old, new = (rows[y] if y < len(rows) else [] for rows in (before, lines))
                if old != new:
                    start, stop = _difference(old, new, box.width)
                    self.refresh(Region(start, y, stop - start, 1))

    def render_line(self, y: int) -> Strip:
        segments = [
            Segment(plain.drawn(text) if self._ascii else text, _style(names, self._light))
            for text, names in (self._lines[y] if y < len(self._lines) else [])
        ]
        return Strip(segments).adjust_cell_length(self.size.width, _style("", self._light))


def _difference(old: Line, new: Line, width: int) -> tuple[int, int]:
    """The columns outside which two lines are the same."""
    texts = "".join(text for text, _ in old + new)
    if width_of(old) != width_of(new) or cell_len(texts) != len(texts):
        return 0, width
    before, after = ([(c, style) for text, style in line for c in text] for line in (old, new))
    changed = [x for x, (a, b) in enumerate(zip(before, after, strict=True)) if a != b]
    return (changed[0], changed[-1] + 1) if changed else (0, 0)
