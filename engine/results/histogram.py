"""Histograms that work across the whole float64 range, with exact zeros counted apart."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..notation import syntax
from .formats import typed

TENSORS = ("activation", "preactivation", "gradient", "weight")
BINS = 64
HISTOGRAM_AXES = ("fixed", "shared", "depth", "own")
"""One linear axis, one of log magnitude, that with a row for each layer, or each scheme's own."""

read_tensor = syntax.choice(*TENSORS, **{f"{name}s": name for name in TENSORS})
read_bins = syntax.whole(1, 10_000)

_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False, slots=True)
class Histogram:
    """Equal bins from `low` to `high` over the values that are finite and not zero.

    Zeros are left out because ReLU's spike of them would flatten everything else.
    """

    low: float
    high: float
    counts: Array
    zeros: int
    not_finite: int

    @classmethod
    def of(cls, values: Array, bins: int = BINS) -> "Histogram":
        flat = values.reshape(-1)
        low, high = float(flat.min()), float(flat.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            flat = flat[np.isfinite(flat)]
            low, high = float(flat.min(initial=0)), float(flat.max(initial=0))
        zeros = int(np.count_nonzero(flat == 0)) if low <= 0 <= high else 0
        if low == high:  # equal values get a range around them
            room = max(abs(low) / 2, math.ulp(0)) if low else 1.0
            low, high = max(low - room, -sys.float_info.max), min(high + room, sys.float_info.max)

        # Counting in units of the largest magnitude keeps the width of the range finite.
        unit = max(-low, high)
        start = low / unit
        per_unit = bins / (high / unit - start)
        counts = np.zeros(bins + 1, np.int64)
        for first in range(0, flat.size, _BLOCK):
            index = np.divide(flat[first : first + _BLOCK], unit, dtype=np.float64)
            index -= start
            index *= per_unit
            counts += np.bincount(index.astype(np.intp), minlength=bins + 1)
        if zeros:
            counts[int(-start * per_unit)] -= zeros
        counts[-2] += counts[-1]  # the last bin includes its upper edge
        return cls(low, high, counts[:-1].astype(np.uint32), zeros, values.size - flat.size)

    @property
    def total(self) -> int:
        return int(self.counts.sum()) + self.zeros + self.not_finite

    @property
    def edges(self) -> list[float]:
        unit = max(-self.low, self.high)
        inner = np.linspace(self.low / unit, self.high / unit, len(self.counts) + 1)[1:-1] * unit
        return [self.low, *np.clip(inner, self.low, self.high).tolist(), self.high]

    def resampled(self, columns: int) -> Array:
        """The counts spread over another number of equal bins."""
        running = np.concatenate([[0], np.cumsum(self.counts)])
        at = np.linspace(0, len(self.counts), columns + 1)
        return np.asarray(np.diff(np.interp(at, np.arange(len(running)), running)))

    @np.errstate(all="ignore")
    def shares(self, edges: Array) -> Array:
        """Of the counted values between other edges, taking each bin to be evenly filled."""
        unit = max(-self.low, self.high)
        own = np.linspace(self.low / unit, self.high / unit, len(self.counts) + 1)
        running = np.concatenate([[0], np.cumsum(self.counts)]) / self.counts.sum()
        return np.asarray(np.diff(np.interp(edges / unit, own, running)))

    def to_dict(self, edges: bool = True) -> dict[str, Any]:
        """Without `edges` it has only the outer two, which makes it a tenth of the size."""
        return {
            **({"edges": self.edges} if edges else {"low": self.low, "high": self.high}),
            "counts": self.counts.tolist(),
            "zeros": self.zeros,
            "not_finite": self.not_finite,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Histogram":
        low, high = float(stored["low"]), float(stored["high"])
        counts = np.array([typed(count, int) for count in stored["counts"]], np.uint32)
        zeros, not_finite = typed(stored["zeros"], int), typed(stored["not_finite"], int)
        if not (low < high and len(counts) and min(zeros, not_finite) >= 0):
            raise ValueError("not a histogram")
        return cls(low, high, counts, zeros, not_finite)
