"""Tensors inside arguments and outputs, and their values as numpy sees them."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from ...arrays import Array
from ...results import statistics

_PLAIN = {int, float, bool, str, type(None), slice, torch.dtype, torch.device, torch.Size}


def fields_of(value: object) -> Mapping[object, object]:
    """The named parts of a dict, a named tuple or a dataclass."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {part.name: getattr(value, part.name, None) for part in dataclasses.fields(value)}
    return {}


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, torch.distributions.Distribution):
        value = vars(value)
    parts = value if isinstance(value, tuple | list) else fields_of(value).values()
    return [t for part in parts if type(part) not in _PLAIN for t in tensors_in(part)]


def storage_of(tensor: Tensor) -> int:
    """The address that a tensor shares with its views; 0 for one without plain memory."""
    try:
        return 0 if tensor.is_nested else tensor.untyped_storage().data_ptr()
    except (RuntimeError, ValueError):  # it is sparse, lazy, or inside vmap
        return 0


def has_storage(tensor: Tensor) -> bool:
    """Whether it has plain memory, or would have if it were not on the meta device."""
    on_meta = tensor.is_meta and tensor.layout == torch.strided and not is_lazy(tensor)
    return (on_meta and tensor.numel() > 0) or storage_of(tensor) != 0


def is_whole(tensor: Tensor) -> bool:
    """Whether it is all of its storage, in C order."""
    plain = has_storage(tensor) and tensor.is_contiguous()
    return plain and tensor.nbytes == tensor.untyped_storage().nbytes()


def bytes_of(tensor: Tensor) -> Tensor:
    """A view of all its storage."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def measurable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and storage_of(tensor) != 0 and tensor.numel() > 0


def buffers_of(model: torch.nn.Module) -> dict[str, Tensor]:
    return {name: buffer for name, buffer in model.named_buffers() if storage_of(buffer)}


def array_of(tensor: Tensor) -> Array:
    """float32 or float64, and no copy of a CPU tensor that already is."""
    if tensor.layout != torch.strided:
        tensor = tensor.detach().to_dense()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.detach().resolve_conj())
    wide = tensor.dtype in (torch.float32, torch.float64)
    return (tensor if wide else tensor.detach().cpu().float()).numpy(force=True)


def numbers_of(tensor: Tensor) -> Array:
    """As `array_of`, but whole numbers stay so. A tensor without plain memory has none."""
    if not storage_of(tensor):
        return np.zeros(0)
    return (
        tensor.numpy(force=True) if tensor.dtype in (torch.int32, torch.int64) else array_of(tensor)
    )


@np.errstate(all="ignore")
def moments(values: Array) -> statistics.Moments:
    return statistics.moments(values)
