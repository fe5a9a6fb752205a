"""Tells a gradient that is small from one that is nothing but rounding error."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from ...arrays import Array
from ...results.statistics import Moments, moments
from .figures import spaced_sample

Key = TypeVar("Key")

_NUDGE = 1.37
"""Scaling a pass by anything but a power of two changes its rounding errors, and nothing else."""

_SAMPLE = 1024


class Gradient(NamedTuple):
    moments: Moments
    sample: Array

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, values: Array) -> "Gradient":
        return cls(moments(values), spaced_sample(values, _SAMPLE).astype(np.float64))


def only_rounding(
    gradients: Mapping[Key, Gradient],
    precision: float,
    again: Callable[[list[Key], float], Mapping[Key, Gradient]],
) -> set[Key]:
    """The weights whose gradient would be zero in exact arithmetic.

    A true gradient is linear in the one that starts the pass, however small it is, and rounding
    error is not. So the smallest are taken `again`, from a start that is scaled by a factor.
    """
    sizes = {key: gradient.moments.rms for key, gradient in gradients.items()}
    largest = max(sizes.values(), default=0.0)
    tiny = [key for key, size in sizes.items() if 1e-30 < size < 8 * precision * largest]
    if not tiny or largest == math.inf:
        return set()
    return {
        key
        for key, second in again(tiny, _NUDGE).items()
        for first in [gradients[key].sample]
        if np.linalg.norm(second.sample / _NUDGE - first) > np.linalg.norm(first) / 2
    }
