"""All that the audit keeps of a tensor, gathered one block of values at a time."""

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..results.statistics import Moments, moments, pooled

BLOCK = 1 << 19
"""How many values are read, and audited, at a time."""

TINY = 1e-30
"""A size below any weight's. Small integers and pointers' upper halves read as such floats."""

MASKED = -1e4
"""At or below this, a repeated value stands for minus infinity in an attention mask."""


@dataclass(frozen=True)
class Summary:
    """A tensor's figures. The moments and the range are the finite values', and nan without any."""

    size: int = 0
    mean: float = math.nan
    std: float = math.nan
    low: float = math.nan
    high: float = math.nan
    nans: int = 0
    infinities: int = 0
    zeros: int = 0
    tiny: int = 0
    """The values that are not zero but below TINY, counted only in blocks that have little else."""
    masked: int = 0
    checksum: int = 0
    """A checksum of the first values. With the moments it tells a copy from another draw."""

    @property
    def finite(self) -> int:
        return self.size - self.nans - self.infinities

    @property
    def rms(self) -> float:
        return math.hypot(self.mean, self.std)

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    @property
    def constant(self) -> bool:
        return self.low == self.high and self.finite == self.size

    @property
    def zero(self) -> bool:
        return 0 < self.size == self.zeros


def blocks_of(values: Array) -> Iterator[Array]:
    flat = values.reshape(-1)
    return (flat[start : start + BLOCK] for start in range(0, flat.size, BLOCK))


@np.errstate(all="ignore")
def summarize(blocks: Iterable[Array]) -> Summary:
    """Takes flat blocks of float32 or float64, none of them empty."""
    return together([_of_block(block, first=not index) for index, block in enumerate(blocks)])


@np.errstate(all="ignore")
def together(parts: list[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    counts = {
        key: sum(getattr(part, key) for part in parts)
        for key in ("size", "nans", "infinities", "zeros", "tiny", "masked", "checksum")
    }
    parts = [part for part in parts if part.finite]
    if not parts:
        return Summary(**counts)
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    sized = [(part.finite, Moments(part.mean, part.std, part.rms)) for part in parts]
    mean, std, _ = (low, 0.0, low) if low == high else pooled(sized)
    return Summary(mean=mean, std=std, low=low, high=high, **counts)


def _of_block(block: Array, first: bool) -> Summary:
    size, nans = block.size, 0
    checksum = zlib.crc32(np.ascontiguousarray(block[:4096]).data) if first else 0
    low, high = float(block.min()), float(block.max())
    masked = 0 if low > MASKED else int(np.count_nonzero(block == low))
    if not (math.isfinite(low) and math.isfinite(high)):
        nans = int(np.count_nonzero(np.isnan(block)))
        block = block[np.isfinite(block)]
        if not block.size:
            return Summary(size, nans=nans, infinities=size - nans, masked=masked)
        low, high = float(block.min()), float(block.max())
    zeros = int(np.count_nonzero(block == 0))
    barren = 2 * zeros > size or max(-low, high) < TINY
    tiny = int(np.count_nonzero(np.abs(block) < TINY)) - zeros if barren else 0
    mean, std, _ = (low, 0.0, low) if low == high else moments(block)
    infinities = size - block.size - nans
    return Summary(size, mean, std, low, high, nans, infinities, zeros, tiny, masked, checksum)
