"""Where the values of a model's parameters are. These are in memory; `meta/store.py` has others."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from torch import Tensor

from ...kernel import Kernel
from ...weights import tensors as audit
from ..common.inputs import dtype_name
from ..common.kernels import audited, checksum
from .values import array_of, storage_of


class Weights:
    initializer: str | None = None
    """What draws them, if they are not kept."""
    notes: tuple[str, ...] = ()

    def at_hand(self, writing: bool = False) -> AbstractContextManager[None]:
        """What a forward pass must run under, and code that is `writing` to them."""
        return nullcontext()

    def in_reach(self) -> AbstractContextManager[object]:
        """What a backward pass must run under."""
        return nullcontext()

    def is_parked(self, tensor: Tensor) -> bool:
        return False

    def reader(self, tensor: Tensor) -> Callable[[], Tensor]:
        """What gives the values that it has now, even once it has been given others."""
        data = tensor.data
        return lambda: data

    def values(self, tensor: Tensor) -> Tensor:
        return self.reader(tensor)()

    def fingerprint(self, tensor: Tensor) -> object:
        return checksum(array_of(tensor))

    def audited(self, name: str, tensor: Tensor, layout: str = "torch") -> audit.Tensor:
        values = array_of(self.values(tensor)) if storage_of(tensor) else np.zeros(0)
        return audited(name, Kernel(tuple(tensor.shape), layout), dtype_name(tensor.dtype), values)
