"""Runs the race, and lets it have the last word on the findings and the fix."""

import math
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from statistics import fmean

from ...errors import InputError, quoted
from ...models.adapter import Subject
from ...models.plan import Plan
from ...models.trace import Trace
from ...names import some
from ...numbers import counted, finite, short
from ...results.check import Edit, FinalLosses, Fix
from ...results.findings import Cause, Finding
from ...results.run import BANDED
from ...results.starts import StartRace, Watch
from ..placing import DRIFTS
from ..repair.permits import how_to_redraw, passes_for_fresh
from ..repair.restarts import STANDARD
from ..repair.search import Search, outcome_of
from ..repair.training import Trainer
from . import standings
from .entries import Entry
from .field import Field
from .tournament import CLOSE, HARDLY, Entrant, Tournament

_FEWEST_BATCHES = 4
_WATCHED_EVERY = 0.1  # seconds
_OMENS = DRIFTS | {"unlike_peers", "initial_loss", "input_collapse", "symmetric"}
"""The errors that only foretell bad training, which the race has seen for itself."""


def require_data(subject: Subject, trace: Trace) -> None:
    """One batch ranks starts wrongly, since large weights learn it by heart sooner."""
    count = len(subject.feed)
    if trace.followed and count < _FEWEST_BATCHES:
        raise InputError(
            f"a race needs {_FEWEST_BATCHES} or more different batches, and the script used {count}"
        )
    if not trace.real:
        raise InputError(
            'a race needs real data: have build return a dict of "model", "data" and "loss" (in '
            "Python, data= and loss=), or use `initx run --race` on your script"
        )
    if not trace.objective.losses:
        raise InputError('a race needs a loss: give "loss" beside "data", or let the model give it')
    if count < _FEWEST_BATCHES:
        raise InputError(
            f"a race needs {_FEWEST_BATCHES} or more batches, and the data gave {count}; give "
            "more, or smaller ones"
        )


class Race:
    def __init__(self, trainer: Trainer, kept: Collection[str], undo: ExitStack) -> None:
        self._trainer, self._before, self._kept = trainer, trainer.before, kept
        self.field = Field(trainer, kept, undo)
        self._looks_fresh = passes_for_fresh(self._before)

    def run(self, entries: Sequence[Entry], steps: int, watch: Watch) -> StartRace:
        due = 0.0

        def watched(share: float) -> None:
            nonlocal due
            if (now := time.monotonic()) >= due:
                due = now + _WATCHED_EVERY
                watch(share, standings.under_way(self._race))

        self._race = race = Tournament(self._trainer, self.field.entrants(entries), steps, watched)
        race.run()
        self.field.notes += (f"From {quoted(n)}, {x}." for n, x in race.failures.items())
        if self._is_harmless():
            rival = min(x.loss for x in race.entrants[1:])
            self._before.regrade(
                _OMENS & {x.code for x in self._before.findings if x.severity == "error"},
                "warning",
                f"It did no harm in the race: the held-out loss reaches {short(race.own.loss)}, "
                f"and {short(rival)} from the best other start.",
            )
        if winner := race.winner:
            self._before.add(self._slow_start(winner))
        return standings.finished(race)

    def _is_harmless(self) -> bool:
        """Whether the model learns from its input, and about as well as from a standard start."""
        race, entropy = self._race, self._before.trace.cross_entropy
        rivals = [x for x in race.entrants if x.name in STANDARD]
        # A model that only learns how common each class is gets to the labels' entropy.
        goal = race.baseline - abs(race.baseline) / 2
        goal = max(goal, 0.9 * entropy.blind) if entropy and not entropy.estimated else goal
        behind = race.own.loss - race.best.loss
        near = race.share(behind) < CLOSE if entropy else not race.winner
        return bool(rivals) and race.own.loss < goal and near

    def _is_grave(self, winner: Entrant) -> bool:
        """A start that overfits sooner is behind on held-out batches alone."""
        race, own = self._race, self._race.own
        if own.loss == math.inf:
            return True
        trained = [fmean(run.recent(race.steps) for run in x.counted) for x in (own, winner)]
        behind = race.share(own.loss - winner.loss), 2 * race.share(trained[0] - trained[1])
        return min(behind) > HARDLY

    def _slow_start(self, winner: Entrant) -> Finding:
        grave, name = self._is_grave(winner), quoted(winner.name)
        reason = (
            f"The model learns {'far ' if grave else ''}less from its own start than from {name}."
        )
        cause = Cause(reason, f"{winner.plan.what}.")
        return Finding(
            "slow_start", "error" if grave else "warning", None, self._losses(winner), cause
        )

    def _losses(self, entrant: Entrant) -> str:
        own = "diverges" if self._race.own.loss == math.inf else f"is {short(self._race.own.loss)}"
        return (
            f"After {counted(self._race.steps, 'step')} the held-out loss is {short(entrant.loss)} "
            f"from that start, and from its own it {own}."
        )

    def fix(self) -> Fix | None:
        """The winner, unless a mistake in the code comes first. Else a search for another."""
        before, winner = self._before, self._race.winner
        mistaken = any(fault.finding.severity == "error" for fault in before.mistakes)
        slow = not before.ok or any(x.code == "slow_start" for x in before.alarms)
        if winner and slow and not mistaken:
            return self._from(winner)
        raced = {name for x in self._race.entrants for name in (x.name, *x.twins)}
        unraced = [name for name in STANDARD if name not in raced]
        if not (fix := Search(self._trainer, self._kept, unraced).fix()) or not fix.code:
            return fix
        self._race.try_also(mended := Entrant("fix", Plan("", {}), fix.code))
        if self._race.beats(self._race.own, mended):
            reason = (
                f"No fix is offered, as a change to {some(fix.changes)} fell behind in the race."
            )
            return Fix(reason, fix.before)
        return fix

    def _from(self, winner: Entrant) -> Fix:
        before, race = self._before, self._race
        doubted = not before.provenance.unproven.isdisjoint(winner.changes)
        if doubted and not (self._looks_fresh or self._is_grave(winner)):
            reason = f"No fix is offered, as {before.provenance.why}. {how_to_redraw(before)}"
            return Fix(reason, outcome_of(before))
        mended = self._trainer.examine(winner.code)
        reason = (
            f"{winner.plan.what}. That is {quoted(winner.name)} in the race. {self._losses(winner)}"
        )
        if doubted:
            reason += " It takes the weights for fresh, as none shows a sign of training."
        if before.unscaled_input:
            reason += f" {before.unscaled_input.reason} {before.unscaled_input.remedy}"
        own = finite(race.own.loss)
        return Fix(
            reason,
            outcome_of(before),
            outcome_of(mended),
            winner.code,
            FinalLosses(race.steps, own, winner.loss, race.optimizer, "fresh batches"),
            before.alongside(mended, BANDED),
            winner.changes,
            self._edit(winner),
        )

    def _edit(self, winner: Entrant) -> Edit | None:
        """One line that mends the start, though the winner may do better still."""
        race = self._race
        for rewrite, entrant in self.field.rewrites([*self._before.suspects, *winner.changes]):
            race.try_also(entrant)
            if race.beats(entrant, race.own) and race.has_learned(entrant):
                return rewrite.edit(f"From that start the held-out loss is {short(entrant.loss)}.")
        return None
