"""Whether two sets of values could be draws from one distribution.

Each test gives its surprise: −ln of the chance that two such draws would lie so far apart.
"""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ..arrays import Array
from ..results.statistics import Moments, moments
from ..weights.summary import Summary, summarize

SURPRISE = 18.0
"""The most that chance explains: 6 standard errors for a large tensor, or one case in 6.6e7."""

LEEWAY = 0.005
"""A relative difference that never counts, so that a std may be written with three digits."""

_THRESHOLDS = 4.0  # ln of how many independent ones the counts are taken at
_STEPS = np.linspace(0, 1, 24)
_ROWS = 64  # how many are checked for orthogonality
_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class Sample:
    matrix: Array
    """Inputs × units."""
    rounding: float
    """The relative error that its dtype adds."""
    of_kernel: bool = False

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.matrix, axis=None)

    @property
    def size(self) -> int:
        return self.matrix.size

    @property
    def low(self) -> float:
        return float(self.ordered[0])

    @property
    def high(self) -> float:
        return float(self.ordered[-1])

    @property
    def finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @cached_property
    @np.errstate(all="ignore")
    def moments(self) -> Moments:
        if self.finite and self.low == self.high:
            return Moments(self.low, 0.0, abs(self.low))
        return moments(self.ordered)

    @property
    def constant(self) -> bool:
        """Whether one value was given to all. A few can be equal by chance, and one always is."""
        if self.low != self.high:
            return False
        if self.rounding > 1e-4:
            return self.size > 4 or self.low == 0
        return self.size > 1 or np.float32(f"{self.low:.1e}") == np.float32(self.low)

    @property
    def summary(self) -> Summary:
        return summarize([self.ordered])

    @property
    def reproducible(self) -> bool:
        """Whether a draw can be expected to start as it does."""
        return self.finite

    def is_shaped_unlike(self, other: "Sample", leeway: float) -> bool:
        return _by_counts(self, other, leeway) > SURPRISE + _THRESHOLDS

    @cached_property
    def kurtosis(self) -> float:
        mean, std, _ = self.moments
        if not std:
            return 3.0
        blocks = (self.ordered[start : start + _BLOCK] for start in range(0, self.size, _BLOCK))
        squares = (np.square((block.astype(float) - mean) / std) for block in blocks)
        return math.fsum(float(square @ square) for square in squares) / self.size

    @cached_property
    def copies(self) -> int:
        """How often each draw was used, with either sign, as in a mirrored or a tiled kernel."""
        ends = np.abs(np.concatenate([self.ordered[:512], self.ordered[-512:]]))
        if self.size > 1024:  # the smaller ones have copies that were cut off
            ends = ends[ends > max(abs(self.ordered[512]), abs(self.ordered[-513]))]
        else:
            ends = np.abs(self.ordered)
        counts = np.unique(ends[ends > 0], return_counts=True)[1]
        return int(reduce(math.gcd, counts.tolist())) if len(counts) > 1 else 1

    @cached_property
    @np.errstate(all="ignore")
    def orthogonal(self) -> bool | None:
        """Whether its rows or its columns are orthogonal and of one length; None if unclear.

        The products of k normal rows of length n miss that by about 1/√n each, and all k(k+1)/2
        of them are within a share ε of that with a chance near ε to the power of their number.
        """
        live = self.matrix.any(axis=1)  # a delta-orthogonal kernel has zeros around its centre
        rows = self.matrix if live.all() else self.matrix[live]
        rows = rows if len(rows) <= rows.shape[1] else rows.T
        if len(rows) < 2 or not self.finite:
            return None
        rows = rows[:: math.ceil(len(rows) / _ROWS)].astype(float) / max(-self.low, self.high)
        count, length = rows.shape
        products = rows @ rows.T
        miss = products / np.diagonal(products).mean() - np.eye(count)
        share = float(np.linalg.norm(miss)) / count * math.sqrt(length)
        if share < min(0.1, math.exp(-SURPRISE / (count * (count + 1) / 2 - 1))):
            return True
        return False if share > 0.2 and self.rounding < 0.01 else None


def difference(a: Sample, b: Sample) -> str | None:
    """The plainest way in which they differ: finite, constant, mean, std or shape."""
    if not (a.finite and b.finite):
        same = np.array_equal(a.ordered, b.ordered, equal_nan=True)
        return None if same else "finite"
    leeway = max(LEEWAY, a.rounding + b.rounding)
    if a.constant or b.constant:
        return "constant" if _by_constant(*((a, b) if a.constant else (b, a)), leeway) else None
    if max(_by_std(a, b, leeway), _by_bounds(a, b, leeway)) > SURPRISE:
        return "std"
    # An orthogonal matrix has its sum of squares exactly.
    if (
        not math.isclose(a.moments.rms, b.moments.rms, rel_tol=leeway)
        and a.orthogonal
        and b.orthogonal
    ):
        return "std"
    if _by_mean(a, b, leeway) > SURPRISE:
        return "mean"
    # Quantized values sit on a few levels, which says nothing of how they were drawn.
    if leeway < 0.02 and a.is_shaped_unlike(b, leeway):
        return "shape"
    return None


