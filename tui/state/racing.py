"""The race of the schemes on show, as far as it has run."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ...engine.errors import InputError
from ...engine.experiments.experiment import Experiment
from ...engine.results.race import Attempt, Race, Training
from ...engine.training.race import race
from ...engine.training.rules import OPTIONS, RaceRules
from .comparison import Comparison, alone
from .simulations import Job

_Entry = tuple[str, Experiment]
"""A task, and the network with one scheme."""


@dataclass(frozen=True)
class Lane:
    """One scheme's part in a race."""

    attempts: tuple[Attempt, ...]
    race: Race | None = None
    """None until it has finished."""
    index: int = 0
    """Of the scheme in `race`."""
    error: str = ""

    @classmethod
    def finished(cls, race: Race, index: int) -> "Lane":
        return cls(race.trainings[index].attempts, race, index)

    @property
    def training(self) -> Training | None:
        return self.race.trainings[self.index] if self.race else None


class _Heat:
    """Some schemes that train side by side, off the UI's thread."""

    def __init__(
        self, experiment: Experiment, rules: RaceRules, changed: Callable[[], None]
    ) -> None:
        self._so_far: list[dict[tuple[str, float], Attempt]] = [{} for _ in experiment.schemes]
        self.job: Job[Race] = Job(
            lambda job: race(experiment, rules, job.progress, self._watch, rules.spiral), changed
        )

    def _watch(self, index: int, attempts: list[Attempt]) -> None:
        self._so_far[index].update({(a.optimizer, a.lr): a for a in attempts})

    def lane(self, index: int) -> Lane:
        if self.job.result:
            return Lane.finished(self.job.result, index)
        return Lane(tuple(self._so_far[index].copy().values()), error=self.job.error)


class Races:
    """Trains each scheme once on each network. One that is added later runs by itself."""

    def __init__(self, opening: Comparison, changed: Callable[[], None]) -> None:
        saved = opening.report.experiment if opening.report else {}
        self._saved = {name: saved.get(name) for name in OPTIONS}
        self._saved["task"] = self.task = saved.get("task") or "clusters"
        self._changed = changed
        self._heats: dict[_Entry, tuple[_Heat, int]] = {}

    def rules(self, experiment: Experiment) -> RaceRules:
        """Those of a saved race, or else the task's own. Raises InputError if there is no task."""
        options = self._saved if self.task == self._saved["task"] else {"task": self.task}
        if experiment.input and self.task != "spiral" and not options.get("labels"):
            raise InputError("a race on --input needs its classes; run initx train with --labels")
        return RaceRules.parse(**options)

    def saved(self, comparison: Comparison) -> Race | None:
        """The finished race that is on show, if it is one on this task."""
        report = comparison.report
        return report if isinstance(report, Race) and self.task == self._saved["task"] else None

    @property
    def jobs(self) -> list[Job[Race]]:
        return list(dict.fromkeys(heat.job for heat, _ in self._heats.values()))

    def lanes(self, comparison: Comparison) -> list[Lane]:
        """Starts whatever has not been started."""
        if saved := self.saved(comparison):
            return [Lane.finished(saved, index) for index in range(len(saved.runs))]
        rules = self.rules(comparison.experiment)
        experiment = rules.fitted(comparison.experiment)
        wanted = [(self.task, alone(experiment, scheme)) for scheme in experiment.schemes]
        if new := [entry for entry in dict.fromkeys(wanted) if entry not in self._heats]:
            self._drop(lambda entry, job: entry[0] == self.task and entry not in wanted)
            entered = replace(experiment, schemes=tuple(single.schemes[0] for _, single in new))
            heat = _Heat(entered, rules, self._changed)
            self._heats |= {entry: (heat, index) for index, entry in enumerate(new)}
        return [heat.lane(index) for heat, index in map(self._heats.__getitem__, wanted)]

    def result(self, comparison: Comparison) -> Race:
        """All the lanes as one race."""
        lanes = self.lanes(comparison)
        finished = [(lane.race, lane.index) for lane in lanes if lane.race]
        if len(finished) < len(lanes):
            raise InputError("the race has not finished yet")
        if saved := self.saved(comparison):
            return saved
        first = finished[0][0]
        settings = self.rules(comparison.experiment).fitted(comparison.experiment).to_dict()
        return replace(
            first,
            experiment=first.experiment | settings,
            runs=tuple(race.runs[index] for race, index in finished),
            trainings=tuple(race.trainings[index] for race, index in finished),
        )

    def stop(self) -> None:
        """What has finished is kept."""
        self._drop(lambda entry, job: job.result is None)

    def _drop(self, unwanted: Callable[[_Entry, Job[Race]], bool]) -> None:
        before = self.jobs
        self._heats = {e: held for e, held in self._heats.items() if not unwanted(e, held[0].job)}
        for job in set(before) - set(self.jobs):
            job.cancelled = True
