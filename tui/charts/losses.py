"""A chart of the loss against the step, with a labelled line for each scheme."""

import math
from collections.abc import Sequence

import numpy as np

from ...engine.arrays import Array
from ...engine.results.race import Attempt
from .axis import Axis, round_step
from .cells import Grid, Line
from .lines import _ASCII_MARKERS, Series
from .trace import trace

_RANGE = 0.01, 10.0
"""What is worth seeing of a cross-entropy. A line beyond it runs along the edge."""


def loss_chart(
    curves: Sequence[tuple[Series, Attempt]],
    steps: int,
    width: int,
    height: int,
    *,
    ascii: bool = False,
) -> list[Line]:
    """An attempt that is still running ends short of `steps`."""
    grid, rows = Grid(width, height), height - 1
    curves = sorted(curves, key=lambda curve: curve[0].selected)
    losses = [_smoothed(attempt.losses, steps) for _, attempt in curves]
    axis = Axis.covering(losses, log=True)
    ticks = axis.ticks(rows)
    left = max(len(label) for _, label in ticks) + 1
    columns = width - left - 2
    if rows < 2 or columns < 4:
        return grid.lines()

    def row(share: float) -> int:
        dots = 1 if ascii else 4
        return rows - 1 - int(0.5 + share * (dots * rows - 1)) // dots

    def column(step: int) -> int:
        return left + round(step / steps * (columns - 1))

    for y in range(rows):
        grid.put(left - 1, y, "│", "frame")
    for share, label in ticks:
        grid.put(0, row(share), label.rjust(left - 1), "dim")
        grid.put(left - 1, row(share), "┤", "frame")
    apart = int(round_step(steps / max(1, columns // (len(str(steps)) + 4))))
    for step in range(0, steps + 1, apart):
        label = str(step)
        grid.put(min(column(step) - len(label) // 2, width - len(label)), rows, label, "dim")

    heights = [axis.heights(values).clip(0, 1) for values in losses]
    for (series, _), line in zip(curves, heights, strict=True):
        marker = _ASCII_MARKERS[series.slot % 6] if ascii else "braille"
        for x, y, character in trace(line, columns, rows, marker):
            grid.put(left + x, y, character, series.style + " bold" * series.selected)

    free, marked = set(range(rows)), 0
    for (series, attempt), line in zip(curves, heights, strict=True):
        if attempt.diverged:
            text = f"▲{series.letter} diverged"
            x = min(column(len(attempt.losses)), width - 2 - len(text))
            grid.put(x, marked % rows, text, f"{series.style} bold")
            marked += 1
        elif len(attempt.losses) and free:
            end = row(line[len(attempt.losses) - 1])
            free.remove(y := min(free, key=lambda other: abs(other - end)))
            grid.put(width - 1, y, *series.badge[0])
    return grid.lines()


def _smoothed(losses: Array, steps: int) -> Array:
    """The mean over the last twentieth of the steps, since one batch's loss is noisy."""
    totals = np.append(0, losses.clip(*_RANGE).cumsum())
    ends = np.arange(1, len(losses) + 1)
    starts = np.maximum(0, ends - max(1, steps // 20))
    means = (totals[ends] - totals[starts]) / (ends - starts)
    return np.append(means, np.full(max(2, steps) - len(means), math.nan))
