"""Two per-layer figures side by side, with the layer cursor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult

from ...engine.numbers import short
from ...engine.results.run import title_of
from ..charts.cells import Line, last_part, width_of
from ..charts.lines import Chart, ChartedRun, in_focus, is_dwarfed
from ..state.session import Session
from ..widgets.text import Drawing
from .pane import Frame, Pane

if TYPE_CHECKING:
    from ..charts.model import Selection


class ChartPair(Pane):
    """Two charts, each in a frame of its own, that share a number and the focus."""

    NAME = "charts"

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

    @property
    def series(self) -> Sequence[ChartedRun]:
        return self.selection.series if self.selection else self.session.series()

    def fits(self, side: int) -> bool:
        view = self.session.view
        return is_dwarfed(self.series, view.figures[side]) if view.fit is None else view.fit

    def chart_title(self, side: int) -> str:
        """The words on the gradient's direction give way first, and leave their arrow."""
        title, room = title_of(self.session.view.figures[side]), self.frames[side].size.width - 4
        focus = in_focus(self.series)
        detail = f" · fitted to {focus.letter}" if focus and self.fits(side) else ""
        part = f" · {self.selection.title}" if self.selection else ""
        if len(title + detail + part) > room and "←" in title:
            title = f"← {title.partition(' ←')[0]}"
        if self.selection:
            part = " · " + last_part(self.selection.title, max(4, room - len(title + detail) - 3))
        return title + detail + part


class _LayerChart(Drawing):
    """One of the two, under each line's value at the cursor."""

    def __init__(self, session: Session, pane: ChartsPane, side: int) -> None:
        super().__init__(self._lines)
        self._session, self._pane, self._side = session, pane, side
        self._built: tuple[object, Chart] | None = None

    def _lines(self, width: int, height: int) -> list[Line]:
        view, selection = self._session.view, self._pane.selection
        series, blocks = self._pane.series, selection.blocks if selection else None
        figure, layers = view.figures[self._side], selection.layers if selection else None
        options = {"fit": self._pane.fits(self._side), "theory": view.theory, "ascii": view.ascii}
        key = series, figure, width, height, options
        if self._built is None or self._built[0] != key:
            chart = Chart(
                series, figure, width, height - 1, blocks=blocks, layers=layers, **options
            )
            self._built = key, chart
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
