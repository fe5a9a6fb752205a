"""A tensor or a part of one, seen as a matrix whose columns are its units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ...arrays import Array, Shape
from ...checkpoints.readers.stored import Stored
from ...models.regions import Index, Region, picker, subscript
from ...schemes.distributions import Distribution


@dataclass(frozen=True, eq=False)
class Slice:
    tensor: Stored
    index: Index
    units: int
    """How many outputs it has."""
    units_first: bool
    """Whether they run along its first axis, as in PyTorch, or along its last ones."""
    fused: "Slice | None" = None
    """What it was cut out of, and most likely drawn as one with."""

    @classmethod
    def of(cls, tensor: Stored, *leading: int) -> Self:
        """A whole tensor, or one block of a stack. Its layout says where its units are."""
        shape = tensor.shape[len(leading) :]
        first = tensor.layout == "torch" and tensor.role != "embedding"
        units = math.prod(shape) if len(shape) < 2 else shape[0 if first else -1]
        return cls(tensor, (*leading, *map(range, shape)), units, first)

    def region(self, *draws: Distribution) -> Region:
        return Region(self.index, draws)

    @cached_property
    def shape(self) -> Shape:
        return self.region().shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def inputs(self) -> int:
        return self.size // self.units

    @property
    def is_matrix(self) -> bool:
        """Scales and biases often have extra axes of size 1, to broadcast."""
        return sum(size > 1 for size in self.shape) > 1

    @property
    def name(self) -> str:
        return self.tensor.name + subscript(self.index, self.tensor.shape)

    def with_units(self, units: int) -> Self:
        """For a kernel whose bias tells how many of its last axes hold outputs, if any do."""
        ends = (math.prod(self.shape[axis:]) for axis in range(1, len(self.shape)))
        return replace(self, units=units) if units in ends and not self.units_first else self

    def cut(self, start: int, stop: int) -> Self | None:
        """Only these units; None if no index picks them out."""
        axes = [axis for axis, part in enumerate(self.index) if isinstance(part, range)]
        outputs = (i for i in reversed(range(len(axes))) if math.prod(self.shape[i:]) == self.units)
        place = 0 if self.units_first and self.shape[:1] == (self.units,) else next(outputs, None)
        if place is None:
            return None
        axis, step = axes[place], self.units // self.shape[place]
        whole = self.index[axis]
        if start % step or stop % step or not isinstance(whole, range):
            return None
        index = (*self.index[:axis], whole[start // step : stop // step], *self.index[axis + 1 :])
        return replace(self, index=index, units=stop - start, fused=self.fused or self)

    def split(self, count: int) -> list[Self]:
        """Equal runs of its units, as a cell's gates are; itself if it does not divide."""
        width = self.units // count
        if count == 1 or self.units % count:
            return [self]
        pieces = [self.cut(place * width, (place + 1) * width) for place in range(count)]
        return [piece for piece in pieces if piece] if all(pieces) else [self]

    @property
    def window(self) -> Shape:
        return self.shape[2:] if self.units_first else self.shape[:-2]

    def tap(self, position: Shape) -> Self:
        """The matrix at one position of a convolution's window."""
        parts = [part for part in self.index if isinstance(part, range)]
        stack = self.index[: len(self.index) - len(parts)]
        inner: Index = (*parts[:2], *position) if self.units_first else (*position, *parts[-2:])
        return replace(self, index=(*stack, *inner))

    def within(self, values: Array) -> Array:
        """Its part of the tensor's values."""
        return values[picker(self.index)]

    def matrix(self, values: Array) -> Array:
        """Its part of the tensor's values, as inputs × units."""
        own = self.within(values)
        return own.reshape(self.units, -1).T if self.units_first else own.reshape(-1, self.units)
