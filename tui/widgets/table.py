"""A table with a row for each scheme, whose cursor is the session's selected one."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.widgets import DataTable

from ..charts.cells import Line, fitted, width_of
from ..charts.lines import PREVIEW, ChartedRun
from ..state.session import Session
from .text import text_of

Column = tuple[str, list[Line]]
"""A heading, and a cell for each scheme."""

_GAP = 2
_SHORTEST_NAME = 18


class SchemeTable(DataTable[Text], can_focus=False):
    def __init__(self, session: Session) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="renderable")
        self._session = session
        self._shown: object = None

    def show(self, series: Sequence[ChartedRun], columns: Sequence[Column], width: int) -> None:
        """A column of names, then as many of `columns` as fit. Long names give way to two."""
        session, theme = self._session, self.app.theme
        marked = all(one.slot != PREVIEW for one in session.series())
        names = [
            [
                ("▸ " if one.selected and marked else "  ", "accent"),
                *one.badge,
                (f" {session.text(one.run.scheme)}", "bold" if one.selected else ""),
            ]
            for one in series
        ]
        columns = [
            (session.text(heading), [[(session.text(t), s) for t, s in cell] for cell in cells])
            for heading, cells in columns
        ]
        sizes = [max(len(heading), *map(width_of, cells)) + _GAP for heading, cells in columns]
        longest = min(max(map(width_of, names)), max(_SHORTEST_NAME, width - sum(sizes[:2]) - _GAP))
        shown = [("    scheme", [fitted(name, longest) for name in names])]
        for count, column in enumerate(columns, 1):
            if count == 1 or longest + _GAP + sum(sizes[:count]) <= width:
                shown.append(column)
        if self._shown == (shown, theme):
            return
        self._shown = shown, theme
        with self.prevent(self.RowHighlighted):
            self.clear(columns=True)
            for heading, cells in shown:
                size = max(len(heading), *map(width_of, cells))
                self.add_column(text_of([(heading, "dim")], self), width=size)
            for row in zip(*(cells for _, cells in shown), strict=True):
                self.add_row(*(text_of(cell, self) for cell in row))
            self.move_cursor(row=session.view.selected)

    def on_click(self, event: events.Click) -> None:
        if (row := event.style.meta.get("row", -1)) >= 0:
            self._session.look(selected=row)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._turn(event, -1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._turn(event, 1)

    def _turn(self, event: events.MouseEvent, by: int) -> None:
        event.prevent_default().stop()
        self._session.look(selected=self._session.view.selected + by)
