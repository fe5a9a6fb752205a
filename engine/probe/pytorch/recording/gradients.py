"""The backward pass. `autograd.grad` leaves every `.grad` alone, and runs no optimizer on one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor

from ....results.statistics import Moments
from ...common import rounding
from ..values import array_of, moments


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
    """The weights whose gradient would be zero in exact arithmetic."""

    def again(names: list[str], factor: float) -> dict[str, float]:
        with measured(tiny := {name: weights[name] for name in names}) as found:
            nudged = [factor * seed for seed in seeds]
            torch.autograd.grad(starts, list(tiny.values()), nudged, allow_unused=True)
        return {name: gradient.rms for name, gradient in found.items()}

    sizes = {name: gradients[name].rms for name in weights if name in gradients}
    precision = {name: torch.finfo(weights[name].dtype).eps for name in sizes}
    return rounding.only_rounding(sizes, precision, again)
