"""Who runs when: each start finds its rate, hopeless runs end early, and close ones run again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from ...errors import InputError
from ...models.common.practice import Heat, Schedule
from ...models.plan import Plan
from ...models.user_errors import OutOfMemoryError
from ...numbers import rounded
from ..repair.training import Trainer

SEEDS = 3

_RATES = (0.1, 0.3, 1, 3, 10)
"""As multiples of the usual one."""

# A gap between two starts is measured as a share of what the best one has taken off the first loss.
NEGLIGIBLE = 0.02
CLOSE = 0.1
"""Within this, one seed does not tell two starts apart."""
HARDLY = 0.3
"""From this on, the one behind hardly learns by comparison."""
_HOPELESS, _PATIENCE = 0.5, 0.4
"""A run ends if it lies so far behind the best one's course, after this share of its steps."""
_STANDARD_ERRORS = 3.0

LEARNED = 0.1
"""The share of its first loss that a start must lose to have learned anything."""


@dataclass(eq=False)
class Run:
    rate: float | None
    seed: int
    """Counted from 0."""
    losses: Sequence[float] = ()
    loss: float = math.inf
    """On the held-out batches. It stays so if the run diverges."""
    dropped: bool = False
    ended: bool = False

    def recent(self, step: int) -> float:
        """The mean loss in the last quarter of the steps up to this one."""
        return fmean(self.losses[step * 3 // 4 : step])


@dataclass(eq=False)
class Entrant:
    name: str
    plan: Plan
    code: str
    changes: tuple[str, ...] = ()
    """The parameters and buffers that the code changes."""
    twins: list[str] = field(default_factory=list)
    """Other starts that come to the same code on this model, and so need not run."""
    runs: list[Run] = field(default_factory=list)

    @property
    def first(self) -> Run:
        """That of its first seed, at its best rate."""
        return min((run for run in self.runs if not run.seed), key=lambda x: (x.dropped, x.loss))

    @property
    def counted(self) -> list[Run]:
        return [self.first, *(run for run in self.runs if run.seed and run.ended)]

    @property
    def loss(self) -> float:
        return fmean(run.loss for run in self.counted)

    @property
    def spread(self) -> float | None:
        losses = [run.loss for run in self.counted]
        return stdev(losses) if len(losses) > 1 and self.loss < math.inf else None


class Tournament:
    def __init__(
        self, trainer: Trainer, entrants: list[Entrant], steps: int, watch: Callable[[float], None]
    ) -> None:
        """The model's own start comes first. `watch` gets the share that is done, at each step."""
        self._trainer, self.entrants, self.steps, self._watch = trainer, entrants, steps, watch
        self.own, self.feed = entrants[0], trainer.subject.feed
        self.optimizer: str = trainer.subject.settings.get("optimizer", "adam")
        self._searches = "optimizer" not in trainer.subject.settings
        self.failures: dict[str, InputError] = {}
        """By start, what ended a run in the model's own code, as a nan can."""
        self._done, self._pace = 0.0, 0.0

    def run(self) -> None:
        runs = len(self.entrants) * (3 if self._searches else 1) + 2 * (SEEDS - 1)
        self._pace = 1 / (runs * self.steps)
        for entrant in self.entrants:
            self._qualify(entrant)
        finished = any(len(run.losses) == self.steps for x in self.entrants for run in x.runs)
        if self.failures and not finished:
            raise next(iter(self.failures.values()))
        while waiting := [x for x in self._contenders() if len(x.counted) < SEEDS]:
            self._repeat(waiting[0])

    def try_also(self, entrant: Entrant) -> None:
        """Runs one that takes no place in the ranking."""
        self._qualify(entrant)
        while entrant.loss < math.inf and len(entrant.counted) < SEEDS:
            self._repeat(entrant)

    @property
    def ranked(self) -> list[Entrant]:
        """Of those that have run."""
        started = (entrant for entrant in self.entrants if entrant.runs)
        return sorted(started, key=lambda x: (x.loss == math.inf, x.first.dropped, x.loss))

    @property
    def best(self) -> Entrant:
        return self.ranked[0]

    @property
    def winner(self) -> Entrant | None:
        """The best of those that have learned, and that clearly beat the model's own start."""
        return next(
            (x for x in self.ranked if self.has_learned(x) and self.beats(x, self.own)), None
        )

    @property
    def baseline(self) -> float:
        """The least first loss of any start. A loud one begins far above it."""
        firsts = (run.losses[0] for x in self.entrants for run in x.runs[:1] if run.losses)
        return min(filter(math.isfinite, firsts), default=math.inf)

    def has_learned(self, entrant: Entrant) -> bool:
        return self.baseline - entrant.loss > LEARNED * abs(self.baseline)

    def share(self, gap: float) -> float:
        unit = max(self.baseline - self.best.loss, LEARNED * abs(self.baseline))
        return gap / unit if 0 < unit < math.inf else math.inf if gap > 0 else 0.0

    def beats(self, one: Entrant, other: Entrant) -> bool:
        """Whether it does so clearly: by a gap that matters, and that seeds do not explain."""
        if one.loss == math.inf or one.first.dropped:
            return False
        if other.loss == math.inf or other.first.dropped:
            return True
        gap = other.loss - one.loss
        # A squared error may lose nearly all of its first value by learning the targets' mean.
        doubled = not self._trainer.before.trace.cross_entropy and gap > one.loss > 0
        if one.spread is None or other.spread is None:
            return self.share(gap) > CLOSE
        error = math.hypot(one.spread, other.spread) / math.sqrt(SEEDS)
        matters = doubled or self.share(gap) > NEGLIGIBLE
        return self.share(gap) > HARDLY or (matters and gap > _STANDARD_ERRORS * error)

    def _contenders(self) -> list[Entrant]:
        """The best and those close to it. The model's own is also close to being called slow."""
        best = self.best
        close = [
            x
            for x in self.ranked[1:]
            if not x.first.dropped
            and x.loss < math.inf
            and self.share(x.loss - best.loss) < (2 * HARDLY if x is self.own else CLOSE)
        ]
        return [best, *close] if close else []

    def _repeat(self, entrant: Entrant) -> None:
        self._run(entrant, entrant.first.rate, len(entrant.counted))

    def _qualify(self, entrant: Entrant) -> None:
        """Climbs towards its best rate. While it has learned little, every rate gets a turn."""
        if not self._searches:
            self._run(entrant, None, 0)
            return
        rates = [rounded(self._trainer.rate * times) for times in _RATES]
        left = sorted(rates, key=lambda rate: (abs(rates.index(rate) - len(rates) // 2), -rate))
        while left:
            self._run(entrant, left.pop(0), 0)
            if self.has_learned(entrant) and self.share(entrant.loss - self.best.loss) < HARDLY:
                at = rates.index(entrant.first.rate or 0)
                if not (near := [rate for rate in left if abs(rates.index(rate) - at) == 1]):
                    return
                left.sort(key=lambda rate: rate not in near)

    def _run(self, entrant: Entrant, rate: float | None, seed: int) -> None:
        """Only a rival is dropped. The verdict is about the others, which run to the end."""
        leading = self.best.first if entrant in self.entrants[1:] and not seed else None
        run, trainer = Run(rate, seed), self._trainer

        def gives_up(losses: Sequence[float]) -> bool:
            run.losses, step = losses, len(losses)
            self._done += self._pace * min(1, 5 * (1 - self._done))  # the end is not known ahead
            self._watch(self._done)
            if leading and _PATIENCE * self.steps <= step < len(leading.losses):
                gained = (baseline := self.baseline) - leading.recent(step)
                behind = run.recent(step) - leading.recent(step)
                run.dropped = gained > LEARNED * abs(baseline) and behind > _HOPELESS * gained
            return run.dropped

        entrant.runs.append(run)
        schedule = Schedule(self.steps, "adam", rate or 0, own=True, heat=Heat(seed, gives_up))
        objective = trainer.before.trace.objective
        try:
            practice = trainer.subject.practise(
                trainer.seed + seed, schedule, objective, entrant.code
            )
        except OutOfMemoryError:
            raise
        except InputError as error:
            self.failures.setdefault(entrant.name, error)
            return
        finally:
            run.ended = True
        run.losses, run.rate = practice.losses, practice.optimizer[1]
        if practice.held_out is not None and math.isfinite(practice.held_out):
            run.loss = practice.held_out
