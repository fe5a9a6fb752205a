"""A script's first updates: its loss, and how far each moves the selected module's weights."""

from functools import lru_cache, partial

from ...engine.numbers import short
from ...engine.results.followed import History
from ..charts.cells import Line, last_part
from ..charts.course import course_plot
from ..charts.plot import Plot
from ..state.session import Session
from ..widgets.text import Drawing
from .chart import ChartPair


class TrainingPane(ChartPair):
    def __init__(self, session: Session, number: int, history: History) -> None:
        super().__init__(session, number, [Drawing(partial(self._lines, side)) for side in (0, 1)])
        self._history, self._plot = history, lru_cache(maxsize=64)(self._plotted)
        self.step = 0
        self.parameter = ""
        """The screen sets both."""

    def chart_title(self, side: int) -> str:
        if not side:
            return "Loss"
        room = max(4, self.frames[side].size.width - len("Update ratio · ") - 4)
        return f"Update ratio · {last_part(self.parameter, room)}"

    def _plotted(self, parameter: str | None, size: tuple[int, int]) -> tuple[Plot, list[Line]]:
        history = self._history
        values = history.loss if parameter is None else history.update_ratio[parameter]
        style = "series0" if parameter is None else "series1"
        plot = course_plot(history.steps, values, size, style, self.session.view.ascii)
        return plot, plot.grid.lines()

    def _lines(self, side: int, width: int, height: int) -> list[Line]:
        history, parameter = self._history, self.parameter if side else None
        if not history.steps or (side and parameter not in history.update_ratio):
            return [[("No update has changed it." if side else "There was no update.", "dim")]]
        plot, lines = self._plot(parameter, (width, height - 1))
        at = history.position(self.step)
        value = (history.update_ratio[self.parameter] if side else history.loss)[at]
        what = "of its size, " if side else ""
        heading = [
            (short(value), f"series{side} bold"),
            (f" {what}at step {history.steps[at]}", "dim"),
        ]
        return [heading, *plot.with_cursor(lines, history.steps[at])]
