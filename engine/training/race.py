"""Runs a race: every attempt of every trial of every scheme, and the baseline beside them."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import zip_longest
from statistics import median
from typing import NamedTuple, cast

from ..experiments.experiment import Experiment
from ..results.race import Attempt, Race, Training
from ..schemes.scheme import Scheme
from ..simulation.processes import runners
from ..simulation.propagate import Progress, propagate
from ..simulation.workers import one_blas_thread, side_by_side
from .attempts import attempt
from .geometry import Geometry, geometry
from .memory import budget
from .model import Classifier
from .outcomes import SOUND_START, Yardstick, explained
from .rules import RaceRules, Rates
from .spiral import Spiral
from .tasks import Standardized, Task

Watcher = Callable[[int, list[Attempt]], None]
"""Takes a scheme's index and some of its first trial's attempts so far, on a worker's thread."""

_SOLVED = 0.98
"""Where the head alone gets this far, no other network could raise the bar."""
_ABREAST_BYTES = 600e6
_REFERENCE_DEPTH, _REFERENCE_WIDTH = 4, 64
_REFERENCE_RATES: Rates = {"adam": (1e-3, 3e-3)}

_Result = Geometry | list[Attempt]


class _Job(NamedTuple):
    scheme: int | None
    """None for the baseline, whose trial 0 is the head alone and trial 1 the reference network."""
    trial: int
    optimizer: str = ""
    rates: tuple[float, ...] = ()
    """Without any, the job measures the geometry at step 0."""


def race(
    experiment: Experiment,
    rules: RaceRules,
    progress: Progress = lambda share: None,
    watch: Watcher = lambda index, attempts: None,
    abreast: bool = False,
) -> Race:
    """`progress` and `watch` are called as the steps go, and may raise to abandon the race.

    With `abreast` the schemes of a small race take each step together, which is better to watch.
    """
    experiment = rules.fitted(experiment)
    plan, schemes = budget(experiment, rules), experiment.schemes
    task = rules.task(experiment)
    report = propagate(experiment, progress=lambda share: progress(0))

    entries = [
        (index, trial) for trial in range(experiment.trials) for index in range(len(schemes))
    ]
    groups = list(_groups(rules.rates, plan.copies))
    jobs = [_Job(*entry, *group) for entry in entries for group in groups]
    tracker = _Tracker(len(entries) * sum(map(len, rules.rates.values())), progress)
    jobs += [_Job(*entry) for entry in entries]
    jobs += [_Job(None, 0, *group) for group in _groups(rules.baseline_rates, plan.copies)]

    def tell(job: _Job, attempts: list[Attempt]) -> None:
        shares = (1 if a.diverged else len(a.losses) / rules.steps for a in attempts)
        tracker.update(job, 0 if job.scheme is None else sum(shares))
        if attempts and job.scheme is not None and job.trial == 0:
            watch(job.scheme, attempts)

    def work(job: _Job, check: Callable[[], None]) -> _Result:
        def advance(attempts: list[Attempt]) -> None:
            check()
            tell(job, attempts)

        result = cast(_Result, run(partial(_do, job, experiment, task, rules.steps), advance))
        advance([] if isinstance(result, Geometry) else result)
        return result

    results: dict[_Job, _Result] = {}
    attempts: dict[tuple[int | None, int], list[Attempt]] = defaultdict(list)
    geometries: dict[int | None, list[Geometry]] = defaultdict(list)

    def take_turns(jobs: list[_Job]) -> None:
        """On one thread, since several would lose their time in handing Python's lock around."""
        for turn in zip_longest(*(_steps(job, experiment, task, rules.steps) for job in jobs)):
            for job, so_far in zip(jobs, turn, strict=True):
                if so_far:
                    results[job] = so_far
                    tell(job, so_far)

    def carry_out(jobs: list[_Job]) -> None:
        waiting = [job for job in jobs if job not in results]
        with closing(side_by_side(work, waiting, plan.workers)) as finished:
            results.update(finished)
        for job in jobs:
            if isinstance(result := results[job], Geometry):
                geometries[job.scheme].append(result)
            else:
                attempts[job.scheme, job.trial] += result

    with one_blas_thread(), runners(plan.workers - plan.processes, plan.processes) as run:
        first = jobs[: len(schemes) * len(groups)]
        if abreast and len(first) * plan.bytes / plan.workers < _ABREAST_BYTES:
            take_turns(first)
        carry_out(jobs)
        baseline = linear = _best(attempts[None, 0])
        if linear < _SOLVED:
            carry_out([_Job(None, 1, *group) for group in _groups(_REFERENCE_RATES, plan.copies)])
            reached = (
                median(_best(attempts[index, trial]) for trial in range(experiment.trials))
                for index in range(len(schemes))
            )
            baseline = max(linear, _best(attempts[None, 1]), *reached)
    yardstick = Yardstick(task.chance, baseline, linear, task.tested, rules.spiral)

    trainings = []
    for index, (scheme, start) in enumerate(zip(schemes, report.runs, strict=True)):
        trials = [attempts[index, trial] for trial in range(experiment.trials)]
        training = _training(trials, geometries[index], start.seed, yardstick)
        trainings.append(explained(training, start, experiment, scheme, yardstick))
    return Race(
        report.experiment | rules.to_dict() | {"classes": task.classes},
        report.runs,
        report.notes + task.notes + yardstick.notes,
        tuple(trainings),
        yardstick.chance,
        yardstick.baseline,
        bool(yardstick.notes),
        task.points if isinstance(task, Spiral) else None,
    )


