"""A part of a parameter, and how code picks it out."""

import math
from dataclasses import dataclass
from types import EllipsisType

from ..arrays import Shape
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


def picker(index: Index) -> tuple[int | slice | EllipsisType, ...]:
    """What picks the region out of an array, as an array even where it is one value."""
    return (*(slice(p.start, p.stop) if isinstance(p, range) else p for p in index), ...)


def subscript(index: Index, shape: Shape) -> str:
    """An index as it is written in Python, such as `[:, 64:128]`; nothing for the whole."""
    texts = (f"{p.start}:{p.stop}" if isinstance(p, range) else str(p) for p in index)
    return spelt([":" if x == f"0:{size}" else x for x, size in zip(texts, shape, strict=True)])


def spelt(parts: list[str]) -> str:
    while parts[-1:] == [":"]:
        parts = parts[:-1]
    return f"[{', '.join(parts)}]" if parts else ""
