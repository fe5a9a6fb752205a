"""plotext turns a series of points into character cells."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...engine.arrays import Array

Cells = tuple[tuple[int, int, str], ...]
"""Column, row from the top, and character."""


def trace(heights: Array, width: int, height: int, marker: str, dotted: bool = False) -> Cells:
    """`heights` go from 0 to 1, evenly spaced from the left edge to the right; nan is a gap."""
    if dotted:  # one dot in every other cell
        xs = np.linspace(0, 1, max(2, width // 2))
        ys = np.interp(xs, np.linspace(0, 1, len(heights)), heights)
    else:
        xs, ys = _thinned(heights, 2 * width)
    return _drawn(xs.tobytes(), ys.tobytes(), width, height, marker, dotted)


def _thinned(heights: Array, most: int) -> tuple[Array, Array]:
    """About two points a column, and both ends of every unbroken stretch."""
    count = len(heights)
    edges = np.flatnonzero(np.diff(np.isnan(heights)))
    even = np.linspace(0, count - 1, min(count, most)).round().astype(int)
    kept = np.array(sorted({*even.tolist(), *edges[:most].tolist(), *(edges[:most] + 1).tolist()}))
    return kept / (count - 1), heights[kept]


@lru_cache(maxsize=128)
def _drawn(xs: bytes, ys: bytes, width: int, height: int, marker: str, dotted: bool) -> Cells:
    x, y = np.frombuffer(xs).tolist(), np.frombuffer(ys).tolist()
    if all(map(math.isnan, y)):
        return ()
    figure = _figure(width, height)
    figure.clear_data()
    figure.xlim(0, 1)
    figure.ylim(0, 1)
    (figure.scatter if dotted else figure.plot)(x, y, marker=marker)
    figure._build_matrix()
    rows = reversed(figure.monitor.matrix.marker)
    return tuple((x, y, c) for y, row in enumerate(rows) for x, c in enumerate(row) if c != " ")


@lru_cache(maxsize=4)
def _figure(width: int, height: int) -> Any:
    """A figure of our own, since other code may use plotext's. It is slow to make, so it stays."""
    from plotext._figure import _figure_class

    figure = _figure_class()
    figure._limit_size(False, False)
    figure.plot_size(width, height)
    figure.frame(False)
    figure.xticks([])
    figure.yticks([])
    figure._set_sizes()
    return figure
