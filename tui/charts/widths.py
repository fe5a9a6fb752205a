"""A chart of how each layer's figure grows with the width, with both axes logarithmic."""

import math
from collections.abc import Sequence

import numpy as np

from ...engine.results.scaling import Fold
from ..plain import shown
from .axis import Ticks
from .cells import Line, last_part
from .plot import Plot

_STRAYS = 0.25  # the slope from which a culprit is named on a chart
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
    first = next((fold for fold in folds if fold.fault), None)
    ordered = sorted(folds, key=lambda fold: (fold == selected, fold == first, bool(fold.fault)))
    lines = [(f, np.log2(np.maximum(g, 1e-300))) for f in ordered if (g := f.growth(figure))]
    octaves = np.concatenate([[-_LEAST_OCTAVES, _LEAST_OCTAVES], *(line for _, line in lines)])
    low, high = math.floor(octaves.min() + 0.1), math.ceil(octaves.max() - 0.1)

    def ticks(rows: int) -> Ticks:
        apart = math.ceil((high - low) / max(1, (rows - 1) // 2))
        return [
            ((k - low) / (high - low), _times(k)) for k in range(low, high + 1) if k % apart == 0
        ]

    def style(fold: Fold) -> str:
        if fold in (selected, first):
            return "series0 bold" if fold == selected else "series5 bold"
        return "series1" if fold.fault else "dim"

    shares = [math.log(w / widths[0]) / math.log(widths[-1] / widths[0]) for w in widths]
    room = max(1, min(width // 3 - 1, 2 + max(len(fold.title) for fold in folds)))
    plot = Plot(
        ticks, "width", widths, (width, height), shares=shares, longest_label=room, ascii=ascii
    )
    if not plot.has_room:
        return plot.grid.lines()
    for fold, line in lines:
        heights = (np.interp(np.linspace(0, 1, 25), shares, line) - low) / (high - low)
        marker = "o" if fold == selected else "x" if fold.fault else "."
        plot.line(heights.clip(0, 1), marker, style(fold))
    # Each rule's first culprit is named, but not on a chart where it behaves.
    culprits = {fold.fault: fold for fold in reversed(folds) if fold.fault}.values()
    named = [selected, *(fold for fold in culprits if abs(fold.slope(figure) or 0) > _STRAYS)]
    ends = [(fold, (line[-1] - low) / (high - low)) for fold, line in lines[::-1] if fold in named]
    plot.label([(end, (_label(fold, room, ascii), style(fold))) for fold, end in ends])
    return plot.grid.lines()


def _label(fold: Fold, room: int, ascii: bool) -> str:
    """Where room is short, the number of layers goes before any of the name does."""
    mark, title = "✕ " if fold.fault else "", fold.title
    if len(mark + title) > room:
        title = title.removesuffix(f" ×{len(fold.layers)}")
    return mark + last_part(shown(title, ascii), room - len(mark))


def _times(octave: int) -> str:
    sign, factor = "×" if octave >= 0 else "÷", 2.0 ** min(abs(octave), 1000)
    return sign + (f"{factor:.0f}" if factor < 1e4 else f"{factor:.0e}")
