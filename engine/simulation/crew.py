"""Spreads one stack of trials over the cores that no other is using.

Only the products have to follow each other. An assistant draws the weights ahead of them and takes
the statistics behind them, and any large piece of work is shared among a pool of threads.

BLAS could share a product itself, but its threads spin while they wait. That starves the sampler,
and on a busy machine it makes a run many times slower than one thread would.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from ..arrays import Array
from ..experiments.memory import BACKLOG
from .workers import Pool

Item = TypeVar("Item")
Done = TypeVar("Done")

_LEAST_PRODUCTS = 12_000_000  # that are worth handing to a thread: about half a millisecond


class Crew:
    """Threads that start when there is first work for them. A crew of one is just the caller."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._assistant, self._pool = Pool(1), Pool(size)
        self._behind: deque[Callable[[], None]] = deque()

    def ahead(self, work: Callable[[Item], Done], items: Sequence[Item]) -> Iterator[Done]:
        """map(work, items), with the later results under way while the caller uses the first."""
        return map(work, items) if self.size == 1 else self._assistant.map(work, items)

    def behind(self, work: Callable[..., None], *arguments: Any) -> None:
        """work(*arguments), done by the time that `catch_up` returns."""
        if self.size == 1:
            work(*arguments)
        else:
            self._behind.append(self._assistant.submit(work, *arguments))
            self.catch_up(BACKLOG)

    def catch_up(self, backlog: int = 0) -> None:
        while len(self._behind) > backlog:
            self._behind.popleft()()

    def each(self, work: Callable[[Item], Done], items: Sequence[Item]) -> Iterable[Done]:
        """map(work, items), side by side."""
        return map(work, items) if min(self.size, len(items)) == 1 else self._pool.map(work, items)

    def close(self) -> None:
        self._assistant.close()
        self._pool.close()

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
