"""Draws of one kernel: the whole of it, or enough to measure its std at once."""

import math

import numpy as np

from ..arrays import Array
from ..kernel import Kernel
from ..results.statistics import moments
from ..schemes.distributions import Distribution, Normal
from ..schemes.structured import DeltaOrthogonal, Mirrored, Orthogonal, Sparse

MEASURED = 2**14
"""The most values drawn for a measured std, which is then good to about 0.6%."""


def draw(weights: Distribution, kernel: Kernel, seed: int) -> Array:
    """The first layer's weights in a network run with this seed, in the kernel's layout."""
    if not kernel.size:
        return np.zeros(kernel.shape)
    with np.errstate(over="ignore"):
        values = np.asarray(weights.draw(np.random.default_rng(seed), kernel.keras_shape))
    return np.asarray(kernel.laid_out(values), order="C")


def measured_std(weights: Distribution, kernel: Kernel, seed: int) -> float:
    """The std of a draw. Of a large kernel, only some of the values that are random are drawn."""
    if not kernel.size:
        return math.nan
    with np.errstate(over="ignore", invalid="ignore"):
        if kernel.size <= MEASURED:
            return moments(draw(weights, kernel, seed)).std
        if not weights.random:
            return weights.std
        rng = np.random.default_rng(seed)
        match weights:
            case Orthogonal(gain=gain):
                return abs(gain) * _unit_vector_rms(rng, max(weights.matrix))
            case DeltaOrthogonal(gain=gain):
                centre = _unit_vector_rms(rng, kernel.outputs)
                return abs(gain) * centre / math.sqrt(kernel.receptive_field)
            case Mirrored():
                length = max(weights.block.shape)
                return weights.std * _unit_vector_rms(rng, length) * math.sqrt(length)
            case Sparse(gain=gain):
                kept = moments(Normal(0.0, gain).draw(rng, (MEASURED,))).rms
                return kept * math.sqrt(1 - weights.zeros / kernel.outputs)
            case _:
                return moments(weights.draw(rng, (MEASURED,))).std


def _unit_vector_rms(rng: "np.random.Generator", length: int) -> float:
    """The RMS of the first entries of a row or column of an orthogonal matrix.

    That is a normal vector over its norm, to which the entries not drawn add a chi-square.
    """
    drawn = rng.standard_normal(min(length, MEASURED))
    squares = float(drawn.dot(drawn))
    rest = rng.chisquare(float(length - drawn.size)) if length > drawn.size else 0.0
    return math.sqrt(squares / (squares + rest) / drawn.size)
