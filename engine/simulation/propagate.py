"""Runs an experiment: every trial of every scheme."""

import functools
import itertools
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import cast

import numpy as np

from ..experiments.experiment import Experiment
from ..experiments.memory import Budget
from ..results.report import Report
from ..results.run import Run
from ..schemes.scheme import Scheme
from ..theory.blur import blur_notes
from .crew import Crew
from .measurements import HistogramRequest, TrialFigures
from .processes import runners
from .simulate import Trial, TrialData, simulate
from .trials import TrialSummary
from .workers import one_blas_thread, side_by_side

Progress = Callable[[float], None]
"""Takes the share done, on any thread. It may raise to abandon the work."""

_PARTIAL_SECONDS = 0.15


def propagate(
    experiment: Experiment,
    request: HistogramRequest | None = None,
    progress: Progress = lambda share: None,
    partial: Callable[[Scheme, Run], None] | None = None,
) -> Report:
    """`partial` gets each scheme's Run so far: its prediction at once, then as trials finish."""
    schemes, budget = experiment.schemes, experiment.budget()
    jobs = list(itertools.product(range(len(schemes)), range(experiment.trials)))
    # Neighbours in the list share a stack, and the stacks are as alike in size as they can be.
    stacks = [part.tolist() for part in np.array_split(jobs, math.ceil(len(jobs) / budget.copies))]
    total, done, counting = 2 * experiment.network.depth * len(jobs), 0, threading.Lock()

    def work(stack: list[list[int]], check: Callable[[], None]) -> list[TrialFigures]:
        told = 0

        def advance(steps: int) -> None:
            nonlocal done, told
            check()
            with counting:
                done, told = done + len(stack) * (steps - told), steps
            progress(done / total)

        trials = [
            Trial(schemes[i], experiment.seed_of(schemes[i], trial), None if trial else request)
            for i, trial in stack
        ]
        found = run(functools.partial(_simulated, bare, trials, data, budget), advance)
        advance(2 * experiment.network.depth)
        return cast(list[TrialFigures], found)

    # The trials and the data hold the rest, and another process is sent no more than it needs.
    bare = replace(experiment, schemes=(), input=None, given={})
    summaries: dict[int, TrialSummary] = {}

    def summary(index: int) -> TrialSummary:
        if index not in summaries:
            summaries[index] = TrialSummary(experiment, schemes[index], lambda: progress(0))
        return summaries[index]

    runs: dict[int, Run] = {}
    with (
        one_blas_thread(),
        runners(budget.workers - budget.processes, budget.processes) as run,
        closing(side_by_side(work, stacks, budget.workers)) as finished,
    ):
        if partial:
            for index, scheme in enumerate(schemes):
                partial(scheme, summary(index).run())
        data, due = TrialData.of(experiment), 0.0
        for (index, _), trial in (pair for s, ts in finished for pair in zip(s, ts, strict=True)):
            summary(index).add(trial)
            if summaries[index].count == experiment.trials:
                runs[index] = summaries.pop(index).run()
            if partial and (index in runs or time.monotonic() > due):
                partial(schemes[index], runs.get(index) or summaries[index].run())
                due = time.monotonic() + _PARTIAL_SECONDS
    ordered = tuple(runs[index] for index in range(len(schemes)))
    return Report(experiment.to_dict(), ordered, experiment.notes)


def _simulated(
    experiment: Experiment,
    trials: list[Trial],
    data: TrialData,
    budget: Budget,
    advance: Callable[[int], None],
) -> list[TrialFigures]:
    steps = itertools.count(1)
    with closing(Crew(budget.crew)) as crew:
        return simulate(
            experiment, trials, data, budget.segment, crew, lambda: advance(next(steps))
        )


def annotated(report: Report, experiment: Experiment) -> Report:
    """With a note on each scheme whose stds hold while its inputs blur."""
    return replace(report, notes=report.notes + blur_notes(experiment, report.runs))
