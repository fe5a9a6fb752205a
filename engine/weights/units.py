"""How the units of a weight compare with each other, gathered one block of values at a time."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..arrays import Array
from ..kernel import Kernel

_FEWEST = 32
"""How many rows and columns it takes to tell training from a draw."""

_COMPARED = 1 << 18
"""How many of a matrix's first values are used to tell that."""

_SAMPLED = 64
"""Units that agree at this many inputs, picked at random, count as copies."""


@dataclass(frozen=True)
class UnitLikeness:
    """A unit is the weights of one output."""

    alike: bool = False
    """Whether all units are equal, in every value."""
    inputs_alike: bool = False
    """Whether every unit has one weight for all its inputs."""
    copies: int = 0
    """Units that equal an earlier one, zeros aside. It can be too high for a sparse matrix."""
    trained: bool | None = None
    """Whether they differ in size more than any draw's do; None if there are too few to tell."""


class UnitTally:
    """Sees a kernel as a table, whose rows (torch) or columns (keras) are its units."""

    def __init__(self, kernel: Kernel) -> None:
        self._by_row = kernel.layout == "torch"
        self._width = kernel.fan_in if self._by_row else kernel.outputs
        self._inputs, self._factors = _sample(kernel.fan_in)
        self._height = 0
        self._hashes: list[Array] = []
        self._rows_alike = self._columns_alike = True

    def watch(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """Passes the blocks on, and tallies each row once it is whole."""
        held: list[Array] = []
        count = 0
        for block in blocks:
            yield block
            held.append(block)
            count += block.size
            if count >= self._width:
                flat = np.concatenate(held) if len(held) > 1 else block
                whole, count = count - count % self._width, count % self._width
                self._add(flat[:whole].reshape(-1, self._width))
                held = [flat[whole:]] if count else []

    def _add(self, rows: Array) -> None:
        if not self._height:
            self._first, self._trained = rows[0].copy(), _uneven(rows[: _COMPARED // self._width])
        # The last value alone settles both for nearly every matrix.
        self._rows_alike &= bool(rows[-1, -1] == self._first[-1] and (rows == self._first).all())
        self._columns_alike &= bool(rows[-1, -1] == rows[-1, 0] and (rows == rows[:, :1]).all())
        if self._by_row:
            self._hashes.append(_hash(rows.take(self._inputs, axis=1), self._factors))
        else:
            inputs = self._inputs - self._height
            here = (inputs >= 0) & (inputs < len(rows))
            self._hashes = [sum(self._hashes, _hash(rows[inputs[here]].T, self._factors[here]))]
        self._height += len(rows)

    def result(self) -> UnitLikeness:
        if not self._height:
            return UnitLikeness()
        hashes = np.concatenate(self._hashes)
        hashes = np.sort(hashes[hashes != 0])
        copies = int(np.count_nonzero(hashes[1:] == hashes[:-1]))
        if self._by_row:
            return UnitLikeness(self._rows_alike, self._columns_alike, copies, self._trained)
        return UnitLikeness(self._columns_alike, self._rows_alike, copies, self._trained)


@lru_cache
def _sample(fan_in: int) -> tuple[Array, Array]:
    """Some of the inputs, and an odd factor for each."""
    rng = random.Random(0)  # numpy's generators take longer to import than a small file to audit
    inputs = sorted(rng.sample(range(fan_in), min(fan_in, _SAMPLED)))
    return np.array(inputs, np.intp), np.array([rng.getrandbits(64) | 1 for _ in inputs], np.uint64)


@np.errstate(all="ignore")
def _hash(units: Array, factors: Array) -> Array:
    """A weighted sum of each row's bits, modulo 2⁶⁴."""
    hashes: Array = units.astype(np.float32, copy=False).view(np.uint32) @ factors
    return hashes


@np.errstate(all="ignore")
def _uneven(rows: Array) -> bool | None:
    """Whether neighbouring rows, or columns, differ in size more than sampling allows.

    The logarithm of the mean square of n normal values has variance 2/n, and that of bounded
    values less. So the median step from one row to the next is 0.6745·√(4/n) for a draw.
    A median of steps is blind to a few outliers, and to fused weights with a std for each part.
    """
    if min(rows.shape) < _FEWEST:
        return None
    zeros, verdicts = None if rows.all() else rows == 0, []
    for axis, sums in enumerate(("ij,ij->j", "ij,ij->i")):
        squares, count = np.einsum(sums, rows, rows), float(rows.shape[axis])
        if zeros is not None:
            counts = count - zeros.sum(axis)
            kept = counts >= _FEWEST / 2
            squares, count = squares[kept] / counts[kept], counts[kept].sum() / max(1, kept.sum())
        if len(squares) >= _FEWEST:
            logs = np.log(squares)
            steps, expected = np.abs(logs[1:] - logs[:-1]), 0.6745 * math.sqrt(4 / count)
            beyond = np.count_nonzero(steps > expected * (1.1 + 8 / math.sqrt(len(steps))))
            verdicts.append(2 * beyond > len(steps))
    return any(verdicts) if verdicts else None
