"""Widgets that show the styled lines of `charts/cells.py`, and repaint only when those change."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

from ..charts.cells import Line, width_of
from ..charts.palette import THEMES
from ..themes import style_of

if TYPE_CHECKING:
    from ..app import Explorer


def text_of(line: Line, widget: Widget) -> Text:
    """A line as Textual takes it. Its text is made safe to show, and is never read as markup."""
    app = cast("Explorer", widget.app)
    return Text.assemble(
        *((app.session.text(text), style_of(names, app.theme)) for text, names in line)
    )


class Drawing(Widget):
    """Shows what `draw(width, height)` returns, and repaints only the rows that have changed."""

    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int, int], list[Line]], id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._rows: list[Line] = []
        self._drawn_for: tuple[Size, str] | None = None

    def show(self) -> None:
        if self._drawn_for != (self.size, self.app.theme):
            self._drawn_for = None
            self.refresh()
            return
        before, self._rows = self._rows, self._drawn()
        rows = enumerate(zip(before, self._rows, strict=True))
        if regions := [Region(0, y, _reach(old, new), 1) for y, (old, new) in rows if old != new]:
            self.refresh(*regions)

    def _drawn(self) -> list[Line]:
        width, height = self.size
        rows = self._draw(width, height) if width and height else []
        return (rows + [[]] * height)[:height]

    def render_line(self, y: int) -> Strip:
        theme = self.app.theme
        if self._drawn_for != (self.size, theme):
            self._drawn_for, self._rows = (self.size, theme), self._drawn()
        paper = Style(bgcolor=THEMES[theme]["background"])
        spans = _merged(self._rows[y]) if y < len(self._rows) else []
        segments = [Segment(text, paper + style_of(names, theme)) for text, names in spans]
        return Strip(segments).adjust_cell_length(self.size.width, paper)


def _reach(old: Line, new: Line) -> int:
    """The column from which two rows are alike."""
    if width_of(old) != width_of(new):
        return max(width_of(old), width_of(new))
    pairs = zip(reversed(old), reversed(new), strict=False)
    alike = next((count for count, (a, b) in enumerate(pairs) if a != b), 0)
    return width_of(new[: len(new) - alike])


def _merged(line: Line) -> Line:
    """Each change of style costs the terminal 40 bytes, and a blank looks the same in most."""
    merged: Line = []
    for text, names in line:
        last = merged[-1][1] if merged else "reverse"
        blank = not text.strip() and not any(mark in names + last for mark in ("reverse", "on-"))
        if merged and (blank or names == last):
            merged[-1] = merged[-1][0] + text, last
        else:
            merged.append((text, names))
    return merged


class Prose(Static):
    """Paragraphs that Textual wraps. Each may hang from a lead, such as a label or a key."""

    _shown: object = None

    def show(self, paragraphs: list[Line], leads: list[Line] | None = None) -> None:
        theme = self.app.theme
        if self._shown == (paragraphs, leads, theme):
            return
        self._shown = paragraphs, leads, theme
        self.display = bool(paragraphs)
        if isinstance(self.parent, Widget) and self.parent.scroll_y:
            self.parent.scroll_home(animate=False, immediate=True)
        if leads is None:
            self._replace(Text("\n").join(text_of(line, self) for line in paragraphs))
            return
        table = Table.grid(padding=(0, 1))
        table.add_column(no_wrap=True)
        table.add_column(overflow="fold")
        for lead, paragraph in zip(leads, paragraphs, strict=True):
            table.add_row(text_of(lead, self), text_of(paragraph, self))
        self._replace(table)

    def _replace(self, content: Text | Table) -> None:
        """A new layout of the screen is slow, so only a change of height asks for one."""
        width, height = self.size
        self.update(content, layout=False)
        if not width or self._needed_height(width) != height:
            self.refresh(layout=True)

    def _needed_height(self, width: int) -> int:
        return self.get_content_height(self.container_size, self.app.size, width)


class Page(Prose):
    """Prose that fills its scroller, so that its height changes only where it overflows."""

    def _needed_height(self, width: int) -> int:
        return max(super()._needed_height(width), cast(Widget, self.parent).size.height)
