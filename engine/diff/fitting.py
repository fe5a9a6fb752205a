"""The scheme that a tensor's values most likely come from."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..errors import InputError
from ..kernel import Kernel
from ..numbers import short
from ..schemes.distributions import Constant, Distribution, Normal, TruncatedNormal, Uniform
from ..schemes.scheme import Scheme
from ..schemes.structured import Identity, Orthogonal
from .samples import Sample

_FITTED = 7.0
"""The log-likelihood that each fitted figure must gain over a known one: 3.7 standard errors."""

_BY_FANS = (
    "glorot_uniform",
    "lecun_normal",
    "he_normal",
    "he_uniform",
    "glorot_normal",
    "lecun_uniform",
    "torch.kaiming_normal",
    "torch.kaiming_normal:mode=fan_out",
    "torch.xavier_normal",
)
_FIXED = (
    Normal(0, 1),
    Normal(0, 0.02),
    Normal(0, 0.01),
    Normal(0, 0.05),
    Uniform(-0.05, 0.05),
    Uniform(0, 1),
    TruncatedNormal(0, 0.02),
)


@dataclass(frozen=True)
class Fit:
    scheme: str
    distribution: Distribution


def known_schemes(kernels: Sequence[Kernel], fan_in: int, torch: bool) -> list[Fit]:
    """The usual schemes, likeliest first. With a `fan_in` they include PyTorch's default."""
    default = [Fit("torch.default", Uniform(-(fan_in**-0.5), fan_in**-0.5))] if fan_in else []
    others = [known for kernel in kernels for known in _by_fans(kernel)]
    others += [Fit(spelt(fixed), fixed) for fixed in _FIXED]
    return default + others if torch else others + default


@lru_cache(maxsize=1024)
def _by_fans(kernel: Kernel) -> list[Fit]:
    found = []
    for name in _BY_FANS:
        with suppress(InputError):
            found.append(Fit(name, Scheme.parse(name).recipe(kernel).weights))
    return found


def fit(sample: Sample, known: Sequence[Fit], orthogonal: bool) -> Fit:
    """The likeliest scheme. `orthogonal` says that the values are from an orthogonal matrix."""
    if not sample.finite:
        return Fit("not finite", Constant(math.nan))
    if sample.constant:
        return Fit(spelt(Constant(sample.low)), Constant(sample.low))
    if orthogonal:
        shape = sample.matrix.shape
        diagonal = np.diagonal(sample.matrix)
        if np.count_nonzero(sample.matrix) == len(diagonal) and diagonal.min() == diagonal.max():
            return Fit("identity", Identity(shape, float(diagonal[0])))
        return Fit("orthogonal", Orthogonal(shape, sample.moments.rms * math.sqrt(max(shape))))
    # Earlier ones win a near tie, which few values cannot break.
    scored = [
        (_likelihood(sample, x.distribution) - min(place, 4) / 2, x)
        for place, x in enumerate(known)
    ]
    scored += [
        (
            _likelihood(sample, distribution) - _FITTED * figures,
            Fit(spelt(distribution), distribution),
        )
        for distribution, figures in _fitted(sample)
    ]
    return max(scored, key=lambda entry: entry[0])[1]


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


def _likelihood(sample: Sample, distribution: Distribution) -> float:
    """The log-likelihood, which for these families follows from the moments and the range."""
    low, high = distribution.bounds
    slack = sample.rounding * max(-sample.low, sample.high)
    if sample.low < low - slack or sample.high > high + slack:
        return -math.inf
    if not isinstance(distribution, Normal | TruncatedNormal):
        # Rounding moves the extremes, so bounds that are as close as that fit equally well.
        width = max(high - low, sample.high - sample.low + 2 * slack)
        return -sample.size * math.log(width)
    centre, scale = distribution.centre, distribution.scale
    mass = (
        math.erf((high - centre) / scale / 2**0.5) - math.erf((low - centre) / scale / 2**0.5)
    ) / 2
    spread = min(math.hypot(sample.moments.std, sample.moments.mean - centre) / scale, 1e100)
    return -sample.size * (spread**2 / 2 + math.log(scale * mass * math.sqrt(2 * math.pi)))


def spelt(distribution: Distribution) -> str:
    """A distribution in a few words."""
    low, high = distribution.bounds
    if isinstance(distribution, Constant):
        return {0.0: "zeros", 1.0: "ones"}.get(low, f"constant {low:.4g}")
    if isinstance(distribution, Uniform):
        return f"uniform ±{high:.3g}" if low == -high else f"uniform {low:.3g} to {high:.3g}"
    around = f" around {short(distribution.mean)}" if distribution.mean else ""
    return distribution.name.replace("_", " ") + around
