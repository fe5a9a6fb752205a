"""A chart of one figure against a script's updates."""

import math
from collections.abc import Sequence

import numpy as np

from ...engine.arrays import Array
from .axis import Axis
from .plot import Plot


def course_plot(
    steps: Sequence[int], values: Array, size: tuple[int, int], style: str, ascii: bool
) -> Plot:
    """A position in it is a step. The axis is logarithmic where the values span a decade."""
    known = values[np.isfinite(values) & (values != 0)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    axis = Axis.covering([values], log=True) if high > 10 * low > 0 else Axis.around(low, high)
    last = max(1, steps[-1] if steps else 0)
    plot = Plot(axis.ticks, "step", range(last + 1), size, ascii=ascii)
    if plot.has_room and steps:
        across = np.linspace(0, last, min(last + 1, 2 * plot.columns))
        heights = np.interp(across, steps, axis.heights(values).clip(0, 1), right=math.nan)
        plot.line(heights, "*", style)
    return plot
