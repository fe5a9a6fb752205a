"""What the model is called with: the user's own arguments, a drawn batch or a .npy file."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...arrays import Shape
from ...errors import InputError, quoted
from ...notation import syntax
from ...notation.data import Data
from ...numbers import dimensions, megabytes
from ..adapter import Setup
from .values import fields_of, storage_of, tensors_in

MAX_VALUES = 2**27
BATCH = 32
"""How many of a file's rows are used, unless the user says."""

_read_vocabulary = syntax.whole(1, 2**31)
_read_batch = syntax.whole(1, 10**6)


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
    shape, vocabulary, file = setup.input_shape, setup.vocabulary, setup.data
    batch, seed = setup.batch, setup.seed
    if shape is not None and file is not None:
        raise InputError("give an input shape or an input file, not both")
    if vocabulary is not None and shape is None and file is None:
        raise InputError("a vocabulary goes with an input shape, as in --input-shape 4x128")
    if batch is not None and file is None:
        raise InputError("batch says how many rows of an input file to use, and there is none")
    words = None if vocabulary is None else _read_vocabulary(vocabulary, "vocabulary")
    if shape is not None:
        return Inputs(
            (_drawn(syntax.shape(shape, "input shape"), words, dtype_of(model), seed),), {}
        )
    if file is not None:
        rows = BATCH if batch is None else _read_batch(batch, "batch")
        return _from_data(Data.read(file), rows, words, model)
    if given is None:
        raise InputError(
            "the model needs inputs: return (model, inputs), or give --input-shape 8x3x32x32 "
            "(with --vocabulary N for token ids) or --input FILE.npy"
        )
    return _varied(_arguments(model, given), seed)


def dtype_of(model: nn.Module) -> torch.dtype:
    floats = (parameter.dtype for parameter in model.parameters() if parameter.is_floating_point())
    return next(floats, torch.get_default_dtype())


def _check_size(shape: Shape) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"the input {dimensions(shape)} has {math.prod(shape):,} values "
            f"({megabytes(4 * math.prod(shape))}), past the limit of {MAX_VALUES:,}; reduce it"
        )


def _drawn(shape: Shape, vocabulary: int | None, dtype: torch.dtype, seed: int) -> Tensor:
    """From numpy, since PyTorch's stream of this seed may be what the weights were drawn from."""
    if not shape:
        raise InputError("the input shape needs at least one axis, as in 8x3x32x32")
    _check_size(shape)
    rng = np.random.default_rng(seed)
    if vocabulary:
        return torch.from_numpy(rng.integers(vocabulary, size=shape))
    return torch.from_numpy(rng.standard_normal(shape, np.float32)).to(dtype)


def _from_data(data: Data, batch: int, vocabulary: int | None, model: nn.Module) -> Inputs:
    shape = (min(batch, len(data.rows)), *data.rows.shape[1:])
    _check_size(shape)
    values, whole = torch.from_numpy(data.batch(shape)), data.rows.dtype.kind in "iu"
    if vocabulary and not (whole and 0 <= values.min() <= values.max() < vocabulary):
        raise InputError(f"{data.name} does not hold whole numbers from 0 to {vocabulary - 1:,}")
    ids = bool(vocabulary) or (whole and len(shape) == 2 and looks_up(model))
    rows = f"the first {shape[0]:,} of the {len(data.rows):,} rows of {data.name}"
    notes = (f"Used {rows}; --batch changes that.",) if shape[0] < len(data.rows) else ()
    return Inputs((values.to(torch.int64 if ids else dtype_of(model)),), {}, notes)


def looks_up(model: nn.Module) -> bool:
    return any(isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in model.modules())


def _arguments(model: nn.Module, given: object) -> Inputs:
    if isinstance(given, np.ndarray):
        return _from_data(Data.read(given, "inputs"), len(given) if given.ndim else 1, None, model)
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
    if first.isnan().any() or first.isinf().any():
        raise InputError("the input holds a nan or an inf")
    if first.ndim < 2 or first.numel() == 1 or first.min() < first.max():
        return inputs
    drawn = _drawn(tuple(first.shape), None, first.dtype, seed).to(first.device)
    note = "The input had one value throughout, so a normal batch of its shape took its place."
    return replace(inputs.mapped(lambda t: drawn if t is first else t), notes=(note,))
