"""Simulates the opening experiment in a child process while Textual loads.

A thread would not do: importing holds the GIL, and numpy needs it back thousands of times.
"""

import os
import pickle
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.experiment import Experiment
from ..engine.report import Report
from ..engine.run import Run

_PATIENCE_SECONDS = 0.05
_LIFE_SECONDS = 2


@contextmanager
def head_start(subject: Experiment | Report) -> Iterator[list[Run]]:
    """After the block, the list has each scheme's Run, or nothing if they took longer than it."""
    runs: list[Run] = []
    # On other systems, forking is missing or unsafe beside numpy.
    if isinstance(subject, Report) or sys.platform != "linux":
        yield runs
        return
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        _simulate_into(writing, subject)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            yield runs
            if select.select([pipe], [], [], _PATIENCE_SECONDS)[0]:
                runs += _received(pipe.read())
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _simulate_into(pipe: int, experiment: Experiment) -> None:
    try:
        signal.alarm(_LIFE_SECONDS)  # it ends even if its parent is killed
        from ..engine.propagate import propagate
        from ..engine.simulate import Wanted

        singles = (experiment.comparing([scheme]) for scheme in experiment.schemes)
        result = pickle.dumps([propagate(single, Wanted()).runs[0] for single in singles])
        with os.fdopen(pipe, "wb") as stream:
            stream.write(result)
    finally:
        os._exit(0)


def _received(data: bytes) -> list[Run]:
    try:
        return list(pickle.loads(data))
    except (EOFError, pickle.UnpicklingError):  # the child did not live to finish
        return []
