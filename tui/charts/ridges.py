"""Histograms in rows over one axis of log magnitude, on which values visibly shrink or blow up."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...engine.arrays import Array
from ...engine.results.histogram import Histogram
from ...engine.results.run import Run
from .axis import Axis
from .bars import apart, block_rows
from .cells import Grid, Line, width_of
from .lines import ChartedRun

Ridge = tuple[Line, list[tuple[ChartedRun, Histogram | None]]]
"""A label, and the histograms that share its row, from the back to the front."""

_BELOW_LARGEST = 1e-3  # where nearly all of a tensor's magnitudes lie above


@lru_cache(maxsize=4)
def magnitude_axis(runs: tuple[Run, ...], tensor: str) -> Axis:
    """It covers every layer, so that it holds still while the cursor moves."""
    largest = np.array(
        [
            max(-histogram.low, histogram.high)
            for run in runs
            for (of, _), histogram in run.histograms.items()
            if of == tensor and histogram.counts.any()
        ]
    )
    return Axis.covering([largest, largest * _BELOW_LARGEST], log=True)


@np.errstate(all="ignore")
def magnitudes(histogram: Histogram, axis: Axis, columns: int) -> Array:
    """How many values have a magnitude in each column."""
    sizes = 10 ** np.linspace(axis.low, axis.high, columns + 1)
    shares = histogram.shares(sizes) - histogram.shares(-sizes)
    return np.asarray(np.nan_to_num(shares) * histogram.counts.sum())


def ridges(rows: Sequence[Ridge], axis: Axis, width: int, height: int) -> list[Line]:
    left = max(width_of(label) for label, _ in rows) + 1
    columns, tall = width - left - 2, max(1, (height - 1) // len(rows))
    if columns < 4:
        return []
    lines: list[Line] = []
    for label, histograms in rows:
        grid = Grid(columns + 2, tall)
        grid.put(0, tall - 1, "_" * columns, "frame")
        for series, histogram in histograms:
            if histogram:
                _draw(grid, series, histogram, axis)
        margins = [
            *[[(" " * left, "")]] * (tall - 1),
            [*label, (" " * (left - width_of(label)), "")],
        ]
        lines += [margin + line for margin, line in zip(margins, grid.lines(), strict=True)]
    scale = Grid(width, 1)
    scale.put(0, 0, "|value|", "dim")
    for share, text in axis.ticks(columns // 5):
        x = left + round(share * (columns - 1)) - len(text) // 2
        scale.put(min(max(x, left), width - len(text)), 0, text, "dim")
    return lines + scale.lines()


def _draw(grid: Grid, series: ChartedRun, histogram: Histogram, axis: Axis) -> None:
    """With its letter beside it, or at the end of the axis that its values have left by."""
    columns, floor = grid.width - 2, len(grid.rows) - 1
    counts = magnitudes(histogram, axis, columns)
    shown = np.flatnonzero(counts > 0.01 * counts.max())
    if counts.sum() < 0.01 * histogram.counts.sum() or not len(shown):
        above = histogram.not_finite or np.log10(max(-histogram.low, histogram.high)) > axis.high
        lost = apart(histogram) if not histogram.counts.any() else ""
        above = above and lost != "100% zero"
        text = f"{series.letter} {lost} ▶" if above else f"◀ {series.letter} {lost}"
        grid.put(columns + 2 - len(text) if above else 0, floor, text, series.style)
        return
    for y, row in enumerate(block_rows(counts, floor + 1)):
        for x in shown.tolist():
            grid.put(x, y, row[x].strip(), series.style)
    grid.put(int(shown[-1]) + 1, floor, *series.badge[0])
