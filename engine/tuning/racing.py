"""Races the settings that hold, until one trains with room to spare."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..experiments.experiment import Experiment
from ..results.race import Race, Training
from ..simulation.propagate import Progress
from ..training.race import race
from ..training.rules import RaceRules
from .confirmation import Confirmation

SEEDS = 3
AMPLE = 0.97
"""A share of the way from chance to the baseline. A start that only just trains on one seed is
slow on the next, so a smaller change wins only if every seed gets this far."""


@dataclass(frozen=True)
class Entrant:
    confirmation: Confirmation
    race: Race

    @property
    def training(self) -> Training:
        return self.race.trainings[0]

    @property
    def ok(self) -> bool:
        return self.confirmation.holds and self.race.ok

    @property
    def lead(self) -> float:
        """How far its worst seed is beyond an ample accuracy."""
        race = self.race
        ample = race.chance + AMPLE * (race.baseline_accuracy - race.chance)
        return min(self.training.accuracies) - ample


def raced(
    experiment: Experiment,
    rules: RaceRules,
    confirmations: Iterable[Confirmation],
    seeds: Iterator[int],
    progress: Progress,
) -> list[Entrant]:
    """As far as the first that is ample. One seed weeds out most, and fresh ones confirm it."""
    entrants = []
    for confirmation in confirmations:
        proposed = confirmation.proposal.applied_to(experiment)
        for trials in (1, max(SEEDS, experiment.trials)):
            seeded = replace(proposed, trials=trials, seed=next(seeds))
            entrant = Entrant(confirmation, race(seeded, rules, progress))
            if not (ample := entrant.ok and entrant.lead >= 0):
                break
        entrants.append(entrant)
        if ample:
            break
    return entrants


def winner(entrants: Iterable[Entrant]) -> Entrant | None:
    """The ample one, or else the one that came closest of those that train."""
    return max((e for e in entrants if e.ok), key=lambda e: e.lead, default=None)
