"""The microscope's parts: an activation over its inputs, a map of units, and the arithmetic."""

import math

import numpy as np

from ...engine.arrays import Array
from ...engine.network.activations import Activation
from ...engine.numbers import short
from ...engine.results.histogram import Histogram
from ...engine.simulation.closeups import Term, total
from .axis import round_step
from .bars import bars
from .cells import Grid, Line, spread
from .trace import trace

_REACH = 4
"""The least that the axis reaches each way, so that inputs can be seen to shrink."""
_LEFT = 3  # columns for the ticks
_SHADES = " ░▒▓█!"
ARITHMETIC_WIDTH = 34


@np.errstate(all="ignore")
def curves(
    activation: Activation, inputs: Histogram, width: int, height: int, style: str, ascii: bool
) -> list[Line]:
    """f and f′, and beneath them on the same axis the histogram of their inputs."""
    steep = max(1, round(abs(activation.profile.slope)))  # a fast sine is seen from closer by
    largest = min(0.6 * max(-inputs.low, inputs.high), 1e300)  # the bulk, without the last tail
    reach = _REACH / steep
    if widened := largest > 1.5 * reach:
        reach = round_step(largest, 10.0 ** math.floor(math.log10(largest)))
    columns, under = width - _LEFT, max(2, (height + 1) * 3 // 8)
    value, slope = np.broadcast_arrays(*activation(np.linspace(-reach, reach, 2 * columns + 1)))
    # A function without limits is drawn as it looks at the least reach, or its slope would vanish.
    shrunk = float(max(1, np.abs(value).max() / _REACH)) if widened else 1
    slope = slope / steep
    low = -1 if min(value.min() / shrunk, slope.min()) < -0.4 else 0
    high = 2 if max(value.max() / shrunk, slope.max()) > 1.2 and not low else 1

    grid = Grid(width, rows := height - under - 1)
    for y in range(rows):
        grid.put(_LEFT - 1, y, "│", "frame")
    for tick in dict.fromkeys((0, low, 1)):
        y = rows - 1 - min(rows - 1, int(rows * (tick - low) / (high - low)))
        grid.put(0, y, f"{tick:2}", "dim")
        grid.put(_LEFT - 1, y, "┤", "frame")
    for values, marker, colour in (slope, ".", "class0"), (value / shrunk, "*", "bold"):
        heights = ((values - low) / (high - low)).round(4)
        heights[~(abs(heights - 0.5) < 0.52)] = math.nan
        for x, y, mark in trace(heights.clip(0, 1), columns, rows, marker if ascii else "braille"):
            grid.draw(_LEFT + x, y, mark, colour)
    name = activation.name + (f"÷{short(shrunk, 2)}" if shrunk > 1 else "")
    legend = spread(
        [(name, "bold")], [(f" slope÷{steep}" if steep > 1 else " slope", "class0")], columns
    )
    histogram = bars(inputs, columns, under, style, (-reach, reach))
    return [[(" " * _LEFT, ""), *legend], *grid.lines()] + [
        [(lead, "dim"), *line]
        for lead, line in zip([*["   "] * (len(histogram) - 1), "in "], histogram, strict=True)
    ]


def unit_map(shades: Array, width: int, height: int, style: str) -> list[Line]:
    """A column for each unit and a row for each example, as many as there is room for."""
    examples, units = shades.shape
    wide, tall = max(1, min(4, width // units)), max(1, min(2, (height - 1) // examples))
    rows = ("".join(_SHADES[shade] * wide for shade in row[:width]) for row in shades.tolist())
    heading = "units across, examples down" if width >= 27 else "example × unit"
    return [[(heading, "dim")], *([(row, style)] for row in rows for _ in range(tall))][:height]


def arithmetic(terms: tuple[Term, ...], measured: tuple[float, float], height: int) -> list[Line]:
    """The factors on the variance, forward and back. Those past the height are left out."""

    def row(name: str, values: tuple[float, float], style: str = "") -> Line:
        texts = (f"{x:,}" if isinstance(x, int) else short(x) for x in values)
        return spread(
            [(name, style or "dim")], [(f"{x:>9}", style) for x in texts], ARITHMETIC_WIDTH
        )

    signs = ["+" if term.adds else "×" if index else " " for index, term in enumerate(terms)]
    rows = [row(f"{sign} {term.name}", term[1:3]) for sign, term in zip(signs, terms, strict=True)]
    if len(rows) > (room := max(1, height - 3)):
        rows[room - 1 :] = [[(f"  {len(rows) - room + 1} more terms; z zooms", "dim")]]
    heading = spread([], [("signal→", "dim"), ("    ←grad", "dim")], ARITHMETIC_WIDTH)
    return [
        heading,
        *rows,
        row("= kept", total(terms), "bold"),
        row("  measured", measured),
    ]
