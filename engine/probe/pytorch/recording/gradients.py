"""The backward pass. `autograd.grad` leaves every `.grad` alone, and runs no optimizer on one."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor

from ....results.statistics import Moments
from ...common import rounding
from ..values import array_of, moments


def of(
    parameters: Mapping[str, Tensor],
    starts: Sequence[Tensor],
    seeds: Sequence[Tensor],
    also: Sequence[Tensor] = (),
) -> dict[str, Moments]:
    """The moments of each parameter's gradient, in a pass that goes back to `also` as well."""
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
        if starts and (wanted := [*also, *parameters.values()]):
            torch.autograd.grad(starts, wanted, seeds, retain_graph=True, allow_unused=True)
    return gradients


def only_rounding(
    starts: Sequence[Tensor],
    seeds: Sequence[Tensor],
    weights: Mapping[str, Tensor],
    gradients: Mapping[str, Moments],
) -> set[str]:
    """The weights whose gradient would be zero in exact arithmetic."""

    def again(names: list[str], factor: float) -> dict[str, float]:
        found = of({name: weights[name] for name in names}, starts, [factor * x for x in seeds])
        return {name: gradient.rms for name, gradient in found.items()}

    sizes = {name: gradients[name].rms for name in weights if name in gradients}
    precision = {name: torch.finfo(weights[name].dtype).eps for name in sizes}
    return rounding.only_rounding(sizes, precision, again)
