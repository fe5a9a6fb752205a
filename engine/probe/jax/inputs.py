"""What the model is called with: the user's own arguments, a drawn batch or a .npy file."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import Array
from ...errors import InputError, quoted
from ...numbers import dimensions
from ..adapter import Setup
from ..common import batches

_MODES = dict.fromkeys(("train", "training", "is_training"), True)
_MODES |= dict.fromkeys(("deterministic", "inference", "use_running_average"), False)
"""The keywords by which models take their mode, and the value of each that means training."""


def is_array(value: object) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def is_real(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def array_of(array: Any) -> Array:
    """float32 or float64, and no copy of an array on the CPU that already is."""
    values = np.asarray(array)
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], -1)
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Inputs:
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...] = ()
    """As pairs, since JAX would sort a dict, and labels could then come first."""
    notes: tuple[str, ...] = ()

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(self.keywords)

    @property
    def arrays(self) -> list[Any]:
        return list(filter(is_array, jax.tree.leaves((self.args, self.keywords))))

    @property
    def main(self) -> int:
        """Which array is layer 0: the first with a batch of examples, and not of labels."""
        usable = [(n, x) for n, x in enumerate(self.arrays) if x.size and not is_key(x)]
        if not usable:
            raise InputError("the inputs hold no NumPy or JAX array with values in it")
        return next((n for n, array in usable if array.ndim > 1), usable[0][0])

    @property
    def first(self) -> Any:
        return self.arrays[self.main]

    def holding(self, arrays: Sequence[Any]) -> "Inputs":
        """The same arguments, with these in the places of their arrays."""
        new = iter(arrays)
        given = self.args, self.keywords
        args, keywords = jax.tree.map(lambda x: next(new) if is_array(x) else x, given)
        return replace(self, args=args, keywords=keywords)

    def unfilled(self, method: Callable[..., Any]) -> dict[str, bool]:
        """The arguments of a method that these leave open, and whether each is required."""
        return {
            name: parameter.default is parameter.empty
            for position, (name, parameter) in enumerate(
                inspect.signature(method).parameters.items()
            )
            if name not in self.kwargs
            and (parameter.kind is parameter.KEYWORD_ONLY or position >= len(self.args))
        }

    def mode(self, method: Callable[..., Any], training: bool) -> dict[str, bool]:
        """The keywords that put a method in this mode, unless the user has given them."""
        return {name: _MODES[name] == training for name in self.unfilled(method) if name in _MODES}

    def __str__(self) -> str:
        return f"{dimensions(self.first.shape, '×')} {self.first.dtype}"


def is_key(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jax.dtypes.prng_key))


def read_inputs(given: object, setup: Setup, method: Callable[..., Any]) -> Inputs:
    """A shape or a file takes the place of the inputs that came with the model."""
    # Whole numbers can stay so, since JAX multiplies them by a matrix as readily as any.
    if batch := batches.asked_for(setup, given, looks_up=True):
        inputs = Inputs((batch.values.astype(int if batch.ids else np.float32),), (), batch.notes)
    else:
        inputs = _varied(_arguments(given, method), setup.seed)
    for array in inputs.arrays:
        if isinstance(array, np.ndarray) and array.dtype.kind in "OSUMm":
            raise InputError(f"the inputs must hold numbers, not {quoted(array.dtype.name)}")
    return inputs.holding([jax.device_put(array) for array in inputs.arrays])


def _arguments(given: object, method: Callable[..., Any]) -> Inputs:
    if isinstance(given, Mapping):
        order = {name: n for n, name in enumerate(inspect.signature(method).parameters)}
        if order.keys().isdisjoint(given):  # one argument, such as a dict of features
            return Inputs((given,))
        names = sorted(given, key=lambda name: order.get(name, len(order)))
        return Inputs((), tuple((name, given[name]) for name in names))
    if isinstance(given, tuple | list) and not hasattr(given, "_fields"):
        return Inputs(tuple(given))
    if not any(map(is_array, jax.tree.leaves(given))):
        raise InputError(
            "inputs must be a NumPy or JAX array, a tuple of arguments or a dict of keywords, not "
            f"{quoted(type(given).__name__)}"
        )
    return Inputs((given,))


def _varied(inputs: Inputs, seed: int) -> Inputs:
    first, arrays = inputs.first, inputs.arrays
    if not (is_real(first) and (batch := batches.in_place_of(array_of(first), seed))):
        return inputs
    arrays[inputs.main] = batch.values.astype(first.dtype)
    return replace(inputs.holding(arrays), notes=batch.notes)
