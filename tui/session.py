"""The explorer's model: the experiment being edited, the view, and the runs to show."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..engine.errors import InputError, printable
from ..engine.experiments.experiment import Experiment
from ..engine.results.report import Report
from ..engine.results.run import Run
from ..engine.schemes.scheme import Scheme
from . import plain
from .charts.lines import PREVIEW, Series
from .lab import Job, Lab
from .view import View

MAX_COMPARED = 6
_UNDO_STEPS = 100


@dataclass(frozen=True)
class _Comparison:
    experiment: Experiment
    slots: tuple[int, ...]
    """Each scheme's letter and colour, which it keeps when another is removed."""


class Session:
    """Explores an experiment, or shows a finished report such as a real model's."""

    def __init__(
        self,
        subject: Experiment | Report,
        *,
        ascii: bool = False,
        light: bool = False,
    ) -> None:
        self.view = View(ascii=ascii, light=light)
        self.on_change: Callable[[], None] = lambda: None
        """Called from a worker's thread when there is something new to show."""
        self.report = subject if isinstance(subject, Report) else None
        self._history: list[_Comparison] = []
        self._previewed: Experiment | None = None
        self._lab = Lab(lambda: self.on_change())
        self._jobs: dict[int, tuple[Experiment, Job[Run]]] = {}
        self._shown: dict[int, Run] = {}
        if isinstance(subject, Experiment):
            self.open(subject)

    @property
    def experiment(self) -> Experiment:
        return self._history[-1].experiment

    @property
    def scheme(self) -> Scheme:
        """The previewed scheme, else the selected one."""
        previewed = self._previewed
        return previewed.schemes[0] if previewed else self.experiment.schemes[self.view.selected]

    @property
    def depth(self) -> int:
        return self.report.runs[0].depth if self.report else self.experiment.network.depth

    @property
    def count(self) -> int:
        return len(self.report.runs if self.report else self.experiment.schemes)

    @property
    def jobs(self) -> list[Job[Run]]:
        return [job for _, job in self._jobs.values()]

    def text(self, text: str) -> str:
        """Safe to show, and spelt out where the terminal lacks the symbols."""
        return plain.spelt(printable(text)) if self.view.ascii else printable(text)

    def look(self, **changes: Any) -> None:
        view = replace(self.view, **changes)
        layer, selected = min(max(view.layer, 0), self.depth), min(view.selected, self.count - 1)
        self.view = replace(view, layer=layer, selected=selected)

    def open(self, experiment: Experiment) -> None:
        """Start on another experiment altogether."""
        self._commit(experiment, range(len(experiment.schemes)))
        self.look(selected=0, fit=False)

    def change(self, **options: Any) -> None:
        self._commit(self.experiment.changed(**options), self._history[-1].slots)

    def add(self, scheme: Scheme, **options: Any) -> None:
        """Compare another scheme and select it, with changes to the network if any."""
        experiment, slots = self.experiment, self._history[-1].slots
        experiment = experiment.changed(**options) if options else experiment
        if scheme not in experiment.schemes:
            slots += (min(set(range(len(slots) + 1)) - set(slots)),)
            experiment = experiment.comparing([*experiment.schemes, scheme])
        self._commit(experiment, slots)
        self.look(selected=experiment.schemes.index(scheme))

    def replace_selected(self, scheme: Scheme | None) -> None:
        """None removes it."""
        schemes, slots = list(self.experiment.schemes), list(self._history[-1].slots)
        if scheme:
            schemes[self.view.selected] = scheme
        elif len(schemes) == 1:
            raise InputError("the last scheme stays; add another first, or press e to edit it")
        else:
            del schemes[self.view.selected], slots[self.view.selected]
        self._commit(self.experiment.comparing(schemes), slots)

    def undo(self) -> None:
        if len(self._history) == 1:
            raise InputError("nothing to undo")
        self._history.pop()
        self._request()

    def preview(self, scheme: Scheme | None) -> None:
        """Show one extra line. Raises InputError, and shows none, if it cannot fill the kernel."""
        self._previewed = None
        try:
            self._previewed = self.experiment.comparing([scheme]) if scheme else None
        finally:
            self._request()

    def close(self) -> None:
        self._lab.want([])

    def series(self) -> tuple[Series, ...]:
        """The compared schemes in order, then the preview. An outdated run stays until its
        successor has a trial."""
        if self.report:
            runs = enumerate(self.report.runs)
            return tuple(Series(slot, run, slot == self.view.selected) for slot, run in runs)
        series = []
        for index, (slot, (experiment, job)) in enumerate(self._jobs.items()):
            result, awaited = job.result, None
            if result and result.trials:
                self._shown[slot] = result
            elif job.slow or job.error:
                awaited = result or _blank(experiment)
            run = self._shown.get(slot) or awaited or _blank(experiment)
            series.append(Series(slot, run, index == self.view.selected, awaited))
        return tuple(series)

    def finished_report(self) -> Report:
        if self.report:
            return self.report
        experiment, jobs = self.experiment, self.jobs[: self.count]
        runs = tuple(job.result for job in jobs if job.done and job.result and not job.error)
        if len(runs) < len(jobs):
            raise InputError("the simulation has not finished yet")
        return Report(experiment.to_dict(), runs, experiment.notes)

    def _commit(self, experiment: Experiment, slots: Sequence[int]) -> None:
        if len(experiment.schemes) > MAX_COMPARED:
            raise InputError(f"the explorer compares up to {MAX_COMPARED} schemes; remove one")
        self._history = [*self._history[-_UNDO_STEPS:], _Comparison(experiment, tuple(slots))]
        self._request()

    def _request(self) -> None:
        experiment, slots = self.experiment, self._history[-1].slots
        singles = (replace(experiment, schemes=(scheme,)) for scheme in experiment.schemes)
        wanted = dict(zip(slots, singles, strict=True))
        wanted |= {PREVIEW: self._previewed} if self._previewed else {}
        jobs = self._lab.want(list(wanted.values()))
        self._jobs = dict(zip(wanted, zip(wanted.values(), jobs, strict=True), strict=True))
        self._shown = {slot: run for slot, run in self._shown.items() if slot in wanted}
        self.look()


@lru_cache(maxsize=16)
def _blank(experiment: Experiment) -> Run:
    """A place in the comparison for a scheme that has no figures yet."""
    (scheme,), figures = experiment.schemes, np.full(experiment.network.depth + 1, math.nan)
    seed = experiment.seed_of(scheme)
    return Run(scheme.label, None, seed, experiment.dtype, {"activation_std": figures}, trials=0)
