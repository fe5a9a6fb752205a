"""The well-known schemes that a tensor's values fit, under the names that every command uses."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from ..errors import InputError
from ..kernel import Kernel
from ..schemes.distributions import Constant, Distribution, Normal, TruncatedNormal, Uniform
from ..schemes.scheme import Scheme
from ..schemes.structured import Orthogonal
from .dtypes import rounding_of
from .matching import EXACT, FEWEST_VALUES, SIGMAS, has_moments, has_range
from .summary import Summary

_BY_FANS = (
    *("glorot_uniform", "torch.xavier_uniform", "lecun_normal", "he_normal", "he_uniform"),
    *("torch.kaiming_uniform", "glorot_normal", "lecun_uniform", "torch.kaiming_normal"),
    *("torch.kaiming_normal:mode=fan_out", "torch.kaiming_normal:nonlinearity=linear"),
    *("torch.xavier_normal", "orthogonal", "identity", "torch.dirac"),
)
_FIXED = (
    *("normal:std=1", "normal:std=0.02", "normal:std=0.01", "random_normal", "random_uniform"),
    *("torch.uniform", "truncated_normal:std=0.02"),
)

_NEAR_TIE = 2.0
"""The log-likelihood by which the commonest scheme may trail, and still come first."""

_scheme = cache(Scheme.parse)


@dataclass(frozen=True)
class Fit:
    scheme: str
    distribution: Distribution
    measured: bool = False
    """Whether its figures come from the values, and not from a known scheme."""

    @cached_property
    def rms(self) -> float:
        return self.distribution.rms


def constant(value: float) -> Fit:
    name = {0.0: "zeros", 1.0: "ones"}.get(value, f"constant:value={value:.7g}")
    return Fit(name, Constant(value))


def consistent_schemes(values: Summary, kernel: Kernel, dtype: str) -> tuple[str, ...]:
    """For a tensor of which nothing is known but its shape."""
    if values.constant:
        return (constant(values.low).scheme,)
    if values.finite < max(values.size, FEWEST_VALUES):
        return ()
    kernels = (kernel,) if len(kernel.shape) > 1 else ()
    known = known_schemes(kernels, kernel.fan_in if kernels else 0, kernel.layout == "torch")
    return tuple(fit.scheme for fit in matches(values, known, kernel, dtype))


@lru_cache(maxsize=1024)
def known_schemes(kernels: tuple[Kernel, ...], fan_in: int, torch: bool) -> list[Fit]:
    """For any of these readings of a shape, the commonest first.

    With a `fan_in` they include PyTorch's default, for a weight or for its bias.
    """
    others = []
    for kernel in kernels:
        for name in _BY_FANS:
            with suppress(InputError):
                others.append(Fit(name, _scheme(name).recipe(kernel).weights))
    others += _fixed()
    default = [Fit("torch.default", Uniform(-(fan_in**-0.5), fan_in**-0.5))] if fan_in else []
    return default + others if torch else others + default


@cache
def _fixed() -> list[Fit]:
    return [Fit(name, _scheme(name).recipe(Kernel((1, 1))).weights) for name in _FIXED]


def matches(values: Summary, known: Sequence[Fit], kernel: Kernel, dtype: str) -> list[Fit]:
    """Those whose mean, std and range the values have, the likeliest first."""
    # Most schemes are off by far more than sampling error, which spares them the exact tests.
    rms, slack = values.rms, math.inf if values.zeros else 0.15 + SIGMAS / math.sqrt(values.size)
    found = [
        (place, fit)
        for place, fit in enumerate(known)
        if abs(rms / fit.rms - 1) < slack
        and has_moments(values, fit.distribution, kernel, dtype)
        and has_range(values, fit.distribution, dtype)
    ]
    if len(found) > 1:
        found.sort(
            key=lambda x: min(x[0] / 2, _NEAR_TIE) - likelihood(values, x[1].distribution, dtype)
        )
    return [fit for _, fit in found]


def likelihood(values: Summary, distribution: Distribution, dtype: str) -> float:
    """The log-likelihood, which for these families follows from the moments and the range."""
    (low, high), rounding = distribution.bounds, rounding_of(dtype)
    slack = rounding * values.peak
    if values.low < low - slack or values.high > high + slack:
        return -math.inf
    if isinstance(distribution, Uniform):
        # Rounding moves the extremes, so bounds that are as close as that fit equally well.
        return -values.size * math.log(max(high - low, values.high - values.low + 2 * slack))
    if isinstance(distribution, Orthogonal):
        # Its values look normal, but a normal draw seldom has the sum of squares so exactly.
        luck = min(1, max(rounding, EXACT) * math.sqrt(values.size))
        return likelihood(values, Normal(0, distribution.std), dtype) - math.log(luck)
    if not isinstance(distribution, Normal | TruncatedNormal):
        return math.inf
    centre, scale = distribution.centre, distribution.scale
    below, above = (math.erf((end - centre) / scale / math.sqrt(2)) for end in (low, high))
    spread = min(math.hypot(values.std, values.mean - centre) / scale, 1e100)
    width = scale * (above - below) / 2 * math.sqrt(2 * math.pi)
    return -values.size * (spread**2 / 2 + math.log(width))
