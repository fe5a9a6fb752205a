"""The three panes of a result of `scale`: the charts, the slopes, and one layer's findings."""

from functools import partial

from textual import events
from textual.app import ComposeResult

from ...engine.numbers import short
from ...engine.results.scaling import FIGURES, JUDGED, CoordinateCheck
from ...engine.views.scale import slope_table
from ..charts.cells import Line, fitted
from ..charts.widths import width_chart
from ..plain import columns_of
from ..state.session import Session
from ..widgets.text import Drawing, Page
from .chart import ChartPair
from .findings import paragraphs
from .pane import Pane, Scroller

_SHORTEST_NAME = 12


class GrowthPane(ChartPair):
    def __init__(self, session: Session, number: int, result: CoordinateCheck) -> None:
        super().__init__(session, number, [Drawing(partial(self._lines, side)) for side in (0, 1)])
        self._widths, self._folds = result.widths, result.folds

    def chart_title(self, side: int) -> str:
        return FIGURES[self.session.view.figures[side]]

    def _lines(self, side: int, width: int, height: int) -> list[Line]:
        view = self.session.view
        chart = partial(width_chart, self._widths, self._folds, view.figures[side])
        return chart(width, height, selected=self._folds[view.selected], ascii=view.ascii)


class SlopesPane(Pane):
    def __init__(self, session: Session, number: int, result: CoordinateCheck) -> None:
        super().__init__(session, number, "Slopes against the width")
        self._table = Drawing(self._lines)
        self._cells = [[session.text(str(x)) for x in row] for row in slope_table(result).rows]
        self._top = 0
        """The first row in view."""

    def compose(self) -> ComposeResult:
        yield self._table

    def show(self) -> None:
        self.entitle(self.title(f" · {self.session.view.selected + 1} of {self.session.count}"))
        self._table.show()

    def _lines(self, width: int, height: int) -> list[Line]:
        chosen, (heading, *rows) = self.session.view.selected, self._cells
        self._top = max(0, chosen - height + 2, min(self._top, chosen, len(rows) - height + 1))
        sizes = [max(map(columns_of, column)) for column in zip(*self._cells, strict=True)]
        sizes[0] = min(sizes[0], max(_SHORTEST_NAME, width - 2 - sum(n + 2 for n in sizes[1:])))

        def line(cells: list[str], style: str, mark: str = " ") -> Line:
            name, kind, *slopes, remark = cells
            numbers = "  ".join(s.rjust(n) for s, n in zip(slopes, sizes[2:], strict=False))
            return [
                (f"{mark} ", "accent"),
                *fitted([(name, style)], sizes[0]),
                (f"  {kind.ljust(sizes[1])}  {numbers}  ", style),
                (remark, "error"),
            ]

        shown = list(enumerate(rows))[self._top : self._top + height - 1]
        return [line(heading, "dim")] + [
            line(cells, "series0 bold", "▸") if row == chosen else line(cells, "")
            for row, cells in shown
        ]

    def on_click(self, event: events.Click) -> None:
        if (y := event.screen_y - self._table.region.y) > 0:
            self.session.look(selected=self._top + y - 1)

    def on_mouse_scroll_up(self) -> None:
        self.session.look(selected=self.session.view.selected - 1)

    def on_mouse_scroll_down(self) -> None:
        self.session.look(selected=self.session.view.selected + 1)


class LayerFindingsPane(Pane):
    def __init__(self, session: Session, number: int, result: CoordinateCheck) -> None:
        super().__init__(session, number)
        self._result, self._text = result, Page()

    def compose(self) -> ComposeResult:
        yield Scroller(self._text)

    def show(self) -> None:
        result = self._result
        fold = result.folds[self.session.view.selected]
        names = {layer.name for layer in fold.layers}
        lines = paragraphs(f for f in result.findings if f.rule == fold.fault or f.name in names)
        if not lines:
            sound = result.verdict if result.ok else "It breaks no rule itself; n finds what does."
            lines = [[(sound, "good")]]
        first = fold.layers[0]
        whose = f" of {first.name}" if len(fold.layers) > 1 else ""
        for key in JUDGED:
            if any(values := first.figures[key]):
                lines.append([(f"{FIGURES[key]}{whose}: {' → '.join(map(short, values))}", "dim")])
        self._text.show(lines)
        self.entitle(self.title(fold.title))
