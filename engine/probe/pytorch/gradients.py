"""The backward pass. `autograd.grad` leaves every `.grad` alone, and runs no optimizer on one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor

from ...results.statistics import Moments
from .values import array_of, moments

_NUDGE = 1.37
"""Scaling a pass by anything but a power of two changes its rounding errors, and nothing else."""


@contextmanager
def measured(parameters: Mapping[str, Tensor]) -> Iterator[dict[str, Moments]]:
    """The moments of each parameter's gradient, as a backward pass in this block reaches it."""
    gradients: dict[str, Moments] = {}

    def take(name: str, gradient: Tensor | None) -> Tensor | None:
        if gradient is None or not gradient.numel():
            return None
        # Checkpointing that is written by hand hands what is returned here on to the outer pass.
        if name not in gradients or gradients[name].rms == 0:
            gradients[name] = moments(array_of(gradient))
        # A single number in its place, so that the gradients never pile up.
        return None if gradient.is_sparse else gradient.new_zeros(()).expand_as(gradient)

    with ExitStack() as hooks:
        for name, parameter in parameters.items():
            hooks.enter_context(parameter.register_hook(partial(take, name)))  # type: ignore[no-untyped-call]
        yield gradients


def only_rounding(
    starts: Sequence[Tensor],
    seeds: Sequence[Tensor],
    weights: Mapping[str, Tensor],
    gradients: Mapping[str, Moments],
) -> set[str]:
    """The weights whose gradient would be zero in exact arithmetic.

    A true gradient is linear in the one that starts the pass, however small it is, and rounding
    error is not. So the smallest are taken a second time, from a scaled start.
    """
    sizes = {name: gradients[name].rms for name in weights if name in gradients}
    largest = max(sizes.values(), default=0.0)
    precision = {name: torch.finfo(weights[name].dtype).eps for name in sizes}
    tiny = {n: weights[n] for n, size in sizes.items() if 1e-30 < size < 8 * precision[n] * largest}
    if not tiny or largest == math.inf:
        return set()
    with measured(tiny) as again:
        nudged = [_NUDGE * seed for seed in seeds]
        torch.autograd.grad(starts, list(tiny.values()), nudged, allow_unused=True)
    return {
        name
        for name, second in again.items()
        if abs(second.rms / _NUDGE / sizes[name] - 1) > min(0.5, 3e4 * precision[name])
    }
