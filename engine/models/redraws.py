"""Parameters to be drawn again, as data, and what `diff` asks of a framework to do that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Protocol

from ..arrays import Shape
from ..checkpoints.readers.stored import Stored
from ..schemes.distributions import Distribution

Index = tuple[int | range, ...]
"""For each axis of a tensor, one position or a run of them."""


@dataclass(frozen=True)
class Region:
    """A part of a parameter, which gets the sum of a draw from each distribution.

    A structured distribution has the shape of a matrix, which is then reshaped to the region's.
    """

    index: Index
    draws: tuple[Distribution, ...]

    @property
    def shape(self) -> Shape:
        return tuple(len(part) for part in self.index if isinstance(part, range))

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Redraws = Mapping[str, Sequence[Region]]
"""The regions of each parameter. Where they overlap, the later one holds."""


class Listing(Protocol):
    """A model as named parameters. No method leaves the model changed."""

    @property
    def framework(self) -> str: ...

    @property
    def tensors(self) -> Sequence[Stored]:
        """Each has a layout, and a role where the model tells one."""

    @property
    def ordered(self) -> bool:
        """Whether they are in the order of definition, and not in that of the alphabet."""

    def code(self, redraws: Redraws) -> str: ...

    def after(self, code: str) -> Sequence[Stored]:
        """The tensors of a copy on which the code has been run."""


def picker(index: Index) -> tuple[int | slice | EllipsisType, ...]:
    """What picks the region out of an array, as an array even where it is one value."""
    return (*(slice(p.start, p.stop) if isinstance(p, range) else p for p in index), ...)


def subscript(index: Index, shape: Shape) -> str:
    """An index as it is written in Python, such as `[:, 64:128]`; nothing for the whole."""
    spelt = (f"{p.start}:{p.stop}" if isinstance(p, range) else str(p) for p in index)
    parts = [":" if part == f"0:{size}" else part for part, size in zip(spelt, shape, strict=True)]
    while parts[-1:] == [":"]:
        parts.pop()
    return f"[{', '.join(parts)}]" if parts else ""
