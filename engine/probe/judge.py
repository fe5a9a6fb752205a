"""From a trace to its findings, and to the Run that tables and charts show."""

from dataclasses import dataclass

import numpy as np

from ..results.findings import Finding, by_severity, no_error
from ..results.run import BANDED, FIGURES, Run
from . import parameters, signals
from .drifts import Drift, drifts
from .trace import Trace
from .wiring import Wiring

_KEYS = (*FIGURES, *(f"predicted_{key}" for key in BANDED))


@dataclass(frozen=True, eq=False)
class Judgement:
    wiring: Wiring
    drifts: tuple[Drift, ...]
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return no_error(self.findings)

    @property
    def worst(self) -> Drift | None:
        return max(self.drifts, key=lambda drift: drift.furthest.excess, default=None)

    @property
    def drift(self) -> float:
        """The most decades that nothing excuses, in either pass."""
        return max(0.0, self.worst.furthest.excess) if self.worst else 0.0

    def run(self, label: str, seed: int) -> Run:
        trace = self.wiring.trace
        return Run(
            label,
            None,
            seed,
            trace.dtype,
            {key: np.array([layer.figures[key] for layer in trace.layers]) for key in _KEYS},
            self.findings,
            {(of, x.index): counts for x in trace.layers for of, counts in x.histograms.items()},
            "a real model is measured, not predicted",
            names=tuple(layer.name for layer in trace.layers),
        )


def judge(trace: Trace) -> Judgement:
    wiring, found = Wiring(trace), parameters.raw_memory(trace)
    if found and not parameters.blank(trace):  # what raw memory does to a signal says nothing
        return Judgement(wiring, (), tuple(found))
    drifting = drifts(wiring)
    carried = list(signals.findings(wiring, drifting))
    found += parameters.findings(wiring, broken=not no_error(carried))
    return Judgement(wiring, tuple(drifting), by_severity(found + carried))
