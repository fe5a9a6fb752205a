"""Distributions whose values are drawn independently of each other.

Each knows its own mean, std and bounds. `structured.py` has those that depend on position.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..arrays import Array, Shape


class Distribution(ABC):
    """What a scheme yields for one kernel. The figures are those of the values really drawn."""

    name: ClassVar[str]
    random: ClassVar[bool] = True

    @property
    def mean(self) -> float:
        return 0.0

    @property
    @abstractmethod
    def std(self) -> float: ...

    @property
    def rms(self) -> float:
        return math.hypot(self.mean, self.std)

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def limit(self) -> float | None:
        """The L of a distribution that lies within ±L."""
        low, high = self.bounds
        return high if 0 < high == -low < math.inf else None

    @abstractmethod
    def scaled(self, gain: float) -> "Distribution":
        """The distribution of `gain` times these values."""

    @abstractmethod
    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        """A new float64 array. `shape` is the kernel's `keras_shape`."""


@dataclass(frozen=True)
class Constant(Distribution):
    value: float
    name = "constant"
    random = False

    @property
    def mean(self) -> float:
        return self.value

    @property
    def std(self) -> float:
        return 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        return self.value, self.value

    def scaled(self, gain: float) -> Distribution:
        return Constant(gain * self.value)

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        return np.full(shape, self.value)


@dataclass(frozen=True)
class Uniform(Distribution):
    """U(low, high) has std (high − low) / √12."""

    low: float
    high: float
    name = "uniform"

    # Halving first keeps the sum and the difference of two huge bounds finite.
    @property
    def mean(self) -> float:
        return self.low / 2 + self.high / 2

    @property
    def std(self) -> float:
        return (self.high / 2 - self.low / 2) / math.sqrt(3)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def scaled(self, gain: float) -> Distribution:
        return Uniform(*sorted((gain * self.low, gain * self.high)))

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        return _stretched(rng.uniform(-1, 1, shape), self.high / 2 - self.low / 2, self.mean)


@dataclass(frozen=True)
class Normal(Distribution):
    centre: float
    scale: float
    name = "normal"

    @property
    def mean(self) -> float:
        return self.centre

    @property
    def std(self) -> float:
        return self.scale

    def scaled(self, gain: float) -> Distribution:
        return Normal(gain * self.centre, abs(gain) * self.scale)

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        return _stretched(rng.standard_normal(shape), self.scale, self.centre)


@dataclass(frozen=True)
class TruncatedNormal(Distribution):
    """centre + scale · z, for a standard normal z that is redrawn outside [lower, upper]."""

    centre: float
    scale: float
    lower: float = -2.0
    upper: float = 2.0
    name = "truncated_normal"

    @property
    def mean(self) -> float:
        return self.centre + (0 if self.lower == -self.upper else self.scale * self._moments[0])

    @property
    def std(self) -> float:
        return self.scale * self._moments[1]

    @property
    def bounds(self) -> tuple[float, float]:
        return self.centre + self.scale * self.lower, self.centre + self.scale * self.upper

    def scaled(self, gain: float) -> Distribution:
        lower, upper = (self.lower, self.upper) if gain >= 0 else (-self.upper, -self.lower)
        return TruncatedNormal(gain * self.centre, abs(gain) * self.scale, lower, upper)

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        z, rejected = self._propose(rng, math.prod(shape))
        pending = np.flatnonzero(rejected)
        while pending.size:
            z[pending], rejected = self._propose(rng, pending.size)
            pending = pending[rejected]
        return _stretched(z.reshape(shape), self.scale, self.centre)

    def _propose(self, rng: "np.random.Generator", count: int) -> tuple[Array, Array]:
        """Candidates for z, and which of them to redraw."""
        if math.erf(self.upper / math.sqrt(2)) - math.erf(self.lower / math.sqrt(2)) > 0.5:
            z = rng.standard_normal(count)
            return z, (z < self.lower) | (z > self.upper)
        # A normal would rarely land in a narrow or distant interval; a uniform always does.
        mode, start, stop = self._support
        offset = rng.uniform(start, stop, count)
        return mode + offset, rng.random(count) > np.exp(-offset * (mode + offset / 2))

    @property
    def _support(self) -> tuple[float, float, float]:
        """The mode of z, and the offsets from it where the density falls to e⁻⁴⁰ of its top."""
        mode = min(max(0.0, self.lower), self.upper)
        reach = 40 / (math.hypot(mode, math.sqrt(80)) / 2 + abs(mode) / 2)
        return mode, max(self.lower - mode, -reach), min(self.upper - mode, reach)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        """Mean and std of z, by quadrature: the closed forms cancel to noise in the tails."""
        if (self.lower, self.upper) == (-2, 2):
            return 0.0, CUT_STD
        mode, start, stop = self._support
        nodes, weights = np.polynomial.legendre.leggauss(64)
        middle, half = (start + stop) / 2, (stop - start) / 2
        offset = middle + half * nodes
        density = weights * np.exp(-offset * (mode + offset / 2))
        mean = np.average(nodes, weights=density)
        variance = np.average((nodes - mean) ** 2, weights=density)
        return float(mode + middle + half * mean), half * math.sqrt(variance)


CUT_STD = 0.8796256610342398
"""The std of a standard normal cut at ±2."""


def _stretched(values: Array, scale: float, shift: float) -> Array:
    values *= scale
    if shift:
        values += shift
    return values
