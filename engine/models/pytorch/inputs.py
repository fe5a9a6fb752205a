"""A PyTorch model's inputs, as tensors."""

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ...notation.data import Data
from ..adapter import Setup
from ..common import batches
from ..common.inputs import Inputs
from .values import array_of, fields_of, storage_of, tensors_in


@dataclass(frozen=True, eq=False)
class TorchInputs(Inputs[Tensor]):
    NOUN = "tensor"

    under: Callable[[], AbstractContextManager[None]] = field(default=nullcontext, kw_only=True)
    """What gives a pass its weights."""

    @property
    def arrays(self) -> list[Tensor]:
        return tensors_in([self.args, self.kwargs, self.targets])

    def holds_values(self, array: Tensor) -> bool:
        return bool(storage_of(array) and array.numel())

    def mapped(self, change: Callable[[Tensor], Tensor]) -> Self:
        """A tensor that is given twice stays one, as attention's query and key may be."""
        changed = {id(tensor): change(tensor) for tensor in self.arrays}
        args, kwargs, targets = swapped((self.args, self.kwargs, self.targets), changed)
        return replace(self, args=args, kwargs=kwargs, targets=targets)

    def set_mode(self, model: nn.Module, training: bool) -> None:
        model.train(training)

    def through(self, model: nn.Module) -> object:
        with self.under():
            return self.scored(model(*self.args, **self.kwargs))


def swapped(value: Any, changed: Mapping[int, Tensor]) -> Any:
    """A copy of some containers, with other tensors in the places of those that have these ids."""
    if isinstance(value, Tensor):
        return changed.get(id(value), value)
    if not tensors_in(value):
        return value
    if isinstance(value, tuple | list):
        parts = [swapped(part, changed) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    result = copy.copy(value)
    for key, part in fields_of(value).items():
        if isinstance(value, Mapping):
            result[key] = swapped(part, changed)
        else:
            object.__setattr__(result, str(key), swapped(part, changed))
    return result


def read_inputs(model: nn.Module, given: object, setup: Setup) -> TorchInputs:
    given, targets = setup.step.split(given)
    targets = tuple(_from_numpy(target, model) for target in targets)
    return replace(_arguments(model, given, setup), targets=targets, loss=setup.step.loss)


def _arguments(model: nn.Module, given: object, setup: Setup) -> TorchInputs:
    """A shape or a file takes the place of the inputs that came with the model."""
    batch = batches.asked_for(setup, given, tables := looks_up(model))
    if not batch and isinstance(given, np.ndarray):
        rows = len(given) if given.ndim else 1
        batch = batches.from_data(Data.read(given, "inputs"), rows, None, tables)
    if batch:
        values = torch.from_numpy(batch.values).to(torch.int64 if batch.ids else dtype_of(model))
        return TorchInputs((values,), {}, batch.notes)
    given = (given,) if isinstance(given, PackedSequence) else given
    inputs = TorchInputs.arranged(given, model.forward)
    setup.step.require_taken(inputs, model.forward)
    if not inputs.arrays:
        args = tuple(_from_numpy(value, model) for value in inputs.args)
        inputs = TorchInputs(args, {k: _from_numpy(v, model) for k, v in inputs.kwargs.items()})
    first = inputs.first
    if first.is_floating_point() and (batch := batches.in_place_of(array_of(first), setup)):
        drawn = torch.from_numpy(batch.values).to(first)
        return replace(inputs.mapped(lambda t: drawn if t is first else t), notes=batch.notes)
    return inputs


def _from_numpy(value: object, model: nn.Module) -> object:
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
        return value
    return torch.tensor(value.copy(), dtype=dtype_of(model) if value.dtype.kind == "f" else None)


def dtype_of(model: nn.Module) -> torch.dtype:
    floats = (parameter.dtype for parameter in model.parameters() if parameter.is_floating_point())
    return next(floats, torch.get_default_dtype())


def looks_up(model: nn.Module) -> bool:
    return any(isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in model.modules())
