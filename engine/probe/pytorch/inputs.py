"""What the model is called with: the user's own arguments, a drawn batch or a .npy file."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import InputError, quoted
from ...notation.data import Data
from ...numbers import dimensions
from ..adapter import Setup
from ..common import batches
from .values import array_of, fields_of, storage_of, tensors_in


@dataclass(frozen=True, eq=False)
class Inputs:
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    notes: tuple[str, ...] = ()

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_in([self.args, self.kwargs])

    @property
    def first(self) -> Tensor:
        """Layer 0: the first tensor with a batch of examples, rather than of labels or times."""
        usable = [tensor for tensor in self.tensors if storage_of(tensor) and tensor.numel()]
        if not usable:
            raise InputError("the inputs hold no dense tensor with values in it")
        return next((tensor for tensor in usable if tensor.ndim > 1), usable[0])

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Inputs":
        """A tensor that is given twice stays one, as attention's query and key may be."""
        changed = {id(tensor): change(tensor) for tensor in self.tensors}
        return replace(self, args=_mapped(self.args, changed), kwargs=_mapped(self.kwargs, changed))

    def __str__(self) -> str:
        return f"{dimensions(self.first.shape, '×')} {dtype_name(self.first)}"


def dtype_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _mapped(value: Any, changed: Mapping[int, Tensor]) -> Any:
    if isinstance(value, Tensor):
        return changed[id(value)]
    if not tensors_in(value):
        return value
    if isinstance(value, tuple | list):
        parts = [_mapped(part, changed) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    result = copy.copy(value)
    for key, part in fields_of(value).items():
        if isinstance(value, Mapping):
            result[key] = _mapped(part, changed)
        else:
            object.__setattr__(result, str(key), _mapped(part, changed))
    return result


def read_inputs(model: nn.Module, given: object, setup: Setup) -> Inputs:
    """A shape or a file takes the place of the inputs that came with the model."""
    if batch := batches.asked_for(setup, given, looks_up(model)):
        return _from_batch(batch, model)
    return _varied(_arguments(model, given), setup.seed)


def dtype_of(model: nn.Module) -> torch.dtype:
    floats = (parameter.dtype for parameter in model.parameters() if parameter.is_floating_point())
    return next(floats, torch.get_default_dtype())


def _from_batch(batch: batches.Batch, model: nn.Module) -> Inputs:
    values = torch.from_numpy(batch.values)
    return Inputs((values.to(torch.int64 if batch.ids else dtype_of(model)),), {}, batch.notes)


def looks_up(model: nn.Module) -> bool:
    return any(isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in model.modules())


def _arguments(model: nn.Module, given: object) -> Inputs:
    if isinstance(given, np.ndarray):
        rows = len(given) if given.ndim else 1
        batch = batches.from_data(Data.read(given, "inputs"), rows, None, looks_up(model))
        return _from_batch(batch, model)
    if isinstance(given, Mapping):
        # In the order of the signature, so that labels do not become layer 0.
        order = {name: i for i, name in enumerate(inspect.signature(model.forward).parameters)}
        names = sorted(given, key=lambda name: order.get(name, len(order)))
        return Inputs((), {name: given[name] for name in names})
    if isinstance(given, tuple | list):
        return Inputs(tuple(given), {})
    if not tensors_in(given):
        raise InputError(
            "inputs must be a tensor, a tuple of arguments or a dict of keywords, not "
            f"{quoted(type(given).__name__)}"
        )
    return Inputs((given,), {})


def _varied(inputs: Inputs, seed: int) -> Inputs:
    """Zeros or ones, as examples for tracing often are, would make a sound model look dead."""
    first = inputs.first
    if not first.is_floating_point():
        return inputs
    if not (batch := batches.in_place_of(array_of(first), seed)):
        return inputs
    drawn = torch.from_numpy(batch.values).to(first)
    return replace(inputs.mapped(lambda t: drawn if t is first else t), notes=batch.notes)
