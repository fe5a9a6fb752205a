"""The charts of `check --plot`, which are those of the explorer's screen for a model."""

from functools import partial

from ..engine.results.check import Check
from ..engine.results.run import BANDED
from ..tui.charts.cells import Line
from ..tui.charts.lines import TITLES, Chart
from ..tui.charts.model import ModelCharts, Selection
from . import tables
from .output import Output


def charts(output: Output, check: Check) -> list[str]:
    """The trunk, and the role of the first layer that has a finding."""
    plots = ModelCharts(check)
    flagged = [finding.layer for finding in check.runs[0].findings if finding.layer is not None]

    def draw(chosen: Selection, figure: str, width: int) -> list[Line]:
        chart = Chart(chosen.series, figure, width, 14, ascii=output.ascii, layers=chosen.layers)
        return [[(output.text(f"{TITLES[figure]} · {chosen.title}"), "bold")], *chart.lines()]

    return [
        line
        for chosen in dict.fromkeys([plots.trunk, *map(plots.role, flagged[:1])])
        for line in tables.panels(output, BANDED, partial(draw, chosen), series=())
    ][:-1]
