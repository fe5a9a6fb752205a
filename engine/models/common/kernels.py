"""A parameter's values as the audit takes them, whatever the order of its kernel's axes."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...arrays import Array, Shape
from ...kernel import Kernel
from ...weights.signs import corner
from ...weights.summary import blocks_of
from ...weights.tensors import Tensor


@dataclass(frozen=True)
class Axes:
    """What an operation does along a kernel's axes. Those that are not named are its outputs."""

    window: Shape
    inputs: Shape
    groups: Shape = ()
    """The axes along which it holds separate matrices, as for experts."""

    @classmethod
    def leading(cls, shape: Shape, fan_in: float) -> Self | None:
        """The axes of a kernel whose first ones, however many, make up this fan-in."""
        counts = (n for n in range(len(shape) - 1, 0, -1) if math.prod(shape[:n]) == fan_in)
        return next((cls((), tuple(range(count))) for count in counts), None)


@dataclass(frozen=True)
class FoldedKernel(Kernel):
    """A kernel that counts as `…window, in, out` once its axes are put in order and merged."""

    roles: Axes = Axes((), ())

    @property
    def keras_axes(self) -> Shape:
        summed = summed_axes(self)
        return (*summed, *(axis for axis in range(len(self.shape)) if axis not in summed))

    @cached_property
    def keras_shape(self) -> Shape:
        window = tuple(self.shape[axis] for axis in self.roles.window)
        inputs = math.prod(self.shape[axis] for axis in self.roles.inputs)
        return (*window, inputs, self.size // inputs // math.prod(window))

    @property
    def fan_out(self) -> int:
        return super().fan_out // math.prod(self.shape[axis] for axis in self.roles.groups)


def kernel_of(shape: Shape, axes: Axes | None, layout: str) -> Kernel:
    """A kernel in a plain layout where one fits the axes, and in `layout` if they are unknown."""
    if axes is None or not math.prod(shape):
        return Kernel(shape, layout)
    folded = FoldedKernel(shape, roles=axes)
    for plain in (Kernel(shape, "keras"), Kernel(shape, "torch")):
        same = (plain.keras_axes, plain.keras_shape) == (folded.keras_axes, folded.keras_shape)
        if same and not axes.groups:
            return plain
    return folded


def summed_axes(kernel: Kernel) -> Shape:
    """The axes along which a unit's weights lie."""
    if isinstance(kernel, FoldedKernel):
        return (*kernel.roles.window, *kernel.roles.inputs)
    return kernel.keras_axes[:-1]


def array_of(array: Any) -> Array:
    """An array as float32 or float64, with no copy of one on the CPU that already is."""
    values = np.asarray(array)
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], -1)
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float32)


def checksum(values: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)


def audited(name: str, kernel: Kernel, dtype: str, values: Array) -> Tensor:
    ordered = values.transpose(kernel.keras_axes) if isinstance(kernel, FoldedKernel) else values
    return replace(Tensor.of(name, kernel, dtype, blocks_of(ordered)), sample=corner(ordered))


def row_sizes(values: Array, kernel: Kernel) -> Array | None:
    """The RMS of each unit's weights, in a table or a head."""
    if values.ndim != 2 or not values.size:
        return None
    units = values if kernel.layout == "torch" else values.T
    return np.asarray(np.sqrt(np.vecdot(units, units) / units.shape[1]))