def _do(
    job: _Job,
    experiment: Experiment,
    task: Task,
    steps: int,
    watch: Callable[[list[Attempt]], None],
) -> _Result:
    if job.scheme is not None and not job.rates:
        scheme = experiment.schemes[job.scheme]
        seed = experiment.seed_of(scheme, job.trial)
        return geometry(experiment, scheme, seed, task, lambda: watch([]))
    for attempts in _steps(job, experiment, task, steps):
        watch(attempts)
    return attempts


def _steps(job: _Job, experiment: Experiment, task: Task, steps: int) -> Iterator[list[Attempt]]:
    scheme = None if job.scheme is None else experiment.schemes[job.scheme]
    if scheme is None and job.trial:
        experiment, task = _reference(experiment), Standardized(task)
        scheme = experiment.schemes[0]
    seed = experiment.seed_of(scheme, job.trial) if scheme else experiment.seed
    biased = isinstance(task, Spiral)
    model = Classifier(experiment, scheme, seed, task.classes, len(job.rates), biased)
    return attempt(model, task, job.optimizer, job.rates, steps)


def _reference(experiment: Experiment) -> Experiment:
    """A shallow network of the same kind, with nothing that could get in its way."""
    network = experiment.network
    size: dict[str, object] = {"depth": _REFERENCE_DEPTH}
    if network.sizes or not network.positions:
        size = {"sizes": (network.kernel.inputs, *[_REFERENCE_WIDTH] * _REFERENCE_DEPTH)}
    plain = dict.fromkeys(("activation", "norm", "norm_position", "residual", "dropout"))
    sound = experiment.comparing([Scheme.parse(SOUND_START)])
    return sound.changed(**size, **plain, dtype="float32", trials=1)


def _groups(rates: Rates, most: int) -> Iterator[tuple[str, tuple[float, ...]]]:
    for name, own in rates.items():
        yield from ((name, own[first : first + most]) for first in range(0, len(own), most))


def _best(attempts: Iterable[Attempt]) -> float:
    return max(attempt.accuracy or 0.0 for attempt in attempts)


def _training(
    trials: list[list[Attempt]], geometries: list[Geometry], seed: int, yardstick: Yardstick
) -> Training:
    """The medians over the trials, with the attempts of the trial in the middle."""
    accuracies = tuple(map(_best, trials))
    middle = sorted(range(len(trials)), key=accuracies.__getitem__)[(len(trials) - 1) // 2]
    known = ([v for v in values if v is not None] for values in zip(*geometries, strict=True))
    cosine, rank = (median(values) if values else None for values in known)
    accuracy = median(accuracies)
    outcome = yardstick.outcome(accuracy)
    return Training(
        accuracy, outcome, tuple(trials[middle]), seed + middle, accuracies, cosine, rank
    )


class _Tracker:
    """Adds up the attempts that the jobs have done, and tells the share."""

    def __init__(self, attempts: int, progress: Progress) -> None:
        self._attempts, self._progress, self._lock = attempts, progress, threading.Lock()
        self._by_job: dict[_Job, float] = defaultdict(float)
        self._done = 0.0

    def update(self, job: _Job, done: float) -> None:
        with self._lock:
            self._done += done - self._by_job[job]
            self._by_job[job] = done
            self._progress(min(1.0, self._done / self._attempts))
