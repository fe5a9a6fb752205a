"""Marks the memory that `torch.empty` and `to_empty` hand out, to show what nothing writes."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn

from . import functions
from .values import bytes_of, is_whole, storage_of

_WHOLE_NUMBER = 0x7B
"""A byte that makes no likely index, count or flag."""


def poison(tensor: Tensor) -> Tensor:
    """Bytes of all ones are a nan in every floating-point format."""
    real = tensor.is_floating_point() or tensor.is_complex()
    bytes_of(tensor).fill_(0xFF if real else _WHOLE_NUMBER)
    return tensor


class Blanks:
    def __init__(self) -> None:
        self.storages: WeakSet[Any] = WeakSet()
        """Those that were marked or made from such, and that no call has since set as a whole."""

    def see(
        self,
        name: str,
        operands: Sequence[Tensor],
        targets: Sequence[Tensor],
        results: list[Tensor],
    ) -> None:
        if functions.allocates(name):
            for tensor in filter(storage_of, results):
                self.storages.add(poison(tensor).untyped_storage())
        elif any(map(self._holds, operands)):
            self.storages.update(x.untyped_storage() for x in (*results, *targets) if storage_of(x))
        elif functions.replaces(name):
            for target in filter(self._holds, targets):
                if name != "__setitem__" and is_whole(target):
                    self.storages.remove(target.untyped_storage())

    def moved(self, old: Tensor, new: Tensor) -> None:
        (self.storages.add if self._holds(old) else self.storages.discard)(new.untyped_storage())

    def _holds(self, tensor: Tensor) -> bool:
        return bool(storage_of(tensor)) and tensor.untyped_storage() in self.storages

    def of(self, model: nn.Module, values_of: Callable[[Tensor], Tensor]) -> dict[str, float]:
        """The share that is still marked, of each parameter and buffer that has any."""
        held = chain(model.named_parameters(), model.named_buffers())
        shares = {name: _unwritten(values_of(x).detach()) for name, x in held if self._holds(x)}
        if not any(parameter.is_meta for parameter in model.parameters()):
            shares |= {name: 1.0 for name, buffer in model.named_buffers() if buffer.is_meta}
        return {name: share for name, share in shares.items() if share}


def _unwritten(tensor: Tensor) -> float:
    """Whole numbers that are still marked become zeros, as which they cannot end the pass."""
    if tensor.is_floating_point() or tensor.is_complex():
        return int(tensor.isnan().count_nonzero()) / tensor.numel()
    raw = tensor.view(torch.uint8) if tensor.dtype == torch.bool else tensor
    marked = raw == int.from_bytes([_WHOLE_NUMBER] * raw.element_size())
    if tensor.dtype in (torch.int8, torch.uint8) and not marked.all():
        return 0  # in one byte, that is a value like any other
    raw.masked_fill_(marked, 0)
    return int(marked.count_nonzero()) / tensor.numel()
