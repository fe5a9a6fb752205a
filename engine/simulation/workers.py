"""Jobs side by side on threads, each with one BLAS thread.

BLAS's own threads slow small matrices down, badly so on a busy machine. `crew.py` shares
the large ones in its own way.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numpy as np

from .. import machine
from ..errors import CancelledError

Job = TypeVar("Job")
Result = TypeVar("Result")

_WAIT_SECONDS = 0.1

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@cache
def _prepared() -> Any:
    from threadpoolctl import ThreadpoolController

    # Freeing one large block teaches glibc to keep blocks up to that size. Otherwise it hands
    # each trial's tensors back to the system, and the next trial pays a page fault for every 4 kB.
    np.empty(30_000_000, np.uint8)
    # Where numpy brings a BLAS of its own, that of a user's framework keeps its threads.
    every = ThreadpoolController()
    own = [library["filepath"] for library in every.info() if "numpy" in library["filepath"]]
    return every.select(filepath=own) if own else every


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last user to leave is the one who lifts it."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_prepared().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


class Pool:
    """Threads that take jobs in order, and start with the first.

    Python's own pool would hold up the program's exit until its jobs were done, and the draw of one
    large orthogonal matrix can take many seconds.
    """

    def __init__(self, size: int) -> None:
        self._size, self._started, self._closed = size, 0, False
        self._starting = threading.Lock()
        self._jobs: SimpleQueue[tuple[Callable[[], Any], SimpleQueue[Any]] | None] = SimpleQueue()

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """Returns a function to call once, which waits for the result or raises the job's error."""
        outcome: SimpleQueue[Result | BaseException] = SimpleQueue()
        with self._starting:
            if self._closed:
                raise CancelledError
            while self._started < self._size:
                try:
                    threading.Thread(target=self._serve, daemon=True).start()
                except RuntimeError as error:  # no room for its stack
                    raise MemoryError from error
                self._started += 1
            self._jobs.put((partial(work, *arguments), outcome))

        def result() -> Result:
            if isinstance(done := _next(outcome), BaseException):
                raise done
            return done

        return result

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        results = [self.submit(work, job) for job in jobs]
        return (result() for result in results)

    def close(self) -> None:
        """Jobs that have not begun are cancelled."""
        with self._starting:
            self._closed = True
            for _ in range(self._started):
                self._jobs.put(None)

    @np.errstate(all="ignore")  # overflow is a result here, not an accident
    def _serve(self) -> None:
        for job, outcome in iter(self._jobs.get, None):
            try:
                outcome.put(CancelledError() if self._closed else job())
            except BaseException as error:
                outcome.put(error)
            del job  # its tensors are not to outlive it


def side_by_side(
    work: Callable[[Job, Callable[[], None]], Result], jobs: Iterable[Job], workers: int
) -> Generator[tuple[Job, Result], None, None]:
    """Yields results as they finish. Closing the iterator stops the work.

    `work` gets a function to call now and then, which raises once the work is to stop. The caller's
    thread only waits, so Ctrl-C reaches it even in the middle of a long matrix product.
    """
    stop, jobs = threading.Event(), list(jobs)
    finished: SimpleQueue[tuple[Job, Result] | BaseException] = SimpleQueue()

    def check() -> None:
        if stop.is_set():
            raise CancelledError

    def do(job: Job) -> None:
        try:
            with one_blas_thread():
                finished.put((job, work(job, check)))
        except BaseException as error:
            finished.put(error)

    with closing(Pool(workers)) as pool:
        try:
            for job in jobs:
                pool.submit(do, job)
            machine.note_threads(workers)
            for _ in jobs:
                if isinstance(item := _next(finished), BaseException):
                    raise item
                yield item
        finally:
            stop.set()


def _next(queue: SimpleQueue[Result]) -> Result:
    """On Windows, Ctrl-C does not interrupt a wait. It is only seen between two."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=_WAIT_SECONDS)
