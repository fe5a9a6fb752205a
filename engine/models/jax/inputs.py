"""The inputs of a model on JAX, as arrays on its device."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...errors import InputError, quoted
from ..adapter import Setup
from ..common import batches
from ..common.inputs import Inputs
from ..common.kernels import array_of

_MODES = dict.fromkeys(("train", "training", "is_training"), True)
_MODES |= dict.fromkeys(("deterministic", "inference", "use_running_average"), False)
"""The keywords by which models take their mode, and the value of each that means training."""


def is_array(value: object) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def is_real(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


class JaxInputs(Inputs[Any]):
    NOUN = "NumPy or JAX array"

    @property
    def arrays(self) -> list[Any]:
        return list(filter(is_array, jax.tree.leaves(self._tree)))

    @property
    def _tree(self) -> tuple[Any, ...]:
        """The arguments without their dict, since JAX's sorting could put the labels first."""
        return self.args, list(self.kwargs.values()), self.targets

    def holds_values(self, array: Any) -> bool:
        return bool(array.size) and not is_key(array)

    def holding(self, arrays: Sequence[Any]) -> "JaxInputs":
        """The same arguments, with these in the places of their arrays."""
        new = iter(arrays)
        args, values, targets = jax.tree.map(lambda x: next(new) if is_array(x) else x, self._tree)
        kwargs = dict(zip(self.kwargs, values, strict=True))
        return replace(self, args=args, kwargs=kwargs, targets=targets)

    def unfilled(self, method: Callable[..., Any]) -> list[str]:
        """The arguments of a method that these leave open."""
        parameters = enumerate(inspect.signature(method).parameters.values())
        left = (p for n, p in parameters if p.kind is p.KEYWORD_ONLY or n >= len(self.args))
        return [parameter.name for parameter in left if parameter.name not in self.kwargs]

    def mode(self, method: Callable[..., Any], training: bool) -> dict[str, bool]:
        """The keywords that put a method in this mode, unless the user has given them."""
        return {name: _MODES[name] == training for name in self.unfilled(method) if name in _MODES}


def is_key(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jax.dtypes.prng_key))


def read_inputs(given: object, setup: Setup, method: Callable[..., Any]) -> JaxInputs:
    """A shape or a file takes the place of the inputs that came with the model."""
    # Whole numbers can stay so, since JAX multiplies them by a matrix as readily as any.
    if batch := batches.asked_for(setup, given, looks_up=True):
        values = batch.values.astype(int if batch.ids else np.float32)
        return JaxInputs((jax.device_put(values),), {}, batch.notes)
    given, targets = setup.step.split(given)
    if setup.step.batches:
        given, targets = jax.tree.map(_from_torch, (given, targets))
    inputs = JaxInputs.arranged((given,) if hasattr(given, "_fields") else given, method)
    setup.step.require_taken(inputs, method)
    inputs = replace(inputs, targets=targets, loss=setup.step.loss)
    first, arrays = inputs.first, inputs.arrays
    for array in arrays:
        if isinstance(array, np.ndarray) and array.dtype.kind in "OSUMm":
            raise InputError(f"the inputs must hold numbers, not {quoted(array.dtype.name)}")
    if is_real(first) and (batch := batches.in_place_of(array_of(first), setup)):
        arrays = [batch.values.astype(first.dtype) if x is first else x for x in arrays]
        inputs = replace(inputs, notes=batch.notes)
    return inputs.holding(jax.device_put(arrays))


def _from_torch(value: Any) -> Any:
    """People feed JAX from PyTorch's loaders."""
    return np.asarray(value) if hasattr(value, "requires_grad") else value
