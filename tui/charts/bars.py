"""A histogram on its own labelled axis, drawn from block characters.

plotext takes 22 ms for one, and a step of the cursor redraws up to seven.
"""

from ...engine.arrays import Array
from ...engine.numbers import short
from ...engine.results.histogram import Histogram
from .cells import Line, fitted, spread

_BLOCKS = " ▁▂▃▄▅▆▇█"


def bars(histogram: Histogram, width: int, height: int, style: str) -> list[Line]:
    """The bars, then their range. Zeros are not among the bars: `apart` counts them."""
    if width < 1 or height < 2:
        return []
    rows = height - 1
    if not histogram.counts.any():
        what = "all zeros" if histogram.zeros == histogram.total else "no finite values but zeros"
        what = what if histogram.zeros else "all inf or nan"
        return [*[[]] * (rows // 2), fitted([(what.center(width), "dim")], width)]
    lines = [[(row, style)] for row in block_rows(histogram.resampled(width), rows)]
    return [*lines, _range(histogram, width)]


def block_rows(counts: Array, rows: int) -> list[str]:
    """Bars from the top down. Any value at all gets the lowest block, so that the tails show."""
    eighths = [max(round(8 * rows * c), c > 0) for c in (counts / counts.max()).tolist()]
    return [
        "".join(_BLOCKS[min(8, max(0, e - 8 * row))] for e in eighths)
        for row in reversed(range(rows))
    ]


def _range(histogram: Histogram, width: int) -> Line:
    digits = 2 if width >= 18 else 1
    edges = histogram.low, histogram.high
    low, high = (f"{edge:.0f}" if 9.5 <= abs(edge) < 1e4 else short(edge, digits) for edge in edges)
    room = width - len(low) - len(high)
    if histogram.low < 0 < histogram.high:
        zero = int(width / (1 - histogram.high / histogram.low))
        if len(low) < zero < width - len(high) - 1:
            low = low.ljust(zero) + "0"
    return spread([(low if room > 0 else "", "dim")], [(high, "dim")], width)


def apart(histogram: Histogram) -> str:
    """The shares of the values that the bars leave out."""
    counts = {"zero": histogram.zeros, "inf/nan": histogram.not_finite}
    shares = {name: count / histogram.total for name, count in counts.items() if count}
    return ", ".join(f"{'<1%' if s < 0.005 else f'{s:.0%}'} {name}" for name, s in shares.items())
