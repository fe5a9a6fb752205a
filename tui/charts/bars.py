"""A histogram on a labelled axis, drawn from block characters.

plotext takes 22 ms for one, and a step of the cursor redraws up to seven.
"""

import numpy as np

from ...engine.arrays import Array
from ...engine.numbers import percent, short
from ...engine.results.histogram import Histogram
from .cells import Grid, Line, fitted, spread

_BLOCKS = " ▁▂▃▄▅▆▇█"
_LEAST_PEAK = 2.5
"""Times an even spread, which a bar on a given axis must reach to fill the height."""
_WORTH_A_WORD = 0.05  # of the values, off the axis
_NOTHING = 1e-9  # of the peak; what is left of a histogram that is far wider than the axis


def bars(
    histogram: Histogram,
    width: int,
    height: int,
    style: str,
    axis: tuple[float, float] | None = None,
    remark: str = "",
) -> list[Line]:
    """The bars, then their range. Zeros are not among the bars: `apart` counts them.

    On an `axis` that is given, values may shrink into a spike, or spread thin and leave it. A
    `remark` then goes into the upper corner.
    """
    if width < 1 or height < 2:
        return []
    rows = height - 1
    if not histogram.counts.any():
        what = "all zeros" if histogram.zeros == histogram.total else "no finite values but zeros"
        what = what if histogram.zeros else "all inf or nan"
        return [*[[]] * (rows // 2), fitted([(what.center(width), "dim")], width)]
    if not axis:
        lines = [[(row, style)] for row in block_rows(histogram.resampled(width), rows)]
        return [*lines, _range(histogram.low, histogram.high, width)]

    shares = histogram.shares(np.linspace(*axis, width + 1))
    grid = Grid(width, rows)
    for y, row in enumerate(block_rows(shares, rows, _LEAST_PEAK / width)):
        grid.put(0, y, row, style)
    remarks = [(remark, "dim")] if remark else []
    if (beyond := 1 - float(shares.sum())) >= _WORTH_A_WORD:
        text = f"{percent(round(beyond, 2))} off" + (" the axis" if width > 20 else "")
        left, right = (
            "◀ " if histogram.low < axis[0] else "",
            " ▶" if histogram.high > axis[1] else "",
        )
        remarks.insert(0, (left + text + right, f"{style} bold"))
    for y, (text, look) in enumerate(remarks):
        grid.put(max(0, width - len(text)), y, text, look)
    return [*grid.lines(), _range(*axis, width)]


def block_rows(counts: Array, rows: int, least_peak: float = 0) -> list[str]:
    """Bars from the top down. Any value at all gets the lowest block, so that the tails show."""
    heights = counts / max(counts.max(), least_peak)
    eighths = [max(round(8 * rows * c), c > _NOTHING) for c in heights.tolist()]
    return [
        "".join(_BLOCKS[min(8, max(0, e - 8 * row))] for e in eighths)
        for row in reversed(range(rows))
    ]


def _range(low: float, high: float, width: int) -> Line:
    digits = 2 if width >= 18 else 1
    left, right = (f"{x:.0f}" if 9.5 <= abs(x) < 1e4 else short(x, digits) for x in (low, high))
    room = width - len(left) - len(right)
    if (
        low < 0 < high
        and len(left) < (zero := int(width / (1 - high / low))) < width - len(right) - 1
    ):
        left = left.ljust(zero) + "0"
    return spread([(left if room > 0 else "", "dim")], [(right, "dim")], width)


def apart(histogram: Histogram) -> str:
    """The shares of the values that the bars leave out."""
    counts = {"zero": histogram.zeros, "inf/nan": histogram.not_finite}
    shares = {name: count / histogram.total for name, count in counts.items() if count}
    return ", ".join(f"{'<1%' if s < 0.005 else f'{s:.0%}'} {name}" for name, s in shares.items())
