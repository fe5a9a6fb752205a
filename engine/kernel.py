"""A weight's shape with named axes, and the fans that follow from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from .arrays import Array, Shape
from .notation import syntax
from .numbers import dimensions

read_layout = syntax.choice("keras", "torch", pytorch="torch", jax="keras", flax="keras")


@dataclass(frozen=True)
class Kernel:
    """Keras and JAX store a kernel as `…window, in, out`; PyTorch as `out, in, …window`."""

    shape: Shape
    layout: str = "keras"
    reads_input: bool = False
    """Whether it is a network's first layer, which some schemes fill in a way of its own."""

    @classmethod
    def parse(
        cls, given: object, layout: object = None, *, default: str = "keras", smallest: int = 1
    ) -> Self:
        """Without a `layout`, a pasted `torch.Size` is in PyTorch's, anything else in `default`."""
        shape = syntax.shape(given, "kernel", smallest=smallest)
        if layout is None:
            layout = "torch" if "torch.Size" in repr(given) else default
        return cls(shape, read_layout(layout, "layout"))

    @classmethod
    def of(cls, window: Shape, inputs: int, outputs: int, layout: str = "keras") -> Self:
        torch = layout == "torch"
        return cls((outputs, inputs, *window) if torch else (*window, inputs, outputs), layout)

    @property
    def keras_axes(self) -> Shape:
        """The positions in `shape` of the window's axes, then the input's, then the output's."""
        rank = len(self.shape)
        return (*range(2, rank), 1, 0) if self.layout == "torch" and rank > 1 else (*range(rank),)

    @cached_property
    def keras_shape(self) -> Shape:
        """`…window, in, out`: the order in which the engine draws and applies every kernel."""
        return tuple(self.shape[axis] for axis in self.keras_axes)

    def laid_out(self, weights: Array) -> Array:
        """Weights of `keras_shape`, rearranged to `shape`."""
        return weights.transpose([self.keras_axes.index(axis) for axis in range(weights.ndim)])

    @property
    def window(self) -> Shape:
        return self.keras_shape[:-2]

    @property
    def inputs(self) -> int:
        """As in Keras, a vector's one axis is both input and output, and a scalar has 1 of each."""
        return self.keras_shape[-2] if len(self.shape) > 1 else self.outputs

    @property
    def outputs(self) -> int:
        return self.keras_shape[-1] if self.shape else 1

    @property
    def receptive_field(self) -> int:
        return math.prod(self.window)

    @property
    def fan_in(self) -> int:
        return self.receptive_field * self.inputs

    @property
    def fan_out(self) -> int:
        return self.receptive_field * self.outputs

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> tuple[str, ...]:
        """A label for each axis of `shape`."""
        if len(self.shape) < 2:
            return ("units",) * len(self.shape)
        window = ("window",) * len(self.window)
        return ("out", "in", *window) if self.layout == "torch" else (*window, "in", "out")

    @property
    def labelled(self) -> str:
        """The axes in their order, with sizes: `window 5×5 · in 3 · out 6`."""
        return label_axes(self.axes, self.shape)

    def with_channels(self, inputs: int, outputs: int) -> Self:
        return self.of(self.window, inputs, outputs, self.layout)

    def __str__(self) -> str:
        return dimensions(self.shape)


def label_axes(labels: tuple[str, ...], shape: Shape) -> str:
    sizes: dict[str, list[int]] = {}
    for label, size in zip(labels, shape, strict=True):
        sizes.setdefault(label, []).append(size)
    return " · ".join(f"{k} {dimensions(v, '×')}" for k, v in sizes.items()) or "a scalar"
