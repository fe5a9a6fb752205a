"""What is seen of a script's updates, in no framework's terms and in bounded memory."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any, NamedTuple, NoReturn, Protocol

from ..errors import InputError, quoted
from .adapter import Subject
from .motion import Motion
from .step import MOST_BATCHES
from .trace import Trace

MOST_ROWS = 256
"""Past this many updates, every other one is let go."""

_JOLT = 0.25
"""The share of its size by which an update must change a typical matrix, to count as large."""

SEVERAL_PROCESSES = (
    "the script trains in several processes, and run follows one; start it as one, or give its "
    "model to `initx check`"
)


def failure_of(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    return InputError(
        f"initx failed to follow the script ({type(error).__name__} {quoted(error, 200)}); give "
        "its model to `initx check`"
    )


class Moved(NamedTuple):
    gradient: float
    """Its norm."""
    ratio: float


@dataclass
class Row:
    """One update. With several optimizers, one of each."""

    step: int
    loss: float
    """nan also where a step of the user's own in Keras logs none."""
    moved: dict[Motion, Moved] = field(default_factory=dict)
    rates: dict[tuple[int, int], float | None] = field(default_factory=dict)
    """By the number of the optimizer and of its group."""


class Jolt(NamedTuple):
    """An update that is large for most matrices."""

    step: int
    motion: Motion
    """That of the matrix which it changes most."""
    ratio: float
    """Of a typical one."""


@dataclass(frozen=True, eq=False)
class Start:
    """A script's model, as it was before the first update."""

    subject: Subject
    facts: Mapping[str, Mapping[str, Any]]
    """What the build has shown of each parameter, as `Trace.knowing` takes it."""
    motions: Mapping[str, Motion]
    optimizers: list[tuple[str, list[list[Motion]]]]
    """Each one's class, and the parameters of its groups."""
    model: str
    """The model in the script's own terms."""
    opposed: bool = False
    """Whether its parts lower losses that cannot be trained as one, as a GAN's do."""


class Follower(Protocol):
    """What follows a script in one framework. It writes to a Diary."""

    def rewound(self) -> Start:
        """Puts the weights back as they started."""


@dataclass(eq=False)
class Diary:
    steps: int
    """After how many updates the script is ended."""
    seed: int
    histograms: bool
    end: Callable[[BaseException | None], NoReturn]
    """Judges what has been seen, with the error that cut it short, and ends the process."""
    most_batches: int = MOST_BATCHES
    follower: Follower | None = None
    """The one that has seen a backward pass."""
    step: int = 0
    rows: list[Row] = field(default_factory=list)
    snapshots: dict[int, Trace] = field(default_factory=dict)
    """Passes of the first batch, by how many updates came before."""
    incidents: dict[str, tuple[int, Trace]] = field(default_factory=dict)
    """The first pass with a nan, and the first in other modes, each with its step."""
    overflow: Row | None = None
    """The update that took a gradient which was not finite, if one did."""
    jolt: Jolt | None = None
    worst_loss: float = -math.inf
    """Since the jolt."""
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=5))
    notes: list[str] = field(default_factory=list)
    busy: bool = False
    """Whether what runs is initx's own work, or another framework's, and not to be followed."""
    _stride: int = 1

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """A failure of initx's must not reach the script, whose `finally` would run."""
        was, self.busy = self.busy, True
        try:
            yield
        except Exception as error:
            self.follower = None
            self.end(failure_of(error))
        self.busy = was

    def trace(self, subject: Subject, code: str | None = None) -> None:
        """Takes a snapshot, unless the model refuses the weights that training has left it."""
        with suppress(InputError):
            self.snapshots[self.step] = subject.trace(self.seed, code, self.histograms)

    @property
    def due(self) -> bool:
        """Whether a snapshot is wanted now: after 1, 2, 4, 8 updates and so on."""
        return self.step.bit_count() == 1 and self.step not in self.snapshots

    def write(self, row: Row, matrices: Collection[Motion]) -> None:
        """Takes an optimizer's update. `matrices` are those of it that did not start at zero."""
        lost = not math.isfinite(sum(x.gradient for x in row.moved.values()))
        if self.overflow is None and lost and _spoils(row):
            self.overflow = row
        if self.jolt:
            self.worst_loss = max(self.worst_loss, row.loss)
        elif matrices and (typical := median_low(row.moved[x].ratio for x in matrices)) > _JOLT:
            self.jolt = Jolt(row.step, max(matrices, key=lambda x: row.moved[x].ratio), typical)
        if row.step < self.step:  # another optimizer has begun this step
            last = self.rows[-1]
            last.loss, last.moved, last.rates = (
                last.loss + row.loss,
                last.moved | row.moved,
                last.rates | row.rates,
            )
            return
        self.step = row.step + 1
        self.recent.append(row.loss)
        if len(self.rows) > MOST_ROWS:
            self._stride *= 2
            self.rows = self.rows[::2]
        if self.rows and self.rows[-1].step % self._stride:  # it was only kept as the latest
            self.rows.pop()
        self.rows.append(row)

    @property
    def full(self) -> bool:
        """Whether there is no more to see: enough updates, or weights that are no longer finite."""
        return self.step >= self.steps or any(map(_spoils, self.rows[-1:]))


def _spoils(row: Row) -> bool:
    """Whether it leaves weights that are not finite. A gradient scaler skips such an update."""
    return not math.isfinite(sum(moved.ratio for moved in row.moved.values()))
