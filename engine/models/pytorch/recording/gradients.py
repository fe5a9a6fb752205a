"""The backward pass. `autograd.grad` leaves every `.grad` alone, and runs no optimizer on one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from ...common import rounding
from ...common.rounding import Gradient
from ..eager import CHECKPOINTED
from ..values import array_of


def of(
    parameters: Mapping[str, Tensor],
    starts: Sequence[Tensor],
    seeds: Sequence[Tensor],
    also: Sequence[Tensor] = (),
) -> dict[str, Gradient]:
    """Each parameter's gradient, in a pass that goes back to `also` as well."""
    gradients: dict[str, Gradient] = {}

    def take(name: str, gradient: Tensor | None) -> Tensor | None:
        if gradient is None or not gradient.numel():
            return None
        # Checkpointing that is written by hand hands what is returned here on to the outer pass.
        if name not in gradients or gradients[name].moments.rms == 0:
            gradients[name] = Gradient.of(array_of(gradient))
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
    gradients: Mapping[str, Gradient],
    precision: float,
) -> set[str]:
    """The weights whose gradient would be zero in exact arithmetic."""

    def again(names: list[str], factor: float) -> dict[str, Gradient]:
        return of({name: weights[name] for name in names}, starts, [factor * x for x in seeds])

    first = {name: gradients[name] for name in weights if name in gradients}
    return rounding.only_rounding(first, precision, again)


def borrows(starts: Sequence[Tensor], leaf: Tensor) -> bool:
    """Whether a checkpoint or a custom function is in the graph only because `leaf` is."""
    return any(
        all(getattr(x, "variable", leaf) is leaf for x in upstream([node]))
        for node in upstream(start.grad_fn for start in starts)
        if isinstance(node, BackwardCFunction) or CHECKPOINTED in node.metadata
    )


def upstream(nodes: Iterable[Any]) -> Iterator[Any]:
    """The nodes of a graph, the nearest first."""
    waiting, seen = list(nodes), {None}
    for node in waiting:
        if node not in seen:
            seen.add(node)
            waiting += (earlier for earlier, _ in node.next_functions)
            yield node
