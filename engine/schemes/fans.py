"""The fans that each framework computes, with its axis arguments and its refusals."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import InputError
from ..kernel import Kernel

Arguments = Mapping[str, Any]
Fans = tuple[float, float]

AXIS_ARGUMENTS = ("input_axes", "output_axes", "in_axis", "out_axis", "batch_axis", "column_axis")


def fan_text(fan: float) -> str:
    """A fan is a count, but an average of fans or over a stride's positions need not be whole."""
    return f"{fan:.10g}" if fan == round(fan) else f"{fan:.6g}"


def axis_of(kernel: Kernel, axis: int) -> int:
    """An axis argument as a position in the shape as it was written."""
    if not -len(kernel.shape) <= axis < len(kernel.shape):
        raise InputError(f"it has no axis {axis}")
    return axis % len(kernel.shape)


def _size(kernel: Kernel, axes: tuple[int, ...]) -> int:
    return math.prod(kernel.shape[axis_of(kernel, axis)] for axis in axes)


def _keras(kernel: Kernel, arguments: Arguments) -> Fans:
    """Given both lists of axes, Keras drops the axes that are in neither."""
    inputs, outputs = arguments.get("input_axes"), arguments.get("output_axes")
    if inputs is None or outputs is None:
        return kernel.fan_in, kernel.fan_out
    return _size(kernel, inputs), _size(kernel, outputs)


def _torch(kernel: Kernel, arguments: Arguments) -> Fans:
    if len(kernel.shape) < 2:
        raise InputError("PyTorch computes fans only for 2 or more axes")
    return kernel.fan_in, kernel.fan_out


def _jax(kernel: Kernel, arguments: Arguments) -> Fans:
    """JAX multiplies in every axis that is not an input, an output or a batch axis."""
    inputs, outputs = arguments.get("in_axis"), arguments.get("out_axis")
    if inputs is None and len(kernel.shape) < 2:
        raise InputError("JAX computes fans only for 2 or more axes, unless in_axis is given")
    if outputs is None and not kernel.shape:
        raise InputError("a scalar has no output axis")
    if kernel.size == 0:
        raise InputError("JAX cannot compute fans with an axis of size 0")
    in_size = kernel.inputs if inputs is None else _size(kernel, inputs)
    out_size = kernel.outputs if outputs is None else _size(kernel, outputs)
    batch = _size(kernel, arguments.get("batch_axis") or ())
    return kernel.size / (out_size * batch), kernel.size / (in_size * batch)


FANS: dict[str, Callable[[Kernel, Arguments], Fans]] = {
    "keras": _keras,
    "torch": _torch,
    "jax": _jax,
}
