"""The scheme that a tensor's values most likely come from."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..kernel import Kernel
from ..numbers import short
from ..schemes.distributions import Constant, Distribution, Normal, TruncatedNormal, Uniform
from ..schemes.structured import Identity, Orthogonal, Structured
from ..weights.known import Fit, constant, likelihood, matches
from .samples import Sample

_FITTED = 7.0
"""The log-likelihood that each fitted figure must gain: 3.7 standard errors."""


def fit(sample: Sample, known: Sequence[Fit], orthogonal: bool, dtype: str) -> Fit:
    """The likeliest scheme. `orthogonal` says that the values are from an orthogonal matrix."""
    if not sample.finite:
        return Fit("not finite", Constant(math.nan))
    if sample.constant:
        return constant(sample.low)
    if orthogonal:
        shape = sample.matrix.shape
        diagonal = np.diagonal(sample.matrix)
        if np.count_nonzero(sample.matrix) == len(diagonal) and diagonal.min() == diagonal.max():
            return Fit("identity", Identity(shape, float(diagonal[0])))
        return Fit("orthogonal", Orthogonal(shape, sample.moments.rms * math.sqrt(max(shape))))
    values = sample.summary
    drawn = [x for x in known if not isinstance(x.distribution, Structured)]
    if found := matches(values, drawn, Kernel((sample.size,)), dtype):
        return found[0]
    best, _ = max(_fitted(sample), key=lambda x: likelihood(values, x[0], dtype) - _FITTED * x[1])
    return Fit(_spelt(best), best, measured=True)


def _fitted(sample: Sample) -> Iterator[tuple[Distribution, int]]:
    """The best of each family, and how many of its figures come from the values."""
    mean, std, rms = sample.moments
    size, peak = sample.size, max(-sample.low, sample.high)
    yield Normal(0, rms), 1
    # The extreme values fall short of the bounds by about one gap between neighbours.
    yield Uniform(-peak * (1 + 1 / size), peak * (1 + 1 / size)), 1
    yield TruncatedNormal(0, peak * (1 + 4 / size) / 2), 1
    if std:
        gap = (sample.high - sample.low) / (size - 1)
        yield Normal(mean, std), 2
        yield Uniform(sample.low - gap, sample.high + gap), 2
        for cut in (1, 3):
            yield TruncatedNormal(0, peak * (1 + 4 / size) / cut, -cut, cut), 2


def _spelt(distribution: Distribution) -> str:
    """A distribution in a few words."""
    low, high = distribution.bounds
    if isinstance(distribution, Uniform):
        return f"uniform ±{high:.3g}" if low == -high else f"uniform {low:.3g} to {high:.3g}"
    around = f" around {short(distribution.mean)}" if distribution.mean else ""
    return distribution.name.replace("_", " ") + around
