"""The explorer's charts as lines of text, for `--plot`."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..engine.results.followed import Followed
from ..engine.results.histogram import Histogram
from ..engine.results.run import BANDED, Run, title_of
from ..tui import plain
from ..tui.charts.bars import bars
from ..tui.charts.cells import Line, beside
from ..tui.charts.lines import Chart, ChartedRun
from ..tui.charts.palette import ANSI
from .printer import Printer

if TYPE_CHECKING:
    from ..engine.results.check import Check
    from ..engine.results.race import Race
    from ..engine.results.scaling import CoordinateCheck

Draw = Callable[[str, int], tuple[str, list[Line]]]
"""From a key and a width to a chart's title and its lines."""

_HEIGHT = 14
_SIDE_BY_SIDE, _WIDEST = 120, 200  # columns


def of_runs(printer: Printer, runs: Sequence[Run]) -> Iterator[str]:
    charted = [ChartedRun(slot, run) for slot, run in enumerate(runs)]

    def draw(figure: str, width: int) -> tuple[str, list[Line]]:
        return title_of(figure), Chart(charted, figure, width, _HEIGHT, ascii=printer.ascii).lines()

    yield from _arranged(printer, BANDED, draw)
    yield from _legend(printer, charted)


def of_race(printer: Printer, race: "Race") -> Iterator[str]:
    from ..engine.results.race import TITLES as OPTIMIZERS
    from ..tui.charts.losses import loss_chart, ratio_chart
    from ..tui.charts.planes import plane_of, planes

    charted = [ChartedRun(slot, run) for slot, run in enumerate(race.runs)]

    def draw(optimizer: str, width: int) -> tuple[str, list[Line]]:
        curves = [(one, race.trainings[one.slot].best(optimizer)) for one in charted]
        chart = loss_chart(curves, race.experiment["steps"], width, _HEIGHT, ascii=printer.ascii)
        return f"Loss by step under {OPTIMIZERS[optimizer]}, at each one's best rate", chart

    bests = [(one, race.trainings[one.slot].best()) for one in charted]

    def draw_ratios(title: str, width: int) -> tuple[str, list[Line]]:
        return title, ratio_chart(bests, width, _HEIGHT, ascii=printer.ascii)

    if race.points:
        drawn = [plane_of([*s.badge, (printer.text(s.run.scheme), "")], a) for s, a in bests]
        size = min(printer.width, _WIDEST), 2 * _HEIGHT
        lines = planes(race.points, drawn, *size, tints=False, ascii=printer.ascii)
        yield from _painted(printer, [*lines, []])
    yield from _arranged(printer, race.optimizers, draw)
    if race.points:
        yield from _arranged(printer, ["Update ratio by layer"], draw_ratios)
    yield from _legend(printer, charted)


def of_model(printer: Printer, check: "Check") -> Iterator[str]:
    """The trunk, and the role of the first layer that has a finding."""
    from ..tui.charts.model import ModelCharts, Selection

    def draw(chosen: Selection, figure: str, width: int) -> tuple[str, list[Line]]:
        blocks, layers, ascii = chosen.blocks, chosen.layers, printer.ascii
        size = width, _HEIGHT
        chart = Chart(chosen.series, figure, *size, ascii=ascii, blocks=blocks, layers=layers)
        return f"{title_of(figure)} · {chosen.title}", chart.lines()

    if isinstance(check, Followed):
        yield from _arranged(printer, ["Loss by step"], partial(_course, printer, check))
    if race := check.race:
        from ..tui.charts.losses import series_of, starts_chart

        def draw_race(title: str, width: int) -> tuple[str, list[Line]]:
            series = series_of(race, check.runs[0])
            return title, starts_chart(race, series, width, _HEIGHT, ascii=printer.ascii)

        yield from _arranged(printer, ["Loss of each start"], draw_race)
    charts = ModelCharts(check)
    flagged = [finding.layer for finding in check.runs[0].findings if finding.layer is not None]
    for chosen in dict.fromkeys([charts.trunk, *map(charts.role, flagged[:1])]):
        yield from _arranged(printer, BANDED, partial(draw, chosen))


def _course(printer: Printer, result: "Followed", title: str, width: int) -> tuple[str, list[Line]]:
    from ..tui.charts.course import course_plot

    history, size = result.history, (width, _HEIGHT)
    return title, course_plot(
        history.steps, history.loss, size, "series0", printer.ascii
    ).grid.lines()


def of_widths(printer: Printer, result: "CoordinateCheck") -> Iterator[str]:
    from ..engine.results.scaling import FIGURES
    from ..tui.charts.widths import width_chart

    def draw(figure: str, width: int) -> tuple[str, list[Line]]:
        chart = width_chart(result.widths, result.folds, figure, width, 12, ascii=printer.ascii)
        return f"{FIGURES[figure]}, over that at width {result.widths[0]:,}", chart

    yield from _arranged(printer, ("size", "update"), draw)


def of_histogram(printer: Printer, slot: int, histogram: Histogram) -> list[str]:
    """The table has low bars, and `--plot` makes them taller."""
    width, height = min(printer.width, max(64, len(histogram.counts))), 12 if printer.plot else 5
    return _painted(printer, bars(histogram, width, height, f"series{slot % 6}"))


def _arranged(printer: Printer, keys: Sequence[str], draw: Draw) -> list[str]:
    """A chart for each of one or two keys, side by side where there is room."""
    side_by_side = printer.width >= _SIDE_BY_SIDE and len(keys) > 1
    width = min(printer.width, _WIDEST) // 2 - 1 if side_by_side else printer.width
    charts = (draw(key, width) for key in keys)
    blocks = [[[(printer.text(title), "bold")], *lines, []] for title, lines in charts]
    if side_by_side:
        return _painted(printer, beside((block, width) for block in blocks))
    return _painted(printer, (line for block in blocks for line in block))


def _legend(printer: Printer, charted: Sequence[ChartedRun]) -> list[str]:
    lines = ([*one.badge, (f" {printer.text(one.run.scheme)}", "")] for one in charted)
    return [*_painted(printer, lines), ""]


def _painted(printer: Printer, lines: Iterable[Line]) -> list[str]:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")

    def span(text: str, style: str) -> str:
        codes = ";".join(str(ANSI[name]) for name in style.split() if name in ANSI)
        return f"\x1b[{codes}m{text}\x1b[0m" if coloured and codes else text

    painted = ("".join(span(*part) for part in line).rstrip() for line in lines)
    return [plain.drawn(text) if printer.ascii else text for text in painted]