def _draws(a: Sample, b: Sample) -> float:
    return min(a.size / a.copies, b.size / b.copies)


def _by_constant(fixed: Sample, other: Sample, leeway: float) -> bool:
    """Whether they differ. A few values of a sparse draw may all be zero."""
    if fixed.size == 1:  # an orthogonal matrix of one value has either sign
        ends = (abs(x.low) if fixed.of_kernel else x.low for x in (fixed, other))
        return not math.isclose(*ends, rel_tol=leeway)
    share = np.mean(np.abs(other.ordered - fixed.low) <= leeway * abs(fixed.low))
    if share and fixed.low == 0:
        return -math.log(share) * fixed.size > SURPRISE
    return bool(share < 1)


def _by_std(a: Sample, b: Sample, leeway: float) -> float:
    """Two stds with d degrees of freedom each reach a ratio r with a chance below cosh(ln r)⁻ᵈ.

    Heavy tails leave fewer degrees. A lone outlier would leave none, so a few always remain.
    """
    ours, theirs = a.moments.std, b.moments.std
    if not (ours and theirs):
        return 0.0
    light, heavy = sorted(2 * (_draws(a, b) - 1) / (max(3, x.kurtosis) - 1) for x in (a, b))[::-1]
    gap = abs(math.log(ours) - math.log(theirs))
    return max(heavy, min(light, 5)) * math.log(math.cosh(min(gap, 700))) if gap > leeway else 0


def _by_bounds(a: Sample, b: Sample, leeway: float) -> float:
    """How much likelier two uniforms make the values than one uniform or one normal does.

    Most defaults are uniform, and a few values show a bound far better than they show a std.
    """
    narrow, wide = sorted(max(-x.low, x.high) for x in (a, b))
    if wide <= narrow * (1 + leeway) or max(a.kurtosis, b.kurtosis) > 2.5 or _draws(a, b) < 8:
        return 0.0
    # The log-likelihood of one value is minus the log of its distribution's width.
    normal = math.hypot(a.moments.rms, b.moments.rms) * math.sqrt(math.pi * math.e)
    gain = 2 * math.log(min(2 * wide, normal)) - math.log(2 * narrow) - math.log(2 * wide)
    return _draws(a, b) * gain - 2  # less a unit for each fitted bound


def _by_mean(a: Sample, b: Sample, leeway: float) -> float:
    """Student's t with d degrees of freedom is reached with a chance below (1 + t²/d)^(−d/2)."""
    draws, gap = _draws(a, b), abs(a.moments.mean - b.moments.mean)
    spread = math.hypot(a.moments.std, b.moments.std)
    if not spread or gap <= leeway * max(a.moments.rms, b.moments.rms):
        return 0.0
    return (draws - 1) * math.log1p(min(gap / spread, 1e100) ** 2 / 2)


def _by_counts(a: Sample, b: Sample, leeway: float) -> float:
    """How unlike their shares beyond some threshold are, which holds for any distribution.

    The surprise of two counts is the log-likelihood ratio of two shares against one.
    """
    size = min(a.size, b.size)
    if 2 * size * math.log(2) < SURPRISE:  # not even if all of one lay beyond all of the other
        return 0.0
    ranks = np.concatenate([size**_STEPS, 1 + (size - 1) * _STEPS]).astype(int) - 1
    marks = np.concatenate([x.ordered[r] for x in (a, b) for r in (ranks, -1 - ranks)])
    slack = leeway * np.abs(marks)
    more = np.concatenate([_beyond(a, marks, slack), _beyond(b, marks, slack)])
    fewer = np.concatenate([_beyond(b, marks), _beyond(a, marks)])
    pooled = (more + fewer) / 2
    surprises = _divergence(more, pooled) + _divergence(fewer, pooled)
    return float(np.max(surprises, where=more > fewer, initial=0)) * _draws(a, b)


def _beyond(sample: Sample, marks: Array, slack: Array | float = 0.0) -> Array:
    """The share of its values above each mark, then the share that is larger in magnitude."""
    values = sample.ordered
    signed, sizes = ((x + slack).astype(values.dtype) for x in (marks, np.abs(marks)))
    above = sample.size - values.searchsorted(signed, "right")
    outside = sample.size - values.searchsorted(sizes, "right") + values.searchsorted(-sizes)
    return np.concatenate([above, outside]) / sample.size


@np.errstate(all="ignore")
def _divergence(share: Array, expected: Array) -> Array:
    """The Kullback–Leibler divergence between two coins."""
    sides = ((share, expected), (1 - share, 1 - expected))
    first, second = (np.where(p > 0, p * np.log(p / q), 0) for p, q in sides)
    total: Array = first + second
    return total
