"""Lends threads other Python processes to work in.

A small layer's numpy calls are so short that two threads spend what they gain in handing Python's
lock back and forth. `multiprocessing` will not do: forking is unsafe beside a framework's threads,
and spawning runs the user's script a second time.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from .workers import one_blas_thread

Report = Callable[[Any], None]
Work = Callable[[Report], Any]
"""Can be pickled. It takes a function for news of its progress, and returns its result."""
Runner = Callable[[Work, Report], Any]

_NEWS_SECONDS = 0.1


@contextmanager
def runners(here: int, elsewhere: int) -> Iterator[Runner]:
    """Yields a function for that many threads to call, which works wherever there is room."""
    free: SimpleQueue[Runner] = SimpleQueue()

    def run(work: Work, report: Report) -> Any:
        runner = free.get()
        try:
            return runner(work, report)
        finally:
            free.put(runner)

    with ExitStack() as children:
        for _ in range(here):
            free.put(_here)
        for _ in range(elsewhere):
            try:
                free.put(children.enter_context(_child()))
            except OSError:  # such as a limit on processes
                free.put(_here)
        yield run


def _here(work: Work, report: Report) -> Any:
    return work(report)


@contextmanager
def _child() -> Iterator[Runner]:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-P", "-m", __name__]
    child = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
    orders, answers = child.stdin, child.stdout
    assert orders and answers

    def run(work: Work, report: Report) -> Any:
        with suppress(OSError, ValueError):
            orders.write(pickle.dumps(work))
            orders.flush()
        while True:
            try:
                finished, value = pickle.load(answers)
            except (EOFError, ValueError, pickle.UnpicklingError):
                # The child is gone. Whatever ended it will show here, if it was the work's fault.
                return work(report)
            if finished:
                return value
            report(value)

    try:
        yield run
    finally:
        child.kill()
        with suppress(OSError):
            child.__exit__(None, None, None)


def _serve() -> None:
    """Ends with an error as soon as the parent has closed either pipe."""
    due = 0.0

    def send(finished: bool, value: Any) -> None:
        nonlocal due
        if finished or time.monotonic() > due:
            sys.stdout.buffer.write(pickle.dumps((finished, value)))
            sys.stdout.buffer.flush()
            due = time.monotonic() + _NEWS_SECONDS

    with one_blas_thread():
        while True:
            work = pickle.load(sys.stdin.buffer)
            send(True, work(lambda news: send(False, news)))


if __name__ == "__main__":
    _serve()
