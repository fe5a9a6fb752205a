"""What a run's updates do to one parameter, judged on an evenly spaced sample of its values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array

_SAMPLE = 1024
_IDLE = 1e-3
"""The share of its own peak below which a rate is as good as zero."""


def sample_of(values: Any) -> Any:
    """From any framework's tensor. The stride is odd, so that it does not stay in one column."""
    flat = values.reshape(-1)
    return flat[:: flat.shape[0] // _SAMPLE | 1]


def update_ratio(change: float, size: float) -> float:
    """A change's norm over its parameter's, which for one that started at zero is its norm now."""
    return change and change / (size or change)


@dataclass(eq=False)
class Motion:
    held: bool | None = None
    """Whether an optimizer holds it; None if there is no optimizer."""
    updates: int = 0
    idle: int = 0
    """For how many of the latest updates its rate has been as good as zero."""
    peak_rate: float = 0.0
    warming: bool = False
    """Whether its rate was still rising at the last update."""
    uncleared: int = 0
    """How many updates got a gradient that an earlier one had used already."""
    cleared: int = 0
    """How many came after its gradient had been cleared."""
    dropped: int = 0
    """How many got the gradient of only the last of their batches."""
    spoilt: int | None = None
    """The step at which finite values and a finite gradient made an update that was not."""
    site: str = ""
    """The line that updates it."""
    _pushed: Any = np.False_
    _moved: Any = np.False_

    def push(self, gradient: Array) -> None:
        self._pushed = self._pushed | (gradient != 0)

    @np.errstate(all="ignore")
    def update(self, before: Array, after: Array, gradient: float, rate: float | None) -> float:
        """Takes the samples around an update and the gradient's norm, and returns its ratio."""
        self._moved = self._moved | (before != after)
        size, change = (float(np.linalg.norm(x.astype(float))) for x in (before, after - before))
        if self.spoilt is None and math.isfinite(size + gradient) and not math.isfinite(change):
            self.spoilt = self.updates
        if rate is not None:
            self.warming = self.updates > 0 and rate > self.peak_rate
            self.peak_rate = max(self.peak_rate, rate)
            self.idle = 0 if rate > _IDLE * self.peak_rate else self.idle + 1
        self.updates += 1
        return update_ratio(change, size)

    @property
    def pushed(self) -> bool:
        """Whether it has had a gradient."""
        return bool(self._pushed.any())

    @property
    def lost(self) -> float:
        """The share of the values that have had a gradient, and have never changed."""
        return float((self._pushed & ~self._moved).sum() / max(1, self._pushed.sum()))
