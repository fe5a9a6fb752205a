"""What an activation does to a signal, and so the gain that it needs.

All of it is measured from the function's values at fixed points, and none is looked up by name. So
a simulated activation and one from a user's model are held to the same standard.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array

_PER_E = 16  # points for each factor of e
_POSITIVE = np.exp(np.arange(-24 * _PER_E, 10 * _PER_E) / _PER_E)

PROBE = np.concatenate([_POSITIVE, -_POSITIVE, [0]])
"""Evenly spaced logarithms make the trapezoid rule exact to many digits, at any scale."""

_S_CURVE_STD = 0.35
"""An S-curve is run at this share of its linear range. For tanh that means a gain of 1.1: at 1 a
deep stack fades, and at 5/3 its gradient explodes."""


@dataclass(frozen=True)
class Profile:
    name: str
    gain: float
    """The √(fan_in · Var[w]) that gives the next pre-activation the variance of the last."""
    holds: bool
    """Whether that gain holds a deep stack: a signal that strays comes back, or stays."""
    homogeneous: bool
    """Whether f(c·z) = c·f(z) for every c > 0."""
    limits: tuple[float, float] | None
    """Those of an S-curve, at which it saturates."""
    offset: float
    """f(0)."""
    slope: float
    """f′(0), as the mean of both sides."""
    flat_at_zero: bool
    """Whether a pre-activation of zero passes neither signal nor gradient, as with ReLU."""
    lopsided: bool
    """Whether the mean of its output is a good part of its size."""
    mirror: float
    """The c for which f(z) − f(−z) = c·z at every z, as for ReLU and GELU; 0 if there is none."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, name: str, values: Array) -> "Profile":
        """From the function's values at `PROBE`."""
        values = np.nan_to_num(values.astype(np.float64), posinf=1e30, neginf=-1e30)
        offset = float(values[-1])
        right, left = (values[:-1] - offset).reshape(2, -1)
        near = 17 * _PER_E  # z is about 0.001 there, which float32 still resolves
        slope = float((right[near] - left[near]) / _POSITIVE[near] / 2)
        reach = float(np.abs(right).max())
        bounded = reach < 1.1 * np.abs(right[: -3 * _PER_E]).max()
        s_curve = bool(slope and bounded and np.abs(right + left).max() < 1e-3 * reach)

        std = _S_CURVE_STD * reach / abs(slope) if s_curve else 1.0
        signal = (values - offset if s_curve else values) ** 2
        mean_square = _mean(signal, std)
        growth = _mean(signal, 1.1 * std) / 1.1**2
        sides = np.stack([right, left]) / _POSITIVE
        odd = ((right - left) / _POSITIVE)[near:]
        return cls(
            name,
            gain=round(std / math.sqrt(mean_square), 9) if mean_square > 0 else 1.0,
            holds=not offset and growth < 1.002 * mean_square,
            homogeneous=not offset and bool(np.allclose(sides, sides[:, :1], rtol=1e-4, atol=0)),
            limits=(offset - reach, offset + reach) if s_curve else None,
            offset=offset,
            slope=slope,
            flat_at_zero=not (offset or left[near]),
            lopsided=abs(_mean(values, 1)) > math.sqrt(_mean(values**2, 1)) / 4,
            mirror=round(float(odd[-1]), 3)
            if np.allclose(odd, odd[-1], rtol=0.01, atol=0)
            else 0.0,
        )


def _mean(values: Array, std: float) -> float:
    """Of a function of z ~ N(0, std²), from its values at `PROBE`."""
    weights = np.abs(PROBE) * np.exp(-0.5 * (PROBE / std) ** 2)
    return float(weights @ values / weights.sum())


LINEAR = Profile.of("a linear layer", PROBE)
