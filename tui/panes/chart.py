"""Two per-layer figures side by side, with the layer cursor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult

from ...engine.numbers import short
from ..charts.cells import Line, last_part, width_of
from ..charts.lines import TITLES, Chart, ChartedRun
from ..state.session import Session
from ..widgets.text import Drawing
from .pane import Frame, Pane

if TYPE_CHECKING:
    from ..charts.model import Selection


class ChartPair(Pane):
    """Two charts, each in a frame of its own, that share a number and the focus."""

    def __init__(self, session: Session, number: int, charts: Sequence[Drawing]) -> None:
        super().__init__(session, number)
        self._drawings = charts
        self.frames = [Frame(chart, classes="framed") for chart in charts]

    def compose(self) -> ComposeResult:
        yield from self.frames

    def chart_title(self, side: int) -> str:
        raise NotImplementedError

    def show(self) -> None:
        for side, (frame, chart) in enumerate(zip(self.frames, self._drawings, strict=True)):
            number = f"{self.number} " if side == 0 else ""
            frame.entitle([(number + self.chart_title(side), self.title_style)])
            chart.show()

    def on_resize(self) -> None:
        """Stacked where that is nearer a chart's shape, and alone where two would not fit."""
        width, height = self.size
        stacked = width < max(60, 3.5 * height)
        self.set_class(stacked, "-stacked")
        for frame in self.frames[1:]:
            frame.display = not stacked or height >= 12
        self.call_after_refresh(self.show)


class ChartsPane(ChartPair):
    """Of the compared schemes at every layer, unless it has a `selection` of a model's."""

    selection: "Selection | None" = None

    def __init__(self, session: Session, number: int) -> None:
        super().__init__(session, number, [_LayerChart(session, self, side) for side in range(2)])

    def chart_title(self, side: int) -> str:
        view = self.session.view
        title = TITLES[view.figures[side]] + (", fitted" if view.fit else "")
        if not self.selection:
            return title
        room = max(4, self.frames[side].size.width - len(f" {self.number} {title} · ") - 3)
        return f"{title} · {last_part(self.selection.title, room)}"


class _LayerChart(Drawing):
    """One of the two, under each line's value at the cursor."""

    def __init__(self, session: Session, pane: ChartsPane, side: int) -> None:
        super().__init__(self._lines)
        self._session, self._pane, self._side = session, pane, side
        self._built: tuple[object, Chart] | None = None

    def _lines(self, width: int, height: int) -> list[Line]:
        view, selection = self._session.view, self._pane.selection
        series = selection.series if selection else self._session.series()
        figure, layers = view.figures[self._side], selection.layers if selection else None
        options = {"fit": view.fit, "theory": view.theory, "ascii": view.ascii}
        key = series, figure, width, height, options
        if self._built is None or self._built[0] != key:
            self._built = key, Chart(series, figure, width, height - 1, layers=layers, **options)
        at = selection.position(view.layer) if selection else view.layer
        nearest = f"at layer {layers[at]}" if layers and layers[at] != view.layer else ""
        room = width - len(f"  {nearest}") if nearest else width
        values = [*_values(series, figure, at, room), (nearest, "dim")]
        return [values, *self._built[1].lines(at)]

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        if self._built:
            self._session.go(self._built[1].layer_at(event.x))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self.on_mouse_down(event)


def _values(series: Sequence[ChartedRun], figure: str, at: int, width: int) -> Line:
    """With fewer digits, or else the selected one first, where they do not all fit."""
    for digits in (4, 3, 2):
        cells = [(f"{s.letter} {short(s.run.at(figure, at), digits)}  ", s.style) for s in series]
        if width_of(cells) - 2 <= width:
            return cells
    first = next((index for index, one in enumerate(series) if one.selected), 0)
    cells = cells[first:] + cells[:first]
    return [cell for count, cell in enumerate(cells, 1) if width_of(cells[:count]) - 2 <= width]
