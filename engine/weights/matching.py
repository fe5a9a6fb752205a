"""Whether a tensor's values could be a draw from a distribution, within sampling error."""

import math

from ..kernel import Kernel
from ..schemes.distributions import Distribution, Normal, TruncatedNormal, Uniform
from ..schemes.structured import DeltaOrthogonal, Orthogonal
from .dtypes import rounding_of
from .summary import Summary

SIGMAS = 5.5
"""How many standard errors are allowed. About one right draw in 25 million falls outside."""

_UNLIKELY = 1e-8

EXACT = 1e-4
"""How well a sum of squares can be known, in the wide formats."""

FEWEST_VALUES = 16
"""Fewer are consistent with nearly anything."""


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
        return abs(ratio - 1) <= max(rounding, EXACT)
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
