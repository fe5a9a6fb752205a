"""Comparing by figures alone, which is all that a saved result of `check` or `run` keeps.

The other side is then reduced to the same figures, so that both have lost the same.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from ..arrays import Shape
from ..checkpoints.readers.stored import Stored
from ..kernel import Kernel
from ..results.statistics import Moments
from ..schemes.distributions import Normal, TruncatedNormal, Uniform
from ..weights.dtypes import rounding_of
from ..weights.matching import has_moments, has_range
from ..weights.summary import Summary, together
from .pairing.slices import Slice
from .samples import Sample
from .starts import StartingValues

FiguresOf = Callable[[Stored, Shape], Summary]
"""Those of a tensor, or of the block of a stack that has this index."""

_UNIFORM_REACH, _NORMAL_REACH = 1.85, 6.5
"""How many stds the extremes of such values may lie from their middle."""
_ZEROS, _TELLING = 0.25, 256
"""A difference in the share of zeros that chance does not explain, among so many values."""


@dataclass(frozen=True, eq=False)
class Sketch(Sample):
    """Of its values, `matrix` holds only the two extremes."""

    figures: Summary = field(kw_only=True)
    dtype: str = field(kw_only=True)
    copies = 1
    orthogonal = None

    @property
    def size(self) -> int:
        return self.figures.size

    @property
    def summary(self) -> Summary:
        return self.figures

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.figures.mean, self.figures.std, self.figures.rms)

    @cached_property
    def kurtosis(self) -> float:
        """Far or lopsided extremes and many zeros allow heavy tails, and so a less certain std."""
        values = self.figures
        ends = values.mean - values.low, values.high - values.mean
        reach = sum(ends) / 2 / values.std if values.std else 0
        if reach > _NORMAL_REACH or (reach > _UNIFORM_REACH and max(ends) > 2 * min(ends)):
            return (max(ends) / values.std) ** 2
        return (1.8 if reach < _UNIFORM_REACH else 3) * self.size / max(1, self.size - values.zeros)

    @cached_property
    def families(self) -> set[str]:
        """The kinds of distribution that could give both its std and its extremes."""
        values, kernel = self.figures, Kernel((self.size,))
        if not (self.finite and values.std):
            return set()
        middle, half = (values.low + values.high) / 2, (values.high - values.low) / 2
        bounded = Uniform(values.low, values.high), TruncatedNormal(middle, half / 2)
        found = {x.name for x in bounded if has_moments(values, x, kernel, self.dtype)}
        normal = Normal(values.mean, values.std)
        return found | ({normal.name} if has_range(values, normal, self.dtype) else set())

    @property
    def reproducible(self) -> bool:
        return self.constant or bool(self.families and self.figures.zeros < _ZEROS * self.size)

    def is_shaped_unlike(self, other: Sample, leeway: float) -> bool:
        assert isinstance(other, Sketch)
        zeros = abs(self.figures.zeros / self.size - other.figures.zeros / other.size)
        known = bool(self.families and other.families)
        unlike = known and self.families.isdisjoint(other.families)
        return self.size >= _TELLING and (unlike or zeros > _ZEROS)


@dataclass(frozen=True, eq=False)
class SketchedValues(StartingValues):
    """A part of a tensor, such as one gate, goes by the figures of the whole."""

    figures_of: FiguresOf = field(kw_only=True)
    padding = tap = None

    def _sample(self, sections: Sequence[Sequence[Slice]]) -> Sketch:
        values = together([reduce(_added, map(self._figures, section)) for section in sections])
        ends = [values.low, values.high if values.finite == values.size else math.nan]
        plain = np.array([ends]), rounding_of(self._dtype), self._of_kernel
        return Sketch(*plain, figures=values, dtype=self._dtype)

    def _figures(self, piece: Slice) -> Summary:
        block = tuple(position for position in piece.index if isinstance(position, int))
        whole = self.figures_of(piece.tensor, block)
        share = piece.size / whole.size
        counts = math.ceil((whole.size - whole.finite) * share), round(whole.zeros * share)
        return replace(whole, size=piece.size, nans=counts[0], infinities=0, zeros=counts[1])


def _added(a: Summary, b: Summary) -> Summary:
    """Of the sum of two tensors that were drawn independently."""
    spread = a.mean + b.mean, math.hypot(a.std, b.std), a.low + b.low, a.high + b.high
    return Summary(a.size, *spread, nans=max(a.nans, b.nans), zeros=min(a.zeros, b.zeros))
