"""A chart's vertical axis: its range, its ticks, and where a value falls on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np

from ...engine.arrays import Array

Ticks = list[tuple[float, str]]
"""Each one's height, from 0 to 1, and its label."""

_LIMIT_REACH = 6  # a format's limit within this many decades of the data is brought into view
_TALL_DECADE = 9  # rows, from which it has ticks at 2 and 5 as well
_FEW_DECADES = 3  # up to which the axis may end at a 2 or a 5
_HAIR = 0.02  # decades past a round value that are not worth a longer axis


@dataclass(frozen=True)
class Axis:
    """On a log axis `low` and `high` are exponents."""

    log: bool
    low: float
    high: float

    @classmethod
    def covering(cls, series: Iterable[Array], log: bool, limits: Iterable[float] = ()) -> "Axis":
        values = np.concatenate([np.empty(0), *series])
        values = values[np.isfinite(values)]
        if not log:
            low, high = float(values.min(initial=0)), float(values.max(initial=1))
            return cls(log, math.floor(low + 0.05), math.ceil(high))
        sizes = np.abs(values[values != 0])
        low, high = (math.log10(sizes.min()), math.log10(sizes.max())) if len(sizes) else (0, 0)
        for limit in map(math.log10, limits):
            if low - _LIMIT_REACH < limit < high + _LIMIT_REACH:
                low, high = min(low, limit), max(high, limit)
        low, high = low + _HAIR, high - _HAIR
        bottom, top = math.floor(low), math.ceil(high)
        if 1 < top - bottom <= _FEW_DECADES:
            marks = _round_exponents(bottom, top)
            ends = max(m for m in marks if m <= low), min(m for m in marks if m >= high)
            if ends[1] - ends[0] > 0.99:  # on less than a decade, a flat line would look steep
                return cls(log, *ends)
        return cls(log, bottom, top) if top > bottom else cls(log, bottom - 1, bottom + 1)

    @classmethod
    def around(cls, low: float, high: float) -> "Axis":
        """A linear one with round ends, on which noise of a few percent does not look steep."""
        span = max(high - low, max(-low, high) / 5) or 1.0
        step = round_step(span / 4, 10.0 ** math.floor(math.log10(span / 4)))
        middle = (low + high) / 2
        ends = math.floor((middle - span / 2) / step), math.ceil((middle + span / 2) / step)
        return cls(False, ends[0] * step, ends[1] * step)

    @np.errstate(all="ignore")
    def heights(self, values: Array) -> Array:
        """0 at the bottom and 1 at the top; ±inf for inf, and for 0 on a log axis."""
        positions = np.log10(np.abs(values)) if self.log else values
        return np.asarray((positions - self.low) / (self.high - self.low))

    def ticks(self, rows: int) -> Ticks:
        """They are at least two rows apart where there is room."""
        span = self.high - self.low
        step = round_step(
            span / max(1, (rows - 1) // 2),
            1 if self.log else 10.0 ** math.floor(math.log10(span) - 1),
        )
        steps = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        values = [k * step for k in steps]
        if self.log and rows >= _TALL_DECADE * span:
            values = _round_exponents(self.low, self.high)
        for end in (self.low, self.high):  # an end far from every round value is a tick too
            if all(abs(end - value) / span * rows >= 1.5 for value in values):
                values.append(end)
        return [((value - self.low) / span, self._label(value)) for value in values]

    def _label(self, value: float) -> str:
        if not self.log:
            return f"{value:.3g}"
        power, digit = math.floor(value), round(10 ** (value % 1))
        return f"{digit * 10.0**power:g}" if abs(power) <= 2 else f"{digit}e{power:+03d}"


def _round_exponents(low: float, high: float) -> list[float]:
    """The logarithms of 1, 2, 5, 10, 20, … from `low` to `high`."""
    powers = range(math.floor(low), math.floor(high) + 1)
    exponents = (power + math.log10(digit) for power in powers for digit in (1, 2, 5))
    return [exponent for exponent in exponents if low <= exponent <= high]


def round_step(least: float, unit: float = 1) -> float:
    """The first of 1, 2, 5, 10, 20, … units that is at least `least`."""
    steps = (unit * digit * 10**power for power in count() for digit in (1, 2, 5))
    return float(next(step for step in steps if step >= least))
