"""The standard normal's density and distribution function for arrays; numpy has no erf."""

import math
from functools import cache

import numpy as np

from ..arrays import Array

_STEP = 1 / 256
_REACH = 39.0  # beyond it the density is 0 in float64


def density(z: Array) -> Array:
    result: Array = np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return result


def cdf(z: Array) -> Array:
    """Φ(z) to 1e-15, by Taylor's series around the nearest point of a table."""
    clipped = np.clip(z, -_REACH, _REACH)
    steps = np.rint(clipped / _STEP)
    offset = clipped - steps * _STEP
    index = steps.astype(np.intp) + round(_REACH / _STEP)
    highest, *lower = _taylor_table(z.dtype)
    result: Array = highest.take(index, mode="clip")  # a nan has no valid index
    for coefficients in lower:
        result *= offset
        result += coefficients.take(index, mode="clip")
    return result


@cache
def _taylor_table(dtype: np.dtype[np.floating]) -> list[Array]:
    a = np.arange(-_REACH, _REACH + _STEP, _STEP)
    phi = density(a)
    value = np.array([math.erfc(x) / 2 for x in (-a / math.sqrt(2)).tolist()])
    terms = [phi * (3 * a - a**3) / 24, phi * (a**2 - 1) / 6, -phi * a / 2, phi, value]
    return [term.astype(dtype) for term in terms]
