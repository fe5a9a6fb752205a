"""The values under a convolution's window at each position, as the rows of a matrix.

That matrix is many times the size of its tensor, so it is built one piece at a time.
"""

import math
from types import EllipsisType

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..arrays import Array, Shape

Piece = tuple[EllipsisType | slice, ...]
"""Some positions, as an index into `…copies, batch, …positions, channels`."""

PIECE_VALUES = 300_000
"""Enough for a fast product, and few enough to stay in the processor's cache."""


class Windows:
    """Of a tensor with zeros beyond its border. Each starts `before` positions ahead of its own."""

    def __init__(self, values: Array, window: Shape, before: Shape) -> None:
        rank = len(window)
        self._copies, spatial = values.shape[: -rank - 2], values.shape[-rank - 1 : -1]
        self._batch, self._lines, self._line = values.shape[-rank - 2], spatial[0], spatial[1:]
        sides = (n + k - 1 for n, k in zip(spatial, window, strict=True))
        padded = np.zeros((*values.shape[: -rank - 1], *sides, values.shape[-1]), values.dtype)
        inside = [slice(b, b + n) for b, n in zip(before, spatial, strict=True)]
        own: Piece = (..., *inside, slice(None))
        padded[own] = values
        # Moving within a window takes the same steps as moving the window.
        shape = (*values.shape[:-1], *window, values.shape[-1])
        self._view = as_strided(padded, shape, padded.strides[:-1] + padded.strides[-rank - 1 :])
        self._rank, self._size = rank, math.prod(shape[-rank - 1 :])

    def pieces(self, columns: int) -> list[Piece]:
        """Whole examples, or stretches of one. Each has rows enough to repay reading a matrix of
        this many columns."""
        lines = max(1, max(PIECE_VALUES // self._size, 2 * columns) // math.prod(self._line))
        examples, rest = max(1, lines // self._lines), [slice(None)] * self._rank
        return [
            (..., slice(example, example + examples), slice(line, line + lines), *rest)
            for example in range(0, self._batch, examples)
            for line in range(0, self._lines, lines)
        ]

    def rows(self, piece: Piece) -> Array:
        """`…copies, positions, window · channels`"""
        rows = np.ascontiguousarray(self._view[*piece, *[slice(None)] * self._rank])
        return rows.reshape(*self._copies, -1, self._size)
