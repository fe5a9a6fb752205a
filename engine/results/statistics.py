"""Figures of a tensor that stay right across the whole float64 range.

`np.std` squares its input, so it fails from about 1e152 and below 1e-162 while the values are
still fine. Here the common case takes two dot products; when those leave the range or cancel,
the tensor is rescaled and centred first. A tensor that holds an inf or a nan has std inf.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array

_BLOCK = 1 << 16  # short enough that a float32 dot product keeps six digits

_TRUSTED = {4: (1e-30, 5e-3), 8: (1e-280, 1e-5)}
"""By item size: the least mean square, and the least variance relative to it, that the
one-pass formula gets right."""


class Moments(NamedTuple):
    mean: float
    std: float
    rms: float


class Units(NamedTuple):
    """What a batch says about a layer's units."""

    dead_fraction: float
    input_variation: float


def moments(values: Array) -> Moments:
    flat = values.reshape(-1)
    whole = flat.size - flat.size % _BLOCK
    blocks, rest = flat[:whole].reshape(-1, _BLOCK), flat[whole:]
    # Unlike `dot`, these keep the GIL, which takes longer to win back than they take to run.
    total, squares = float(rest @ _ones(len(rest), flat.dtype)), float(rest @ rest)
    if whole:
        total += sum(np.vecdot(blocks, _ones(_BLOCK, flat.dtype)).tolist())
        squares += sum(np.vecdot(blocks, blocks).tolist())
    return _from_sums(flat, total, squares)


def moments_of_each(tensors: Array) -> list[Moments]:
    """The moments of each row of a matrix. Short rows share their numpy calls."""
    if tensors.shape[1] > _BLOCK:
        return [moments(flat) for flat in tensors]
    totals = np.vecdot(tensors, _ones(tensors.shape[1], tensors.dtype)).tolist()
    return list(map(_from_sums, tensors, totals, np.vecdot(tensors, tensors).tolist()))


def _from_sums(flat: Array, total: float, squares: float) -> Moments:
    mean, mean_square = total / flat.size, squares / flat.size
    variance = mean_square - mean * mean
    smallest, cancellation = _TRUSTED[flat.itemsize]
    if smallest < mean_square < math.inf and variance > cancellation * mean_square:
        return Moments(mean, math.sqrt(variance), math.sqrt(mean_square))
    return _careful_moments(flat)


def _careful_moments(flat: Array) -> Moments:
    largest = float(np.maximum(flat.max(), -flat.min()))
    if not math.isfinite(largest):
        return Moments(math.nan, math.inf, math.inf)
    if largest == 0:
        return Moments(0.0, 0.0, 0.0)
    # Measuring from one of the values makes the std of equal values exactly 0.
    origin = float(flat[0]) / largest

    def deviations() -> Iterator[Array]:
        return (np.divide(block, largest, dtype=np.float64) - origin for block in _blocks(flat))

    shift = sum(float(block.sum()) for block in deviations()) / flat.size
    std = math.sqrt(sum(float(np.square(b - shift).sum()) for b in deviations()) / flat.size)
    mean = origin + shift
    rms = max(min(1.0, math.hypot(mean, std)) * largest, math.ulp(0))  # 0 means all zeros
    return Moments(mean * largest, std * largest, rms)


def pooled(parts: Sequence[tuple[int, Moments]]) -> Moments:
    """The moments of several tensors as one, from each one's size and moments."""
    unit = max(part.rms for _, part in parts)
    if len(parts) == 1 or not 0 < unit < math.inf:
        return max((part for _, part in parts), key=lambda part: part.rms)
    total = sum(size for size, _ in parts)
    origin = parts[0][1].mean / unit
    shifts = [(size / total, part.mean / unit - origin, part.std / unit) for size, part in parts]
    shift = sum(share * mean for share, mean, _ in shifts)
    # The variance within the parts, plus that between them.
    std = math.sqrt(sum(share * (s**2 + (mean - shift) ** 2) for share, mean, s in shifts))
    return Moments((origin + shift) * unit, std * unit, math.hypot(origin + shift, std) * unit)


