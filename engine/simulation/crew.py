"""Shares one trial's large draws and products among the cores that no other trial is using.

BLAS could share a product itself, but its threads spin while they wait. That starves the sampler,
and on a busy machine it makes a run many times slower than one thread would.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..arrays import Array

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Done = TypeVar("Done")

# The least that is worth handing to a thread: each takes about half a millisecond.
_LEAST_PRODUCTS = 12_000_000
_LEAST_VALUES = 250_000
_LEAST_DRAWS = 50_000


class Crew:
    """Threads that start when there is first work enough for them."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._pool: ThreadPoolExecutor | None = None

    def each(self, work: Callable[[Item], Done], items: Sequence[Item]) -> Iterable[Done]:
        """The results in order."""
        if min(self.size, len(items)) == 1:
            return map(work, items)
        if not self._pool:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self.size, initializer=partial(np.seterr, all="ignore"))
        try:
            return self._pool.map(work, items)
        except RuntimeError as error:  # no room for a thread's stack
            raise MemoryError from error

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def shares(self, length: int, most: int) -> list[slice]:
        """Equal parts of a range, one for each thread but at most `most`."""
        count = max(1, min(self.size, most, length))
        return [slice(*ends) for ends in pairwise(length * n // count for n in range(count + 1))]

    def product(self, a: Array, b: Array) -> Array:
        """a @ b, for two matrices or two stacks of them."""
        most = a.size * b.shape[-1] // _LEAST_PRODUCTS
        if min(self.size, most) < 2:
            return np.asarray(a @ b)
        result = np.empty((*a.shape[:-1], b.shape[-1]), a.dtype)

        def fill(part: slice) -> None:
            if result.shape[-2] > result.shape[-1]:
                np.matmul(a[..., part, :], b, out=result[..., part, :])
            else:
                np.matmul(a, b[..., part], out=result[..., part])

        list(self.each(fill, self.shares(max(result.shape[-2:]), most)))
        return result

    def converted(self, values: Array, convert: Callable[[Array], Array]) -> Array:
        """convert(values), for a function that takes each value on its own."""
        most = values.size // _LEAST_VALUES
        if min(self.size, most) < 2:
            return convert(values)
        flat = values.reshape(-1)
        result = np.empty(flat.size, convert(flat[:1]).dtype)

        def fill(part: slice) -> None:
            result[part] = convert(flat[part])

        # Short parts keep what `convert` allocates in the cache.
        parts = [slice(n, n + _LEAST_VALUES) for n in range(0, flat.size, _LEAST_VALUES)]
        list(self.each(fill, parts))
        return result.reshape(values.shape)


class SharedGenerator(np.random.Generator):
    """Gives exactly the numbers of `default_rng(seed)`, and has a crew draw large arrays of them.

    The stream of bits can jump ahead, so each thread starts its part at a later place. A uniform
    value takes one word of that stream. A normal one takes one word too, or now and then a few
    more, so each part runs on a little into the next. There both soon give the same values, and
    the later part is kept from where the earlier one ends.
    """

    def __init__(self, seed: int, crew: Crew) -> None:
        super().__init__(np.random.PCG64(seed))
        self._crew = crew

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        values = np.empty(size or ())
        if len(parts := self._crew.shares(values.size, values.size // _LEAST_VALUES)) == 1:
            return super().uniform(low, high, size)
        flat = values.reshape(-1)

        def fill(part: slice) -> np.random.Generator:
            ahead = self._ahead(part.start)
            flat[part] = ahead.uniform(low, high, part.stop - part.start)
            return ahead

        self._continue_from(list(self._crew.each(fill, parts))[-1])
        return values

    def standard_normal(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        values = np.empty(size or ())
        parts = self._crew.shares(values.size, values.size // _LEAST_DRAWS)
        if len(parts) == 1 or dtype is not float or out is not None:
            return super().standard_normal(size, dtype, out)
        flat = values.reshape(-1)

        def fill(part: slice) -> np.random.Generator:
            ahead = self._ahead(part.start)
            ahead.standard_normal(out=flat[part])
            return ahead

        generators = list(self._crew.each(fill, parts))
        end, last = parts[0].stop, generators[0]
        for part, generator in zip(parts[1:], generators[1:], strict=True):
            start = flat[part][: (part.stop - part.start) // 8]  # the overlap is about 2%
            found = np.flatnonzero((start[:-1] == flat[end - 2]) & (start[1:] == flat[end - 1]))
            if not found.size:
                break
            fresh = flat[part][found[0] + 2 :]
            flat[end : end + fresh.size] = fresh
            end, last = end + fresh.size, generator
        last.standard_normal(out=flat[end:])
        self._continue_from(last)
        return values

    def _ahead(self, words: int) -> np.random.Generator:
        bits: Any = copy.deepcopy(self.bit_generator)
        return np.random.Generator(bits.advance(words))

    def _continue_from(self, other: np.random.Generator) -> None:
        """Half a word that an earlier draw left over stays ours."""
        own, theirs = dict(self.bit_generator.state), other.bit_generator.state
        self.bit_generator.state = own | {"state": theirs["state"]}
