"""From a trace to its findings, and to the Run that tables and charts show."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..diagnosis.anatomy import Anatomy
from ..diagnosis.drift import Drift, drifts
from ..diagnosis.judge import judge
from ..results.findings import Finding, by_severity, no_error
from ..results.run import FIGURES, PREDICTED, Figures, Run
from . import loss, parameters
from .anatomy import anatomy_of
from .trace import Trace, role_of
from .wiring import Wiring


@dataclass(frozen=True, eq=False)
class Examination:
    wiring: Wiring
    anatomy: Anatomy
    figures: Figures
    findings: tuple[Finding, ...] = ()

    @property
    def trace(self) -> Trace:
        return self.wiring.trace

    @property
    def ok(self) -> bool:
        return no_error(self.findings)

    @cached_property
    def drifts(self) -> list[Drift]:
        return drifts(self.anatomy, self.figures)

    @property
    def worst(self) -> Drift | None:
        return max(self.drifts, key=lambda drift: drift.excess.max(), default=None)

    @property
    def drift(self) -> float:
        """The most decades that no allowance explains, in either pass."""
        return float(self.worst.excess.max()) if self.worst else 0.0

    @property
    def _trunk(self) -> tuple[int, ...]:
        """The longest series of the trunk, or all of it where no series spans much of it."""
        series = (s.layers.tolist() for s in self.anatomy.series if s.trunk and not s.mixed)
        longest: list[int] = max(series, key=len, default=[])
        return tuple(longest if len(longest) > 3 else sorted(x.index for x in self.wiring.trunk))

    def run(self, label: str, seed: int) -> Run:
        layers = self.trace.layers
        return Run(
            label,
            None,
            seed,
            self.trace.dtype,
            self.figures,
            self.findings,
            {(of, x.index): counts for x in layers for of, counts in x.histograms.items()},
            "a real model is measured, not predicted",
            names=tuple(layer.name for layer in layers),
            roles=tuple(role_of(layer.name) for layer in layers),
            trunk=self._trunk,
        )


def examine(trace: Trace) -> Examination:
    wiring, keys = Wiring(trace), FIGURES + PREDICTED
    figures = {key: np.array([layer.figures[key] for layer in trace.layers]) for key in keys}
    examination = Examination(wiring, anatomy_of(wiring), figures)
    found = parameters.raw_memory(trace)
    if not found or parameters.blank(trace):  # what raw memory does to a signal says nothing
        carried = list(parameters.dead(wiring))[:1]
        told = ("dead", "input_collapse", "dead_units") if carried else ()
        carried += (f for f in judge(examination.anatomy, figures) if f.code not in told)
        carried += loss.findings(wiring, broken=not no_error(carried))
        found += [*parameters.findings(wiring, broken=not no_error(carried)), *carried]
    return replace(examination, findings=by_severity(found))
