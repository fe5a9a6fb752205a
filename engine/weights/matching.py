"""Whether a tensor's values could be a draw from a distribution, within sampling error."""

import math
from contextlib import suppress
from functools import cache, lru_cache

from ..errors import InputError
from ..kernel import Kernel
from ..numbers import exact
from ..schemes.distributions import Distribution, Normal, TruncatedNormal, Uniform
from ..schemes.scheme import Scheme
from ..schemes.structured import DeltaOrthogonal, Orthogonal
from .dtypes import rounding_of
from .summary import Summary

SIGMAS = 5.5
"""How many standard errors are allowed. About one right draw in 25 million falls outside."""

_UNLIKELY = 1e-8
_FEWEST = 16  # fewer values are consistent with nearly anything

_FIXED = (
    "normal:std=0.01",
    "normal:std=0.02",
    "normal:std=1",
    "truncated_normal:std=0.02",
    "random_normal",
    "random_uniform",
)
_BY_FANS = (
    "torch.default",
    "torch.kaiming_normal",
    "torch.kaiming_normal:mode=fan_out",
    "torch.kaiming_normal:nonlinearity=linear",
    "torch.kaiming_uniform",
    "torch.xavier_normal",
    "torch.xavier_uniform",
    "he_normal",
    "glorot_normal",
    "lecun_normal",
    "lecun_uniform",
    "orthogonal",
    "identity",
    "torch.dirac",
)

_scheme = cache(Scheme.parse)


def consistent_schemes(values: Summary, kernel: Kernel, dtype: str) -> tuple[str, ...]:
    """The well-known schemes whose mean, std and range these values have."""
    if values.constant:
        return ({0.0: "zeros", 1.0: "ones"}.get(values.low, f"constant:value={exact(values.low)}"),)
    if values.finite < max(values.size, _FEWEST):
        return ()
    # Most schemes are off by far more than sampling error, which spares them the exact tests.
    rms, slack = values.rms, math.inf if values.zeros else 0.15 + SIGMAS / math.sqrt(values.size)
    return tuple(
        name
        for name, expected, expected_rms in _candidates(kernel)
        if abs(rms / expected_rms - 1) < slack
        and has_moments(values, expected, kernel, dtype)
        and has_range(values, expected, dtype)
    )


@lru_cache(maxsize=1024)
def _candidates(kernel: Kernel) -> list[tuple[str, Distribution, float]]:
    found = []
    for name in (*_BY_FANS, *_FIXED) if len(kernel.shape) > 1 else _FIXED:
        with suppress(InputError):
            expected = _scheme(name).recipe(kernel).weights
            found.append((name, expected, expected.rms))
    return found


def has_moments(values: Summary, expected: Distribution, kernel: Kernel, dtype: str) -> bool:
    """Whether the mean and the spread are the distribution's."""
    rounding = rounding_of(dtype)
    if values.finite < values.size:
        return False
    if not expected.random:
        slack = rounding * expected.rms
        return max(abs(values.mean - expected.mean), abs(values.std - expected.std)) <= slack

    drawn, shift = values.size - values.zeros, values.mean - expected.mean
    if not drawn or abs(shift) > (
        SIGMAS * expected.std / math.sqrt(values.size) + rounding * abs(expected.mean)
    ):
        return False
    ratio = math.hypot(values.std, shift) / expected.std
    if isinstance(expected, Orthogonal | DeltaOrthogonal):  # their sum of squares is exact
        return abs(ratio - 1) <= max(rounding, 1e-4)
    if not isinstance(expected, Normal | TruncatedNormal | Uniform):
        return _chi_square_allows(ratio, drawn, rounding)
    # An embedding's padding row is set to zero after the draw.
    padded = len(kernel.shape) == 2 and values.zeros >= kernel.shape[1] > values.zeros / 2
    return _chi_square_allows(ratio, values.size, rounding) or (
        padded and _chi_square_allows(ratio * math.sqrt(values.size / drawn), drawn, rounding)
    )


def _chi_square_allows(ratio: float, count: int, rounding: float) -> bool:
    """The cube root of χ²/n is close to normal, with mean 1 − 2/9n and variance 2/9n.

    That is Wilson and Hilferty's rule for normal values; bounded ones vary less.
    """
    variance = 2 / (9 * count)
    return bool(abs(ratio ** (2 / 3) - (1 - variance)) <= SIGMAS * math.sqrt(variance) + rounding)


def has_range(values: Summary, expected: Distribution, dtype: str) -> bool:
    """Whether the extremes are likely, which tells a normal from a cut one and from a uniform."""
    rounding = rounding_of(dtype)
    low, high = expected.bounds
    slack = rounding * values.peak
    if values.low < low - slack or values.high > high + slack:
        return False
    if not isinstance(expected, Normal | TruncatedNormal | Uniform):
        return True
    # All n values lie within the range seen with probability P(one does)ⁿ.
    inside = _below(expected, values.high + slack) - _below(expected, values.low - slack)
    reach = max(values.high - expected.mean, expected.mean - values.low) / expected.std
    too_far = isinstance(expected, Normal) and values.size * math.erfc(reach / 2**0.5) < _UNLIKELY
    return min(inside, 1) ** values.size > _UNLIKELY and not too_far


def _below(distribution: Normal | TruncatedNormal | Uniform, value: float) -> float:
    """The cumulative distribution function, up to an added constant."""
    low, high = distribution.bounds
    if isinstance(distribution, Uniform):
        return (min(max(value, low), high) - low) / (high - low)

    def erf(x: float) -> float:
        return math.erf((x - distribution.centre) / distribution.scale / math.sqrt(2))

    mass = erf(high) - erf(low)
    return erf(min(max(value, low), high)) / mass if mass else value / (high - low)
