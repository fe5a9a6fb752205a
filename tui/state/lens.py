"""The closeups of one scheme at a time, worked out only while somebody looks."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...engine.experiments.experiment import Experiment
from ...engine.simulation.workers import one_blas_thread
from .simulations import Job, is_quick

if TYPE_CHECKING:
    from ...engine.simulation.closeups import Closeup

_KEPT_LAYERS = 5000  # of finished schemes, in case they are looked at again


class Lens:
    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._jobs: dict[Experiment, Job[list[Closeup]]] = {}
        self._shown: Sequence[Closeup] = ()
        self.job: Job[list[Closeup]] | None = None

    def through(self, experiment: Experiment) -> Sequence["Closeup"]:
        """Its layers so far. For a moment they may be the last one's, which spares a flicker."""
        job = self._jobs.pop(experiment, None) or self._start(experiment)
        if job is not self.job:
            for other in self._jobs.values():
                other.cancelled = not other.done
            spare = [(known, other) for known, other in self._jobs.items() if other.done]
            most = _KEPT_LAYERS // (50 + max((e.network.depth for e, _ in spare), default=0))
            self._jobs, self.job = dict(spare[len(spare) - min(most, len(spare)) :]), job
        self._jobs[experiment] = job
        if job.done or job.slow:
            self._shown = job.result or ()
        return self._shown

    def _start(self, experiment: Experiment) -> Job[list["Closeup"]]:
        from ...engine.simulation.closeups import closeups

        def work(job: Job[list["Closeup"]]) -> list["Closeup"]:
            job.result = []
            with one_blas_thread():
                for closeup in closeups(experiment):
                    job.result.append(closeup)
                    job.progress(len(job.result) / (experiment.network.depth + 1))
            return job.result

        return Job(work, self._changed, is_quick(experiment))
