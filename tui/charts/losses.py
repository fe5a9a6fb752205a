"""The charts of a race, with a labelled line for each scheme."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...engine.arrays import Array
from ...engine.results.race import Attempt
from .axis import Axis
from .cells import Line
from .lines import Chart, ChartedRun
from .plot import Plot

_RANGE = 0.01, 10.0
"""What is worth seeing of a cross-entropy. A line beyond it runs along the edge."""


def loss_chart(
    curves: Sequence[tuple[ChartedRun, Attempt]],
    steps: int,
    width: int,
    height: int,
    *,
    ascii: bool = False,
) -> list[Line]:
    """An attempt that is still running ends short of `steps`."""
    curves = sorted(curves, key=lambda curve: curve[0].selected)
    losses = [_smoothed(attempt.losses, steps) for _, attempt in curves]
    axis = Axis.covering(losses, log=True)
    plot = Plot(axis.ticks, "step", range(steps + 1), (width, height), ascii=ascii)
    if not plot.has_room:
        return plot.grid.lines()
    ends = []
    for (series, attempt), values in zip(curves, losses, strict=True):
        heights = axis.heights(values).clip(0, 1)
        plot.line(heights, *series.pen)
        if len(attempt.losses) and not attempt.diverged:
            ends.append((heights[len(attempt.losses) - 1], series.badge[0]))
    plot.label(ends[::-1])
    for y, (series, attempt) in enumerate(curve for curve in curves if curve[1].diverged):
        text = f"▲{series.letter} diverged"
        x = min(plot.column(len(attempt.losses)), width - plot.right - len(text))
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
    totals = np.append(0, losses.clip(*_RANGE).cumsum())
    ends = np.arange(1, len(losses) + 1)
    starts = np.maximum(0, ends - max(1, steps // 20))
    means = (totals[ends] - totals[starts]) / (ends - starts)
    return np.append(means, np.full(max(2, steps) - len(means), math.nan))
