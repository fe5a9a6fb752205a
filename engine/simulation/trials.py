"""One scheme's trials, gathered into a Run: the median, its band, the prediction, the findings."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..arrays import Array
from ..diagnosis.judge import judge
from ..experiments.experiment import Experiment
from ..results.findings import Finding, by_severity, no_error
from ..results.run import BANDED, PREDICTED, Figures, Histograms, Run
from ..schemes.scheme import Scheme
from ..theory.predict import NoTheoryError, predict
from .anatomy import anatomy_of, remarks, symmetry
from .measurements import TrialFigures, blank_figures


class TrialSummary:
    """Keeps each trial's figures, and the first trial's histograms."""

    def __init__(
        self, experiment: Experiment, scheme: Scheme, step: Callable[[], None] = lambda: None
    ) -> None:
        self._experiment, self._scheme = experiment, scheme
        self.count = self._failures = 0
        self._histograms: Histograms = {}
        self._blank = blank_figures(experiment)
        shape = experiment.trials, experiment.network.depth + 1
        self._figures = {key: np.empty(shape) for key in self._blank}
        self._note: str | None = None
        try:
            stds = [std[:, 0] for std in predict(experiment, scheme, step=step)]
        except NoTheoryError as reason:
            stds, self._note = [np.full(shape[1], math.nan)] * 2, str(reason)
        self._predicted = dict(zip(PREDICTED, stds, strict=True))
        self._anatomy = anatomy_of(experiment, scheme)

    def add(self, trial: TrialFigures) -> None:
        for key, values in trial.figures.items():
            self._figures[key][self.count] = values
        self.count += 1
        self._histograms = trial.histograms or self._histograms
        if self._experiment.trials > 1:
            self._failures += not no_error(self._findings({**trial.figures, **self._predicted}))

    def _findings(self, figures: Figures) -> Iterator[Finding]:
        yield from symmetry(self._experiment, self._scheme)
        yield from judge(self._anatomy, figures)
        yield from remarks(self._experiment, figures)

    def run(self) -> Run:
        """The Run of the trials so far. Before the first, it holds only the prediction."""
        experiment, scheme, banded = self._experiment, self._scheme, self._experiment.trials > 1
        figures = dict(self._blank)
        bands: dict[str, Array] = {}
        for key, values in self._figures.items() if self.count else ():
            ordered = np.sort(values[: self.count], axis=0)
            figures[key] = quantile(ordered, 0.5)
            if banded and key in BANDED:
                bands |= {f"{key}_p{p:02}": quantile(ordered, p / 100) for p in (5, 95)}
        figures |= self._predicted | bands
        return Run(
            scheme.label,
            scheme.resolved,
            experiment.seed_of(scheme),
            experiment.dtype,
            figures,
            by_severity(self._findings(figures)) if self.count else (),
            self._histograms,
            self._note,
            self.count,
            self._failures / self.count if banded and self.count else None,
        )


@np.errstate(invalid="ignore")
def quantile(ordered: Array, share: float) -> Array:
    """Of each sorted column, leaving out nan. Unlike `np.quantile`, it gives inf beside an inf."""
    position = share * np.maximum((~np.isnan(ordered)).sum(0) - 1, 0)
    columns = np.arange(ordered.shape[1])
    low, high = (ordered[bound(position).astype(int), columns] for bound in (np.floor, np.ceil))
    return np.asarray(np.where(low == high, low, low + (high - low) * (position % 1)))
