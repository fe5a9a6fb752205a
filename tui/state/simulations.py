"""Work off the UI thread: each scheme is simulated once, and what nobody wants is cancelled."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Generic, TypeVar

from ...engine.errors import CancelledError, InputError
from ...engine.experiments.experiment import Experiment
from ...engine.machine import cores
from ...engine.results.histogram import TENSORS
from ...engine.results.run import Run
from ...engine.schemes.scheme import Scheme
from ...engine.simulation.propagate import propagate
from ...engine.simulation.simulate import HistogramRequest

Result = TypeVar("Result")

SLOW_SECONDS = 0.15
"""Work that ends sooner shows neither progress nor a prediction, which would only flicker."""

_SPARE_LAYERS = 20_000  # of finished runs that are kept in case they are wanted again
_HEAVY_BYTES = 300e6
_QUICK_PRODUCTS = 1e8  # multiplications in the forward passes; twice those of the default network


class Job(Generic[Result]):
    """Its thread writes these attributes, and the UI reads them."""

    def __init__(
        self,
        work: Callable[["Job[Result]"], Result],
        changed: Callable[[], None],
        quick: bool = False,
    ) -> None:
        self.quick = quick
        self.result: Result | None = None
        self.error = ""
        self.share = 0.0
        self.done = self.cancelled = False
        self._started = time.monotonic()
        self.thread = threading.Thread(target=self._run, args=(work, changed), daemon=True)
        self.thread.start()

    @property
    def slow(self) -> bool:
        return not self.done and time.monotonic() > self._started + SLOW_SECONDS

    def progress(self, share: float) -> None:
        if self.cancelled:
            raise CancelledError
        self.share = share

    def _run(self, work: Callable[["Job[Result]"], Result], changed: Callable[[], None]) -> None:
        try:
            self.result = work(self)
        except CancelledError:
            return
        except MemoryError:
            self.error = "out of memory; reduce the width, the batch or the depth"
        except Exception as error:  # shown in place, since nothing may end the explorer
            self.error = str(error) if isinstance(error, InputError) else repr(error)
        self.done = True
        changed()


class Simulations:
    """Runs experiments of one scheme each."""

    def __init__(self, changed: Callable[[], None], tensor: str) -> None:
        self._changed = changed
        self.tensors: tuple[str, ...] = (tensor,)
        """Those whose histograms a quick run has. All four would take a third of its time."""
        self._jobs: dict[Experiment, Job[Run]] = {}
        self._light = threading.Semaphore(min(4, cores() + 1))
        self._heavy = threading.Semaphore()

    def want(self, experiments: Sequence[Experiment]) -> list[Job[Run]]:
        """A job for each. Unfinished jobs for any other experiment are cancelled."""
        wanted = {
            e: self._jobs.pop(e) if e in self._jobs else self._start(e)
            for e in dict.fromkeys(experiments)
        }
        spare: list[tuple[Experiment, Job[Run]]] = []
        room = _SPARE_LAYERS
        for experiment, job in reversed(self._jobs.items()):
            job.cancelled = not job.done
            if job.done and not job.error and (room := room - experiment.network.depth - 50) > 0:
                spare.append((experiment, job))
        self._jobs = dict(reversed(spare)) | wanted
        return [wanted[experiment] for experiment in experiments]

    def measure_every_tensor(self) -> None:
        """From now on. A quick run is then made again when it is next wanted."""
        self.tensors = TENSORS
        self._jobs = {e: job for e, job in self._jobs.items() if not job.quick}

    def _start(self, experiment: Experiment) -> Job[Run]:
        quick = is_quick(experiment)
        request = HistogramRequest(self.tensors if quick else TENSORS)

        def work(job: Job[Run]) -> Run:
            # A plan takes the whole memory and every core to be its own, so heavy ones take turns.
            plan = experiment.budget()
            gate = self._heavy if plan.workers > 1 or plan.bytes > _HEAVY_BYTES else self._light
            with ExitStack() as turn:

                def partial(scheme: Scheme, run: Run) -> None:
                    job.result = run
                    if run.trials == 0:  # the prediction is out, and only now does it queue
                        turn.enter_context(gate)
                        job.progress(0)

                return propagate(experiment, request, job.progress, partial).runs[0]

        return Job(work, self._changed, quick)


def is_quick(experiment: Experiment) -> bool:
    network = experiment.network
    rows = math.prod(experiment.input_shape[:-1])
    widest = max(math.prod(kernel.shape) for kernel in network.kernels)
    # However small it is, a layer costs as much as a million multiplications.
    return experiment.trials * network.depth * max(rows * widest, 1e6) <= _QUICK_PRODUCTS
