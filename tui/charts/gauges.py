"""The columns of a row in a model's tree: a module's kind, its shape, and bars for its sizes."""

import math

import numpy as np

from ...engine.numbers import dimensions
from ...engine.results.run import Run
from .cells import Line, fitted, last_part, width_of

_GAUGES = {"activation_std": ("act", "series0"), "gradient_std": ("grad", "series1")}
_LEAST_DECADES = 3
"""That a full bar spans, so that the bars of a sound model look alike."""


class Gauges:
    """A bar is the logarithm of a std, between the model's smallest and its largest."""

    @np.errstate(all="ignore")
    def __init__(self, run: Run) -> None:
        self._run, self._shares = run, {}
        for figure in _GAUGES:
            logs = np.log10(run.figures[figure])
            if math.isnan(run.at("gradient_std", 0)):
                logs[0] = math.nan  # token ids, whose size says nothing
            known = logs[np.isfinite(logs)] if np.isfinite(logs).any() else np.zeros(1)
            self._shares[figure] = 1 + (logs - known.max()) / max(_LEAST_DECADES, np.ptp(known))

    def heading(self, width: int) -> Line:
        bars = [(f" {name:{_bar_width(width)}}", style) for name, style in _GAUGES.values()]
        return _row([], "type", "output", bars, width)

    def row(self, name: Line, kind: str, layer: int | None, indent: int, width: int) -> Line:
        """The name starts `indent` columns into a tree of this width."""
        shapes, size = self._run.shapes, _bar_width(width)
        shape = dimensions(shapes[layer], "×") if shapes and layer is not None else ""
        bars = [
            (f" {_bar(math.nan if layer is None else self._shares[figure][layer], size)}", style)
            for figure, (_, style) in _GAUGES.items()
        ]
        return _row(name, kind, shape, bars, width, indent)


def _bar_width(width: int) -> int:
    return 6 if width >= 52 else 4


def _bar(share: float, width: int) -> str:
    if not math.isfinite(share):
        return {math.inf: "inf", -math.inf: "0"}.get(share, "").ljust(width)
    halves = max(1, round(2 * width * share))
    return ("━" * (halves // 2) + "╸" * (halves % 2)).ljust(width)


def _row(name: Line, kind: str, shape: str, bars: Line, width: int, indent: int = 0) -> Line:
    """A long name takes the room of the kind first, and then that of the shape."""
    kind_width, shape_width = min(15, width // 5), min(13, max(1, width // 4 - 1))
    columns = [
        *fitted([(f" {kind}", "dim")], kind_width + 1),
        (f" {last_part(shape, shape_width):>{shape_width}}", "dim"),
    ]
    room = width - indent - width_of(bars)
    if width_of(name) > room - width_of(columns):
        left = room - width_of(name) - shape_width - 1
        columns = (
            [*fitted([(f" {kind}" if left > 3 else "", "dim")], left), columns[-1]]
            if left >= 0
            else []
        )
    return [*fitted(name, room - width_of(columns)), *columns, *bars]
