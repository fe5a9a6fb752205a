"""The schemes on show, as a value: each change makes a new one, and undo goes back to the last."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...engine.errors import InputError
from ...engine.experiments.experiment import Experiment
from ...engine.experiments.options import MAX_COMPARED
from ...engine.results.report import Report
from ...engine.results.run import Run
from ...engine.schemes.scheme import Scheme

if TYPE_CHECKING:
    from ...engine.results.scaling import CoordinateCheck
    from ...engine.results.tuning import Tuning


@dataclass(frozen=True)
class Row:
    """One scheme of a comparison."""

    slot: int
    """Its letter and colour, which it keeps when another row is removed."""
    to_simulate: Experiment | None
    known: Run | None = None
    """Figures that were saved, or that `tune` found. A simulation then adds only histograms."""

    @classmethod
    def showing(cls, slot: int, run: Run, source: Experiment | None) -> "Row":
        """A row for a finished run, of the one scheme of `source`."""
        if source is None or run.histograms:
            return cls(slot, None, run)
        first_seed = run.seed - source.schemes[0].seed_offset
        return cls(slot, replace(source, seed=first_seed, trials=1), run)


@dataclass(frozen=True)
class Comparison:
    editable: Experiment | None
    """None for a result that cannot be changed."""
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
    report: Report | None = None
    """The finished result that it shows, until the first change."""
    scaled: "CoordinateCheck | None" = None
    """A result of `scale`, which has no runs and so no rows."""

    @classmethod
    def of(cls, experiment: Experiment) -> "Comparison":
        rows = (Row(slot, alone(experiment, s)) for slot, s in enumerate(experiment.schemes))
        return cls._with(experiment, tuple(rows))

    @staticmethod
    def _with(experiment: Experiment, rows: tuple[Row, ...]) -> "Comparison":
        if len(rows) > MAX_COMPARED:
            raise InputError(f"the explorer compares up to {MAX_COMPARED} schemes; remove one")
        return Comparison(experiment, rows, experiment.notes)

    @property
    def experiment(self) -> Experiment:
        if self.editable is None:
            raise InputError("this result can be read, but not changed")
        return self.editable

    @property
    def command(self) -> str:
        """That of its report. A simulation need not import every kind of result to tell which."""
        return self.report.command if self.report else ""

    def changed(self, **options: Any) -> "Comparison":
        """On another network, on which every row is simulated anew."""
        experiment = self.experiment.changed(**options)
        pairs = zip(self.rows, experiment.schemes, strict=True)
        return self._with(experiment, tuple(Row(r.slot, alone(experiment, s)) for r, s in pairs))

    def adding(self, scheme: Scheme) -> "Comparison":
        slot = min(set(range(len(self.rows) + 1)) - {row.slot for row in self.rows})
        experiment = self.experiment.comparing([*self.experiment.schemes, scheme])
        return self._with(experiment, (*self.rows, Row(slot, alone(experiment, scheme))))

    def replacing(self, index: int, scheme: Scheme) -> "Comparison":
        last = index == len(self.rows) - 1
        if self.command == "tune" and last and (changes := cast("Tuning", self.report).changes):
            return self.changed(**changes).replacing(index, scheme)
        schemes, rows = list(self.experiment.schemes), list(self.rows)
        schemes[index], rows[index] = scheme, Row(rows[index].slot, alone(self.experiment, scheme))
        return self._with(self.experiment.comparing(schemes), tuple(rows))

    def without(self, index: int) -> "Comparison":
        schemes, rows = list(self.experiment.schemes), list(self.rows)
        if len(rows) == 1:
            raise InputError("the last scheme stays; add another first, or press e to edit it")
        del schemes[index], rows[index]
        return self._with(self.experiment.comparing(schemes), tuple(rows))

    def knowing(self, index: int, run: Run) -> "Comparison":
        """With a finished run in place of one row's simulation."""
        source, rows = alone(self.experiment, self.experiment.schemes[index]), list(self.rows)
        rows[index] = Row.showing(rows[index].slot, run, source)
        return replace(self, rows=tuple(rows))


def alone(experiment: Experiment, scheme: Scheme) -> Experiment:
    """The experiment with this one scheme."""
    return replace(experiment, schemes=(scheme,))


def blank_run(scheme: str, seed: int, dtype: str, depth: int) -> Run:
    """A place in the comparison for a scheme that has no figures."""
    figures = {"activation_std": np.full(depth + 1, math.nan)}
    return Run(scheme, None, seed, dtype, figures, trials=0)
