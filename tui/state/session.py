"""The explorer's model: the comparison and its history, the view, and the runs to show."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ...engine.errors import InputError, listed
from ...engine.experiments.experiment import Experiment
from ...engine.experiments.options import MAX_COMPARED
from ...engine.results.histogram import TENSORS
from ...engine.results.report import Report
from ...engine.results.run import Run
from ...engine.schemes.scheme import Scheme
from ...engine.simulation.propagate import annotated
from .. import plain
from ..charts.lines import PREVIEW, ChartedRun
from .comparison import Comparison, Row, alone, blank_run
from .course import Place
from .lens import Lens
from .simulations import Job, Simulations
from .view import View

if TYPE_CHECKING:
    from ...engine.results.loading import Result
    from ...engine.results.tuning import Tuning
    from ...engine.simulation.closeups import Closeup
    from ...engine.training.rules import RaceRules
    from .racing import Races
    from .rivals import Live, Rivals

_UNDO_STEPS = 100
_SIZES = {"kernel", "width", "sizes"}


class Session:
    """Explores an experiment, a lesson, or a finished result."""

    def __init__(
        self,
        subject: "Experiment | Place | Result",
        *,
        ascii: bool = False,
        light: bool = False,
        live: "Live | None" = None,
    ) -> None:
        self.place = subject if isinstance(subject, Place) else None
        """In the lesson that is under way, if one is."""
        if isinstance(subject, Place):
            comparison, view = Comparison.of(subject.step.experiment), View(**subject.step.view)
        elif isinstance(subject, Experiment):
            comparison, view = Comparison.of(subject), View()
        else:
            from .saved import reopened

            comparison, view = reopened(subject)
        self.view = replace(view, ascii=ascii, theme="light" if light else "dark")
        self.on_change: Callable[[], None] = lambda: None
        """Called, on any thread, when there is something new to show."""
        self.tuning: Job[Tuning] | None = None
        self._being_tuned: Experiment | None = None
        self._history = [comparison]
        self._races: Races | None = None
        self._live = live
        self._rivals: Rivals | None = None
        self._previewed: Scheme | None = None
        self._simulations = Simulations(lambda: self.on_change(), view.tensor)
        self.lens = Lens(lambda: self.on_change())
        self._jobs: dict[Row, Job[Run] | None] = {}
        self._shown: dict[int, Run] = {}
        self._request()

    @property
    def comparison(self) -> Comparison:
        return self._history[-1]

    @property
    def experiment(self) -> Experiment:
        return self.comparison.experiment

    @property
    def editable(self) -> bool:
        return self.comparison.editable is not None

    @property
    def changed(self) -> bool:
        """Whether there is anything to undo."""
        return len(self._history) > 1

    @property
    def summary(self) -> str:
        return (self.comparison.report or self.experiment).summary

    @property
    def scheme(self) -> Scheme:
        """The previewed scheme, else the selected one."""
        return self._previewed if self._previewing and self._previewed else self.selected_scheme

    @property
    def described(self) -> ChartedRun:
        """The series of `scheme`."""
        return self.series()[-1 if self._previewing else self.view.selected]

    @property
    def _previewing(self) -> bool:
        return len(self._jobs) > self.count

    @property
    def selected_scheme(self) -> Scheme:
        return self.experiment.schemes[self.view.selected]

    @property
    def depth(self) -> int:
        if report := self.comparison.report:
            return report.runs[0].depth
        return self.experiment.network.depth if self.editable else 0

    @property
    def count(self) -> int:
        """How many rows there are to select from."""
        scaled = self.comparison.scaled
        return len(scaled.folds if scaled else self.comparison.rows)

    @property
    def jobs(self) -> list[Job[Run]]:
        return [job for job in self._jobs.values() if job]

    @property
    def selected_job(self) -> Job[Run] | None:
        return self._jobs[self.comparison.rows[self.view.selected]]

    @property
    def working(self) -> list[Job[Any]]:
        """Every unfinished job."""
        jobs: list[Job[Any] | None] = [*self.jobs, self.tuning, self.lens.job]
        jobs += self._races.jobs if self._races else []
        jobs += self._rivals.jobs if self._rivals else []
        return [job for job in jobs if job and not job.done]

    @property
    def races(self) -> "Races":
        from .racing import Races  # late, since the first chart does not need the training code

        self._races = self._races or Races(self._history[0], lambda: self.on_change())
        return self._races

    @property
    def rivals(self) -> "Rivals":
        from .rivals import Rivals

        self._rivals = self._rivals or Rivals(self._live, lambda: self.on_change())
        return self._rivals

    def supersede(self, report: Report) -> None:
        """With a later result for the same model."""
        from .saved import reopened

        self._history = [reopened(report)[0]]
        self._request()

    def text(self, text: str) -> str:
        return plain.shown(text, self.view.ascii)

    def look(self, **changes: Any) -> None:
        view = replace(self.view, **changes)
        layer = min(max(view.layer, 0), self.depth)
        selected = min(max(view.selected, 0), self.count - 1)
        self.view = replace(view, layer=layer, selected=selected)
        if view.tensor not in self._simulations.tensors:
            self._measure_every_tensor()
        self.on_change()

    def go(self, layer: int) -> None:
        self.look(layer=layer, playing=False)

    def chart(self, side: int, figure: str) -> None:
        left, right = self.view.figures
        self.look(figures=(left, figure) if side else (figure, right))

    def tick(self) -> None:
        """A tenth of a second has passed."""
        if self.view.playing:
            layer = self.view.layer + max(1, self.depth // 100)
            self.look(layer=layer, playing=layer < self.depth)

    def teach(self, place: Place) -> None:
        """A step sets the experiment and the whole view, whatever was changed before."""
        self.place, self._previewed = place, None
        self.view = View(theme=self.view.theme, ascii=self.view.ascii, **place.step.view)
        self._commit(Comparison.of(place.step.experiment))

    def end_lesson(self) -> None:
        self.place = None
        self.look(panes=())

    def closeups(self) -> tuple[Sequence["Closeup"], str]:
        """Those of `scheme` so far, and the error if they have ended in one."""
        row = list(self._jobs)[-1 if self._previewing else self.view.selected]
        source = row.to_simulate or alone(self.experiment, self.scheme)
        seen = self.lens.through(replace(source, trials=1))
        return seen, self.lens.job.error if self.lens.job else ""

    def settings(self) -> dict[str, str]:
        """Each option that applies to this network, as it would be typed; empty if it is unset."""
        network = self.experiment.network
        implied = {"kernel": network.kernel, "width": network.width, "depth": network.depth}
        unset = {"input": "", "sizes": ""}
        return unset | {name: str(v) for name, v in implied.items()} | self.experiment.texts()

    def change(self, **options: Any) -> str:
        """Returns a sentence on the settings that changed along with these, if any did."""
        before = self.settings()
        resized = options.keys() & _SIZES
        self._commit(self.comparison.changed(**options))
        others = [
            f"the {name.replace('_', ' ')} from {before[name]} to {text or 'none'}"
            for name, text in self.settings().items()
            if before.get(name, text) not in (text, "")
            and name not in {*options, *(("kernel", "width") if resized else ())}
        ]
        return f"That also changed {listed(others, 'and')}." if others else ""

    def reroll(self) -> None:
        """Past every seed that is on screen."""
        experiment = self.experiment
        offset = max(scheme.seed_offset for scheme in experiment.schemes)
        self.change(seed=experiment.seed + offset + experiment.trials)

    def add(self, scheme: Scheme) -> None:
        """Compare another scheme, and select it."""
        if scheme not in self.experiment.schemes:
            self._commit(self.comparison.adding(scheme))
        self.look(selected=self.experiment.schemes.index(scheme))

    def tune(self, rules: "RaceRules | None" = None) -> None:
        """Starts the search for a scheme that holds on this network, or that also trains."""
        from ...engine.tuning.tune import tune

        if self.count == MAX_COMPARED:
            raise InputError("the comparison is full; remove a scheme to make room for the result")
        self.stop_tuning()
        self._being_tuned = self.experiment.comparing([])
        experiment = self.experiment.comparing([self.scheme])
        self.tuning = Job(
            lambda job: tune(experiment, job.progress, rules), lambda: self.on_change()
        )

    def stop_tuning(self) -> None:
        if self.tuning:
            self.tuning.cancelled, self.tuning = True, None
        self.on_change()

    def collect_tuning(self) -> "Tuning | None":
        """A finished tuning, once. Raises InputError if it failed or is of a former network."""
        job = self.tuning
        if job and self._being_tuned != replace(self.experiment, schemes=()):
            self.stop_tuning()
            raise InputError("Tuning stopped, since the network changed.")
        if not (job and job.done):
            return None
        self.stop_tuning()
        if job.result is None:
            raise InputError(job.error)
        if job.result.scheme:
            self._adopt(job.result)
        return job.result

    def _adopt(self, tuning: "Tuning") -> None:
        """Adds what `tune` recommends. Its row shows the seeds that confirmed it."""
        scheme = Scheme.parse(tuning.scheme)
        tuned = self.comparison.changed(**tuning.changes) if tuning.changes else self.comparison
        tuned = tuned if scheme in tuned.experiment.schemes else tuned.adding(scheme)
        index = tuned.experiment.schemes.index(scheme)
        raced = tuning.candidates is not None  # and so on another batch and float format
        self._commit(tuned if raced else tuned.knowing(index, tuning.runs[-1]))
        self.look(selected=index)

    def replace_selected(self, scheme: Scheme) -> None:
        self._commit(self.comparison.replacing(self.view.selected, scheme))

    def remove_selected(self) -> None:
        self._commit(self.comparison.without(self.view.selected))

    def undo(self) -> None:
        if self.place and self.comparison.editable is self.place.step.experiment:
            raise InputError("nothing to undo in this step; Esc ends the lesson")
        if not self.changed:
            raise InputError("nothing to undo")
        self._history.pop()
        self._request()

    def preview(self, scheme: Scheme | None) -> None:
        """Show one extra line. Raises InputError, and shows none, if it cannot fill the kernel."""
        self._previewed = scheme
        self._request()
        if scheme:
            self.experiment.comparing([scheme])

    def wait(self, seconds: float) -> None:
        """Until the work is done, or for this long."""
        deadline = time.monotonic() + seconds
        for job in self.working:
            job.thread.join(max(0, deadline - time.monotonic()))

    @property
    def nearly_done(self) -> bool:
        """Whether all the work is of the kind that ends before it could be shown as running."""
        return all(job.quick and not job.slow for job in self.working)

    def close(self) -> None:
        self.on_change = lambda: None
        for job in self.working:
            job.cancelled = True

    def series(self) -> tuple[ChartedRun, ...]:
        """The compared schemes in order, then the preview."""
        return tuple(
            self._series(row, job, index == self.view.selected)
            for index, (row, job) in enumerate(self._jobs.items())
        )

    def finished_report(self) -> Report:
        """With the histograms, so that it can be explored where it cannot be simulated."""
        if not all(job.done and not job.error for job in self._compared_jobs):
            raise InputError("the simulation has not finished yet")
        self._measure_every_tensor()
        for job in (jobs := self._compared_jobs):
            job.thread.join()
        runs = tuple(series.run for series in self.series()[: self.count])
        if report := self.comparison.report:
            pairs = zip(report.runs, runs, strict=True)
            runs = tuple(replace(saved, histograms=run.histograms) for saved, run in pairs)
            return replace(report, runs=runs, stored=None) if jobs else report
        experiment = self.experiment
        return annotated(Report(experiment.to_dict(), runs, experiment.notes), experiment)

    @property
    def _compared_jobs(self) -> list[Job[Run]]:
        return [job for row in self.comparison.rows if (job := self._jobs[row])]

    def _measure_every_tensor(self) -> None:
        if self._simulations.tensors != TENSORS:
            self._simulations.measure_every_tensor()
            self._request()

    def _series(self, row: Row, job: Job[Run] | None, selected: bool) -> ChartedRun:
        """An outdated run stays until its successor has a trial."""
        result, awaited = job and job.result, None
        if row.known:
            self._shown[row.slot] = _with_histograms(row.known, result)
        elif result and result.trials:
            self._shown[row.slot] = result
        elif job and (job.slow or job.error):
            awaited = result or _blank(row.to_simulate)
        run = self._shown.get(row.slot) or awaited or _blank(row.to_simulate)
        return ChartedRun(row.slot, run, selected, awaited)

    def _commit(self, comparison: Comparison) -> None:
        self._history = [*self._history[-_UNDO_STEPS:], comparison]
        self._request()

    def _request(self) -> None:
        rows = list(self.comparison.rows)
        if self._previewed:
            with suppress(InputError):
                rows.append(Row(PREVIEW, self.experiment.comparing([self._previewed])))
        wanted = [row.to_simulate for row in rows if row.to_simulate]
        jobs = iter(self._simulations.want(wanted))
        self._jobs = {row: next(jobs) if row.to_simulate else None for row in rows}
        self._shown = {row.slot: self._shown[row.slot] for row in rows if row.slot in self._shown}
        self.look()


@lru_cache(maxsize=64)
def _with_histograms(known: Run, simulated: Run | None) -> Run:
    """Cached, as `_blank` is, since a chart is built anew whenever its runs are other objects."""
    return replace(known, histograms=simulated.histograms) if simulated else known


@lru_cache(maxsize=16)
def _blank(experiment: Experiment) -> Run:
    (scheme,), depth = experiment.schemes, experiment.network.depth
    return blank_run(scheme.label, experiment.seed_of(scheme), experiment.dtype, depth)
