"""Expectations of an activation over a normal pre-activation, at any variance.

Gauss–Hermite quadrature fails once the activation turns faster than its nodes are spaced. Here
Gauss–Legendre panels follow both scales: the normal's own, and the activation's, which is 1/σ
in units of the normal. Every kink is at an edge: at 0, or for hardswish at ±3. A sine never stops
turning, so it has its closed form.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..network import gaussian
from ..network.activations import Activation

_NORMAL_EDGES = np.array([0, 1, 2, 3, 4, 6, 9.0])
_ACTIVATION_EDGES = np.array([1, 2, 3, 4, 7, 12, 20, 40.0])
_CHUNK = 256


class Expectations(NamedTuple):
    mean: Array
    std: Array
    slope_rms: Array


def expectations(activation: Activation, sigma: Array) -> Expectations:
    """E f(x), std f(x) and √E f′(x)² for x ~ N(0, σ²), for each σ."""
    if activation.profile.homogeneous:
        mean, std, slope = _at_unit_variance(activation)
        return Expectations(mean * sigma, std * sigma, slope * np.ones_like(sigma))
    if activation.name == "sine":
        return _of_sine(*activation.arguments, sigma=sigma)
    # Most positions of an image share their variance with others.
    distinct, index = np.unique(sigma, return_inverse=True)
    chunks = [distinct[first : first + _CHUNK] for first in range(0, len(distinct), _CHUNK)]
    table = np.concatenate([_integrate(activation, chunk) for chunk in chunks], axis=1)
    return Expectations(*table[:, index])


def _of_sine(omega: float, *, sigma: Array) -> Expectations:
    """E sin²(ωx) = (1 − exp(−2ω²σ²)) / 2, which is ω²σ² for a σ too small to square."""
    angle = abs(omega) * sigma
    std = np.where(angle < 1e-8, angle, np.sqrt(-np.expm1(-2 * angle**2) / 2))
    return Expectations(np.zeros_like(std), std, abs(omega) * np.sqrt(1 - std**2))


@lru_cache
def _at_unit_variance(activation: Activation) -> list[float]:
    return list(_integrate(activation, np.ones(1))[:, 0])


@lru_cache
def _rule() -> tuple[Array, Array]:
    """Eight-point Gauss–Legendre on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    return (nodes + 1) / 2, weights / 2


@np.errstate(all="ignore")
def _integrate(activation: Activation, sigma: Array) -> Array:
    sigma = sigma[:, None]
    turns = np.minimum(_ACTIVATION_EDGES / sigma, _NORMAL_EDGES[-1])
    edges = np.sort(np.hstack([turns, np.tile(_NORMAL_EDGES, (len(sigma), 1))]))[..., None]
    nodes, weights = _rule()
    widths = edges[:, 1:] - edges[:, :-1]
    z = (edges[:, :-1] + widths * nodes).reshape(len(sigma), -1)
    mass = (widths * weights).reshape(z.shape) * gaussian.density(z)
    z, mass = np.hstack([z, -z]), np.hstack([mass, mass])
    mass /= mass.sum(1, keepdims=True)

    value, slope = activation(sigma * z)
    mean = np.vecdot(mass, value)
    deviation = value - mean[:, None]
    unit = np.abs(deviation).max(1) + 1e-320  # keeps the squares within range
    std = unit * np.sqrt(np.vecdot(mass, (deviation / unit[:, None]) ** 2))
    return np.array([mean, std, np.sqrt((mass * slope**2).sum(1))])
