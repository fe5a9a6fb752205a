"""A chart of how each layer's figure grows with the width, with both axes logarithmic."""

import math
from collections.abc import Sequence

import numpy as np

from ...engine.results.scaling import Fold
from ..plain import spelt
from .cells import Grid, Line, fitted
from .trace import trace

SLOPES = (
    "Each figure is a slope against the width: 0 holds steady, and +1 doubles when the width does."
)

_X_LABEL = "width"
_STRAYS = 0.25
_LEAST_OCTAVES = 1
"""The axis reaches at least this far each way, so that a flat line looks flat."""


def width_chart(
    widths: Sequence[int],
    folds: Sequence[Fold],
    figure: str,
    width: int,
    height: int,
    *,
    selected: Fold | None = None,
    ascii: bool = False,
) -> list[Line]:
    """Each line starts at 1. The culprits and the selected one are labelled at their ends."""
    grid, rows = Grid(width, height), height - 1
    first = next((fold for fold in folds if fold.fault), None)
    ordered = sorted(folds, key=lambda fold: (fold == selected, fold == first, bool(fold.fault)))
    lines = [(f, np.log2(np.maximum(g, 1e-300))) for f in ordered if (g := f.growth(figure))]
    octaves = np.concatenate([[-_LEAST_OCTAVES, _LEAST_OCTAVES], *(line for _, line in lines)])
    low, high = math.floor(octaves.min() + 0.1), math.ceil(octaves.max() - 0.1)
    apart = math.ceil((high - low) / max(1, (rows - 1) // 2))
    ticks = {k: _times(k) for k in range(low, high + 1) if k % apart == 0}
    # Each rule's first culprit is named, but not on a chart where it behaves.
    culprits = {fold.fault: fold for fold in reversed(folds) if fold.fault}.values()
    named = [selected, *(fold for fold in culprits if abs(fold.slope(figure) or 0) > _STRAYS)]
    left = max(len(_X_LABEL), *map(len, ticks.values())) + 1
    right = min(width // 3, 3 + max(len(fold.title) for fold in folds))
    columns = width - left - right
    if rows < 2 or columns < 4:
        return grid.lines()

    def row(octave: float) -> int:
        dots, share = 1 if ascii else 4, min(max((octave - low) / (high - low), 0), 1)
        return rows - 1 - int(0.5 + share * (dots * rows - 1)) // dots

    for y in range(rows):
        grid.put(left - 1, y, "│", "frame")
    for octave, label in ticks.items():
        grid.put(0, row(octave), label.rjust(left - 1), "dim")
        grid.put(left - 1, row(octave), "┤", "frame")
    places = np.log(np.divide(widths, widths[0], dtype=float)) / math.log(widths[-1] / widths[0])
    grid.put(0, rows, _X_LABEL, "dim")
    free = left
    for label, place in zip(map(str, widths), places, strict=True):
        x = min(
            max(left, left + round(place * (columns - 1)) - len(label) // 2), width - len(label)
        )
        if x >= free:
            grid.put(x, rows, label, "dim")
            free = x + len(label) + 1

    def style(fold: Fold) -> str:
        if fold in (selected, first):
            return "series0 bold" if fold == selected else "series5 bold"
        return "series1" if fold.fault else "dim"

    for fold, line in lines:
        heights = (np.interp(np.linspace(0, 1, 25), places, line) - low) / (high - low)
        marker = "o" if fold == selected else "x" if fold.fault else "."
        for x, y, character in trace(
            heights.clip(0, 1), columns, rows, marker if ascii else "braille"
        ):
            # A cell has one colour, but it can keep the braille dots of the line beneath.
            if "\u2800" <= (beneath := grid.rows[y][left + x][0]) <= "\u28ff":
                character = chr(ord(character) | ord(beneath))
            grid.put(left + x, y, character, style(fold))

    drawn, vacant = grid.lines(), list(range(rows))
    for fold, line in reversed(lines):
        if vacant and fold in named:
            vacant.remove(y := min(vacant, key=lambda y: abs(y - row(line[-1]))))
            mark, title, room = " ✕ " if fold.fault else " ", fold.title, right - 3
            label = mark + (title if len(title) <= room else f"…{title[len(title) - room + 1 :]}")
            end = fitted([(spelt(label) if ascii else label, style(fold))], right)
            drawn[y] = fitted(drawn[y], width - right + 1)[:-1] + end
    return drawn


def _times(octave: int) -> str:
    sign, factor = "×" if octave >= 0 else "÷", 2.0 ** min(abs(octave), 1000)
    return sign + (f"{factor:.0f}" if factor < 1e4 else f"{factor:.0e}")
