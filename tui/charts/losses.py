"""The charts of a race, with a labelled line for each scheme."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...engine.arrays import Array
from ...engine.results.race import Attempt
from ...engine.results.run import Run
from ...engine.results.starts import OWN, StartRace
from .axis import Axis
from .cells import Line, last_part
from .lines import Chart, ChartedRun
from .plot import Plot

_RANGE = 0.01, 10.0
"""What is worth seeing of a cross-entropy. A line beyond it runs along the edge."""
_LABEL = 12


class _Curve(NamedTuple):
    series: ChartedRun
    losses: Array
    diverged: bool


def loss_chart(
    curves: Sequence[tuple[ChartedRun, Attempt]],
    steps: int,
    width: int,
    height: int,
    *,
    ascii: bool = False,
) -> list[Line]:
    """An attempt that is still running ends short of `steps`."""
    lines = [_Curve(one, x.losses.clip(*_RANGE), x.diverged) for one, x in curves]
    return _chart(lines, steps, True, (width, height), ascii)


def starts_chart(
    race: StartRace, series: Sequence[ChartedRun], width: int, height: int, *, ascii: bool = False
) -> list[Line]:
    """The user's loss may have any size and sign. `series` go with the race's starts."""
    lines = [
        _Curve(one, x.losses[np.isfinite(x.losses)].clip(max=race.ceiling), x.outcome == "diverged")
        for one, x in zip(series, race.starts, strict=True)
        if not x.same_as
    ]
    lowest = min(line.losses.min(initial=math.inf) for line in lines)
    return _chart(lines, race.steps, race.ceiling > 20 * lowest > 0, (width, height), ascii)


def series_of(race: StartRace, run: Run, selected: str = "") -> list[ChartedRun]:
    """A start keeps its colour wherever it is ranked."""
    slots = sorted((start.name for start in race.starts), key=lambda name: (name != OWN, name))
    names = {x.name: race.mark(x) + last_part(x.name, _LABEL) for x in race.starts}
    return [ChartedRun(slots.index(x), run, x == selected, name=names[x]) for x in names]


def _chart(
    curves: Sequence[_Curve], steps: int, log: bool, size: tuple[int, int], ascii: bool
) -> list[Line]:
    curves = sorted(curves, key=lambda curve: curve.series.selected)
    losses = [_smoothed(curve.losses, steps) for curve in curves]
    known = np.concatenate([[], *(values[~np.isnan(values)] for values in losses)])
    axis = Axis.covering(losses, log=True)
    if len(known) and not log:
        axis = Axis.around(float(known.min()), float(known.max()))
    longest = max((len(curve.series.letter) for curve in curves), default=1)
    plot = Plot(axis.ticks, "step", range(steps + 1), size, longest_label=longest, ascii=ascii)
    if not plot.has_room:
        return plot.grid.lines()
    ends = []
    for (series, own, diverged), values in zip(curves, losses, strict=True):
        heights = axis.heights(values).clip(0, 1)
        plot.line(heights, *series.pen)
        if len(own) and not diverged:
            ends.append((heights[len(own) - 1], series.badge[0]))
    plot.label(ends[::-1])
    for y, (series, own, _) in enumerate(curve for curve in curves if curve.diverged):
        text = f"▲{series.letter.removeprefix('▲')} diverged"
        x = min(plot.column(len(own)), size[0] - plot.right - len(text))
        plot.grid.put(x, y % plot.rows, text, f"{series.style} bold")
    return plot.grid.lines()


def ratio_chart(
    curves: Sequence[tuple[ChartedRun, Attempt]], width: int, height: int, *, ascii: bool = False
) -> list[Line]:
    """Each layer's update ratio. The input has none."""
    series = []
    for one, attempt in curves:
        if attempt.update_ratios is not None:
            ratios = np.append(math.nan, attempt.update_ratios)
            figures = dict.fromkeys(("activation_std", "update_ratio"), ratios)
            series.append(replace(one, run=replace(one.run, figures=figures, trials=1)))
    return Chart(series, "update_ratio", width, height, ascii=ascii).lines() if series else []


def _smoothed(losses: Array, steps: int) -> Array:
    """The mean over the last twentieth of the steps, since one batch's loss is noisy."""
    totals = np.append(0, losses.cumsum())
    ends = np.arange(1, len(losses) + 1)
    starts = np.maximum(0, ends - max(1, steps // 20))
    means = (totals[ends] - totals[starts]) / (ends - starts)
    return np.append(means, np.full(max(2, steps) - len(means), math.nan))
