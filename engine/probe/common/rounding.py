"""Tells a gradient that is small from one that is nothing but rounding error."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")

_NUDGE = 1.37
"""Scaling a pass by anything but a power of two changes its rounding errors, and nothing else."""


def only_rounding(
    sizes: Mapping[Key, float],
    precision: Mapping[Key, float],
    again: Callable[[list[Key], float], Mapping[Key, float]],
) -> set[Key]:
    """The weights whose gradient would be zero in exact arithmetic, from the RMS of each one's.

    A true gradient is linear in the one that starts the pass, however small it is, and rounding
    error is not. So the smallest are taken `again`, from a start that is scaled by a factor.
    """
    largest = max(sizes.values(), default=0.0)
    tiny = [key for key, size in sizes.items() if 1e-30 < size < 8 * precision[key] * largest]
    if not tiny or largest == math.inf:
        return set()
    return {
        key
        for key, second in again(tiny, _NUDGE).items()
        if abs(second / _NUDGE / sizes[key] - 1) > min(0.5, 3e4 * precision[key])
    }