def has_few_rows(a: Array, b: Array) -> bool:
    """Whether `product_moments` is faster than computing aᵀb."""
    return bool(a.size + b.size <= a.shape[1] * b.shape[1])


def product_moments(a: Array, b: Array) -> Moments | None:
    """The moments of aᵀb without computing it; None if that is no faster or would lose digits.

    Its sum of squares is Σ (a aᵀ) ∘ (b bᵀ), and those two are small when there are few rows.
    """
    size = a.shape[1] * b.shape[1]
    if not has_few_rows(a, b):
        return None
    smallest, cancellation = _TRUSTED[a.itemsize]
    grams = a @ a.T, b @ b.T
    if not all(smallest**0.5 < float(gram.trace()) / len(gram) < smallest**-0.5 for gram in grams):
        return None
    terms = np.multiply(grams[0], grams[1], dtype=np.float64) / size
    mean = float(a.sum(1, np.float64) @ b.sum(1, np.float64)) / size
    mean_square = float(terms.sum())
    variance = mean_square - mean * mean
    if not variance > cancellation * float(np.abs(terms).sum()):
        return None
    return Moments(mean, math.sqrt(variance), math.sqrt(mean_square))


def units(values: Array, rms: float) -> Units:
    """The units of `batch, …positions, channels`. One is dead if its channel is all zeros.

    The input variation is the RMS over units of the std across the batch, over `rms`. Each
    position counts on its own there, since positions differ even when inputs do not.
    """
    if not 0 < rms < math.inf:
        return Units(1.0 if rms == 0 else math.nan, math.nan)
    batch, channels = len(values), values.shape[-1]
    rows = values.reshape(batch, -1)
    sums = _ones(batch, rows.dtype) @ rows

    # Only a channel that sums to zero can be all zeros, and most sums say so at a glance.
    silent = sums == 0 if len(sums) == channels else ~sums.reshape(-1, channels).any(0)
    dead = np.count_nonzero(silent)
    if dead and values.min() < 0:
        dead -= np.count_nonzero(values.reshape(-1, channels)[:, silent].any(0))
    if batch == 1:
        return Units(int(dead) / channels, math.nan)

    smallest, cancellation = _TRUSTED[rows.itemsize]
    variation = 0.0
    if rms * rms > smallest:
        variation = 1 - float(sums @ sums) / (batch * batch * len(sums)) / rms / rms
    if not variation > cancellation:
        scaled = np.divide(rows, rms, dtype=np.float64)
        variation = float((scaled - scaled[0]).var(0).mean())
    return Units(int(dead) / channels, math.sqrt(variation))


def saturated_fraction(values: Array, low: float, high: float) -> float:
    """The share of values within 1% of a bounded activation's limits."""
    return int(np.count_nonzero((values < low + 0.01) | (values > high - 0.01))) / values.size


def attention_entropy(weights: Array) -> float:
    """The mean entropy of a query's attention, in nats."""
    return abs(float((weights * np.log(np.where(weights > 0, weights, 1))).sum(-1).mean()))


def token_cosine(values: Array) -> float:
    """The mean cosine between two different tokens of a sequence, for `batch, tokens, width`."""
    tokens = values.shape[1]
    if tokens < 2:
        return math.nan
    scaled = np.divide(values, np.abs(values).max(-1, keepdims=True), dtype=np.float64)
    directions = scaled / np.linalg.norm(scaled, axis=-1, keepdims=True)
    # |Σu|² is the sum of every pair's cosine, each token with itself included.
    pairs = np.square(directions.sum(1)).sum(-1) - tokens
    return float(np.minimum(pairs.mean() / (tokens * (tokens - 1)), 1))


def _blocks(flat: Array) -> list[Array]:
    return [flat] if flat.size <= _BLOCK else np.split(flat, range(_BLOCK, flat.size, _BLOCK))


@lru_cache(maxsize=32)
def _ones(count: int, dtype: np.dtype[np.floating]) -> Array:
    return np.ones(count, dtype)
