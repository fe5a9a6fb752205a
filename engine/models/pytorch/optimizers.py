"""The user's own optimizers, and copies of them that train the same parameters."""

import copy
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, signature
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ...arrays import Array
from ...errors import InputError, quoted
from ..motion import Motion, sample_of
from .values import array_of, measurable


def read_optimizers(given: object) -> tuple[Optimizer, ...]:
    """There may be several that share the parameters out."""
    optimizers: Any = given if isinstance(given, list | tuple) else [] if given is None else [given]
    for one in optimizers:
        if not isinstance(one, Optimizer):
            raise InputError(
                f"the optimizer must be a torch.optim.Optimizer, not {quoted(type(one).__name__)}"
            )
    return tuple(optimizers)


def needs_closure(optimizer: Optimizer) -> bool:
    closure = signature(type(optimizer).step).parameters.get("closure")
    return bool(closure and closure.default is Parameter.empty)


def copy_of(optimizer: Optimizer, others: Mapping[int, Tensor] | None = None) -> Optimizer:
    """It has neither hooks nor a scheduler, and the same parameters, or `others` by their ids."""
    shared: dict[int, Any] = {id(p): p for group in optimizer.param_groups for p in group["params"]}
    shared |= others or {}
    other = shared[id(optimizer)] = object.__new__(type(optimizer))
    for name, value in vars(optimizer).items():
        if name != "step":  # a scheduler has wrapped it, for the original
            vars(other)[name] = {} if name.endswith("_hooks") else copy.deepcopy(value, shared)
    return other


def rate_of(group: Mapping[str, Any]) -> float | None:
    return None if group.get("lr") is None else float(group["lr"])


def sampled(tensor: Tensor) -> Array:
    dense = tensor.detach() if tensor.layout == torch.strided else tensor.detach().to_dense()
    return array_of(sample_of(dense).clone())


class OwnUpdates:
    """Steps copies of the user's optimizers, at the rates that any warm-up leads to."""

    def __init__(
        self,
        optimizers: Sequence[Optimizer],
        parameters: Mapping[str, Tensor],
        held: Mapping[str, Tensor],
        watched: bool,
    ) -> None:
        """`held` are the parameters as the optimizers know them. `watched` ones get `motions`."""
        others = {id(held[name]): p for name, p in parameters.items() if name in held}
        self._steps: list[Callable[[], object]] = []
        self._rates: dict[int, float | None] = {}
        self._warming: list[tuple[dict[str, Any], float]] = []
        for optimizer in (copy_of(one, others) for one in optimizers):
            self._steps.append(optimizer.step)
            for group in optimizer.param_groups:
                if group.get("initial_lr", 0) > (rate_of(group) or 0):
                    group["lr"] = group["initial_lr"]
                    self._warming.append((group, group["lr"]))
                self._rates |= dict.fromkeys(map(id, group["params"]), rate_of(group))
        self._parameters = {name: p for name, p in parameters.items() if watched and measurable(p)}
        self.motions = {n: Motion(id(p) in self._rates) for n, p in self._parameters.items()}
        names = " and ".join(dict.fromkeys(type(one).__name__ for one in optimizers))
        self.title = names, max(filter(None, self._rates.values()), default=None)

    def __call__(self, warmth: float) -> None:
        """Takes a step, at this share of each rate that warms up."""
        for group, rate in self._warming:
            group["lr"] = warmth * rate
        pushed = {
            name: (sampled(p), sampled(p.grad))
            for name, p in self._parameters.items()
            if p.grad is not None
        }
        for step in self._steps:
            step()
        for name, (before, gradient) in pushed.items():
            motion, parameter = self.motions[name], self._parameters[name]
            motion.push(gradient)
            largest = float(abs(gradient).max())
            motion.update(before, sampled(parameter), largest, self._rates.get(id(parameter)))
