"""Jobs side by side on threads, each with one BLAS thread.

BLAS's own threads slow small matrices down, badly so on a busy machine. `crew.py` shares
the large ones in its own way.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from .. import machine

Job = TypeVar("Job")
Result = TypeVar("Result")

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


class CancelledError(Exception):
    """Nobody waits for this work any more."""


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


def _start(target: Callable[[], None]) -> None:
    try:
        threading.Thread(target=target, daemon=True).start()
    except RuntimeError as error:  # no room for its stack
        raise MemoryError from error


def side_by_side(
    work: Callable[[Job, Callable[[], None]], Result], jobs: Iterable[Job], workers: int
) -> Generator[tuple[Job, Result], None, None]:
    """Yields results as they finish. Closing the iterator stops the work.

    `work` gets a function to call now and then, which raises once the work is to stop. The caller's
    thread only waits, so Ctrl-C reaches it even in the middle of a long matrix product.
    """
    pending, taking, stop = iter(jobs), threading.Lock(), threading.Event()
    finished: SimpleQueue[tuple[Job, Result] | BaseException | None] = SimpleQueue()

    def check() -> None:
        if stop.is_set():
            raise CancelledError

    def take() -> Job | None:
        with taking:
            return next(pending, None)

    def serve() -> None:
        try:
            with one_blas_thread():
                while (job := take()) is not None:
                    finished.put((job, work(job, check)))
        except BaseException as error:
            finished.put(error)
        finished.put(None)

    try:
        for _ in range(workers):
            _start(serve)
        machine.note_threads(workers)
        while workers:
            item = finished.get()
            if isinstance(item, BaseException):
                raise item
            if item is None:
                workers -= 1
            else:
                yield item
    finally:
        stop.set()
