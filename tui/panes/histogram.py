"""The values of one tensor for each scheme, on one of the `HISTOGRAM_AXES`."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import median

from textual.app import ComposeResult

from ...engine.numbers import short
from ...engine.results.run import Run
from .. import keys
from ..charts.bars import apart, bars
from ..charts.cells import Line, beside, fitted, spread, width_of
from ..charts.lines import ChartedRun
from ..charts.ridges import Ridge, magnitude_axis, ridges
from ..state.session import Session
from ..widgets.text import Drawing
from .pane import Pane

_GAP = 3
_NARROWEST = 18
_STDS = 4  # that a fixed axis reaches
_AXES = {"fixed": "fixed axis", "shared": "log axis", "depth": "over depth", "own": "own axes"}


class HistogramPane(Pane):
    NAME = SCOPE = "histogram"
    BINDINGS = keys.bindings(SCOPE)

    def compose(self) -> ComposeResult:
        self._drawing = Drawing(self._lines)
        yield self._drawing

    def show(self) -> None:
        view = self.session.view
        several = any(series.run.trials > 1 for series in self.session.series())
        axis = _AXES[view.histogram_axis]
        where = "over depth" if view.histogram_axis == "depth" else f"layer {view.layer}"
        if self.screen.has_class("-compact") and len(self.tabs) > 1:  # the header has the layer
            where = ""
        hint = ("first seed · " if several else "") + f"{axis} · d: next axis"
        self.entitle(self.title(" · ".join(filter(None, [" ", view.tensor, where]))[1:]), hint)
        self._drawing.show()

    def _lines(self, width: int, height: int) -> list[Line]:
        """The letters of the schemes that find no room stand in a margin."""
        view, series = self.session.view, self.session.series()
        counted = any(one.run.histograms for one in series)
        stacked = counted and view.histogram_axis in ("shared", "depth")
        if stacked:
            room = max(1, height - 1) if view.histogram_axis == "shared" else len(series)
        else:
            room = max(1, (width + _GAP) // (_NARROWEST + _GAP)) * max(1, height // 4)
        at = series.index(self.session.described)
        first = max(0, min(at - room // 2, len(series) - room))
        shown = series[first : first + room]
        margin = [[("+", "dim"), *one.badge] for one in series if one not in shown]
        width -= 3 if margin else 0
        if stacked:
            runs = tuple(one.run for one in series if one.selected or not view.fit)
            by_depth = view.histogram_axis == "depth"
            rows = self._by_layer(max(1, height - 1)) if by_depth else self._by_scheme(shown)
            lines = ridges(rows, magnitude_axis(runs, view.tensor), width, height)
        else:
            lines = self._side_by_side(shown, width, height)
        return beside([(lines, width), (margin, 2)], 1) if margin else lines

    def _side_by_side(self, shown: Sequence[ChartedRun], width: int, height: int) -> list[Line]:
        across = max(1, min(len(shown), (width + 2 * _GAP) // (_NARROWEST + _GAP)))
        rows = max(1, min(-(-len(shown) // across), height // 4))
        across = -(-len(shown) // rows)
        each, tall = (width + _GAP) // across - _GAP, height // rows
        lines: list[Line] = []
        for start in range(0, len(shown), across):
            blocks = [(self._block(s, each, tall), each) for s in shown[start : start + across]]
            lines += (beside(blocks, _GAP) + [[]] * tall)[:tall]
        return lines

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
        std, axis, remark = f"std {short(run.at(f'{view.tensor}_std', view.layer))}", None, ""
        if view.histogram_axis == "fixed":
            runs = tuple(one.run for one in self.session.series())
            axis = _fixed_axis(runs, self.session.described.run, view.tensor)
        if height >= 7:
            heading = [name, spread([(std, "dim")], [(apart(histogram), "dim")], width)]
        elif axis:  # which may not show the size, where an own axis does
            std = std if width_of(name) + len(std) < width else std.removeprefix("std ")
            heading, remark = [spread(name, [(f" {std}", "dim")], width)], apart(histogram)
        else:
            heading = [
                spread(name, [(f" {apart(histogram)}" if width >= 23 else "", "dim")], width)
            ]
        height -= len(heading)
        return [*heading, *bars(histogram, width, height, series.style, axis, remark)]

    def _by_scheme(self, shown: Sequence[ChartedRun]) -> list[Ridge]:
        view = self.session.view
        return [
            (fitted(self._name_of(s), 14), [(s, s.run.histograms.get((view.tensor, view.layer)))])
            for s in shown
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


@lru_cache(maxsize=4)
def _fixed_axis(runs: tuple[Run, ...], focus: Run, tensor: str) -> tuple[float, float] | None:
    """It spans the values that the pass begins with, and no more than any layer needs."""
    size = (
        focus.at("gradient_rms", focus.depth)
        if tensor == "gradient"
        else focus.at("activation_rms", 0)
    )
    if tensor == "weight":
        size = median(run.at("weight_std", 1) for run in runs)
    counted = [
        histogram
        for run in runs
        for (of, layer), histogram in run.histograms.items()
        if of == tensor and layer and histogram.counts.any()
    ]
    if not (counted and 0 < size < 1e300):
        return None
    reach = float(f"{_STDS * size:.1g}")
    low, high = min(0, *(x.low for x in counted)), max(0, *(x.high for x in counted))
    return max(low, -reach), min(high, reach)


def _why_missing(session: Session, series: ChartedRun, tensor: str) -> str:
    if any(of == tensor for of, _ in series.run.histograms):
        return f"layer {session.view.layer} has no {tensor}"
    if session.working:
        return "simulating…"
    return f"it has no {tensor}" if series.run.histograms else "histograms were not saved"
