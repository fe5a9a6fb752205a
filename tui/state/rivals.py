"""Other starts for a user's model: their figures, and their race against its own."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ...engine.errors import InputError
from ...engine.results.check import Check
from ...engine.results.run import Figures
from ...engine.results.starts import StartRace, Watch
from .simulations import Job

MOST_ADDED = 4


class Live(Protocol):
    """A model that is still at hand, in this process or in a script's."""

    def raced(self, init: Sequence[str], watch: Watch) -> Check: ...

    def figures(self, start: str) -> Figures: ...


class Rivals:
    def __init__(self, live: Live | None, changed: Callable[[], None]) -> None:
        self._live, self._changed = live, changed
        self.added: list[str] = []
        self.previewed = ""
        self.race: Job[Check] | None = None
        self.so_far: StartRace | None = None
        self._raced: list[str] = []
        """The added starts of the last race that was finished."""
        self._traces: dict[str, Job[Figures]] = {}
        self._turn = threading.Lock()

    @property
    def live(self) -> Live:
        if self._live is None:
            raise InputError(
                "A saved result holds no model to start anew. Use check or run with --explore."
            )
        return self._live

    @property
    def jobs(self) -> list[Job[Any]]:
        return [*self._traces.values(), *([self.race] if self.race else [])]

    def trace_of(self, start: str) -> Job[Figures]:
        return self._traces[start]

    def preview(self, start: str) -> None:
        """Traces wait their turn, so one that nobody wants any more is never begun."""
        live, self.previewed = self.live, start
        for name, job in list(self._traces.items()):
            if name not in (*self.added, start) and not job.done:
                self._traces.pop(name).cancelled = True

        def trace(job: Job[Figures]) -> Figures:
            with self._turn:
                job.progress(0)
                return live.figures(start)

        if start and start not in self._traces:
            self._traces[start] = Job(trace, self._changed)
        self._changed()

    def add(self, start: str) -> None:
        if start not in self.added:
            if len(self.added) == MOST_ADDED:
                raise InputError(f"The charts hold {MOST_ADDED} other starts; x removes one.")
            self.preview(start)
            self.added.append(start)

    def remove(self, start: str | None = None) -> None:
        """By default the last that was added."""
        if not self.added:
            raise InputError("No start has been added; a adds one.")
        self.added.remove(start or self.added[-1])
        self._changed()

    def begin_race(self, known: StartRace | None) -> None:
        """Unless the one that is `known` has the same starts."""
        if known and self.added == self._raced:
            return
        live, starts = self.live, list(self.added)

        def race(job: Job[Check]) -> Check:
            def watch(share: float, so_far: StartRace | None) -> None:
                job.progress(share)
                self.so_far = so_far

            with self._turn:
                self.so_far = None
                check = live.raced(starts, watch)
            job.progress(1)
            self._raced = starts
            return check

        self.so_far, self.race = None, Job(race, self._changed)
        self._changed()

    def stop_race(self) -> None:
        if self.race:
            self.race.cancelled, self.race = True, None

    def wait(self) -> None:
        """For work that has been cancelled. A framework must not be at work when Python ends."""
        with self._turn:
            pass
