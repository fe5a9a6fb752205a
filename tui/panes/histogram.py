"""The values of one tensor: each scheme's on its own axis, on a shared one, or over depth."""

from textual.app import ComposeResult

from ...engine.numbers import short
from .. import keys
from ..charts.bars import apart, bars
from ..charts.cells import Line, beside, fitted, spread
from ..charts.lines import ChartedRun
from ..charts.ridges import Ridge, magnitude_axis, ridges
from ..state.session import Session
from ..widgets.text import Drawing
from .pane import Pane

_GAP = 3
_NARROWEST = 18
_NEXT_AXIS = {"own": "on a shared axis", "shared": "over depth", "depth": "on their own axes"}


class HistogramPane(Pane):
    SCOPE = "histogram"
    BINDINGS = keys.bindings(SCOPE)

    def compose(self) -> ComposeResult:
        self._drawing = Drawing(self._lines)
        yield self._drawing

    def show(self) -> None:
        view = self.session.view
        several = any(series.run.trials > 1 for series in self.session.series())
        hint = ("first seed · " if several else "") + f"d: {_NEXT_AXIS[view.histogram_axis]}"
        where = "over depth" if view.histogram_axis == "depth" else f"layer {view.layer}"
        title = self.title(f" · {view.tensor} · {where}")
        if len(self.tabs) > 1:  # a tab has no lower edge
            title.append(("  d: axis", "dim"))
        self.entitle(title, hint)
        self._drawing.show()

    def _lines(self, width: int, height: int) -> list[Line]:
        view, series = self.session.view, self.session.series()
        if view.histogram_axis == "own" or not any(one.run.histograms for one in series):
            return self._side_by_side(width, height)
        runs = tuple(one.run for one in series if one.selected or not view.fit)
        rows = self._by_scheme if view.histogram_axis == "shared" else self._by_layer
        return ridges(rows(max(1, height - 1)), magnitude_axis(runs, view.tensor), width, height)

    def _side_by_side(self, width: int, height: int) -> list[Line]:
        series = self.session.series()
        across = max(1, min(len(series), (width + _GAP) // (_NARROWEST + _GAP)))
        rows = max(1, min(-(-len(series) // across), height // 4))
        across = min(across, -(-len(series) // rows))
        shown = self._around_selected(across * rows)
        each, tall = (width + _GAP) // across - _GAP, height // rows
        lines: list[Line] = []
        for start in range(0, len(shown), across):
            blocks = [(self._block(s, each, tall), each) for s in shown[start : start + across]]
            lines += (beside(blocks, _GAP) + [[]] * tall)[:tall]
        return lines

    def _around_selected(self, count: int) -> tuple[ChartedRun, ...]:
        series = self.session.series()
        first = max(0, min(self.session.view.selected - count // 2, len(series) - count))
        return series[first : first + count]

    def _name_of(self, series: ChartedRun) -> Line:
        return [
            *series.badge,
            (" " + self.session.text(series.run.scheme), "bold" if series.selected else ""),
        ]

    def _block(self, series: ChartedRun, width: int, height: int) -> list[Line]:
        view, run, name = self.session.view, series.run, self._name_of(series)
        histogram = run.histograms.get((view.tensor, view.layer))
        if histogram is None:
            return [name, [(_why_missing(self.session, series, view.tensor), "dim")]]
        std = f"std {short(run.at(f'{view.tensor}_std', view.layer))}"
        heading = [spread(name, [(f" {apart(histogram)}" if width >= 23 else "", "dim")], width)]
        if height >= 8:
            heading = [name, spread([(std, "dim")], [(apart(histogram), "dim")], width)]
        return [*heading, *bars(histogram, width, height - len(heading), series.style)]

    def _by_scheme(self, rows: int) -> list[Ridge]:
        view = self.session.view
        return [
            (fitted(self._name_of(s), 14), [(s, s.run.histograms.get((view.tensor, view.layer)))])
            for s in self._around_selected(rows)
        ]

    def _by_layer(self, rows: int) -> list[Ridge]:
        """Evenly spaced layers, of which the cursor's replaces the nearest."""
        view, depth = self.session.view, self.session.depth
        count = min(depth, rows if rows < 20 else rows // 2)
        layers = [1 + round(k * (depth - 1) / max(1, count - 1)) for k in range(count)]
        layers[min(range(count), key=lambda k: abs(layers[k] - view.layer))] = view.layer
        series = sorted(self.session.series(), key=lambda one: one.selected)
        return [
            (
                [(f"layer {at:<{len(str(depth))}}", "accent bold" if at == view.layer else "dim")],
                [(one, one.run.histograms.get((view.tensor, at))) for one in series],
            )
            for at in layers
        ]


def _why_missing(session: Session, series: ChartedRun, tensor: str) -> str:
    if any(of == tensor for of, _ in series.run.histograms):
        return f"layer {session.view.layer} has no {tensor}"
    if session.working:
        return "simulating…"
    return f"it has no {tensor}" if series.run.histograms else "histograms were not saved"
