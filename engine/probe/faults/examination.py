"""From a trace to its findings, and to the Run that tables and charts show."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from ...checkpoints.tensors import some
from ...diagnosis.anatomy import Anatomy
from ...diagnosis.causes import unscaled_input
from ...diagnosis.drift import Drift, drifts
from ...diagnosis.judge import judge
from ...errors import printable
from ...results.findings import Finding, by_severity, no_error
from ...results.run import FIGURES, PREDICTED, Figures, Run
from ..anatomy import anatomy_of
from ..plan import Fault
from ..trace import Trace, role_of
from ..wiring import Wiring
from . import code, loss, memory, parameters
from .peers import Peers, loud_rows, peers_of, unlike_peers
from .trained import trained_parameters

_DRIFTS = {"drifting", "vanishing", "exploding", "gradient_vanishing", "gradient_exploding"}
_MOST = 3
"""Findings of one kind. Hundreds of tensors often share a fault."""


@dataclass(frozen=True, eq=False)
class Examination:
    wiring: Wiring
    anatomy: Anatomy
    figures: Figures
    trained: frozenset[str]
    peers: dict[str, Peers]
    stored: Sequence[Fault] = ()
    """The faults of the stored values."""
    carried: Sequence[Fault] = ()
    """Those of the two passes, which may be no more than effects of the first kind."""
    blemishes: Sequence[Fault] = ()

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        faults = (*self.stored, *self.carried, *self.blemishes)
        return by_severity(_folded(_placed(self.wiring, fault.finding) for fault in faults))

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "note"]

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


@contextmanager
def without_collection() -> Iterator[None]:
    """A pass makes enough objects to set off a full garbage collection, which can outlast it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def examine(trace: Trace) -> Examination:
    wiring, trained = Wiring(trace), trained_parameters(trace)
    keys = (*FIGURES, *["attention_entropy"] * any(x.softmax for x in trace.layers), *PREDICTED)
    figures = {key: np.array([layer.figures[key] for layer in trace.layers]) for key in keys}
    peers, anatomy = peers_of(wiring, trained), anatomy_of(wiring, trained)
    examination = Examination(wiring, anatomy, figures, trained, peers)
    raw = list(parameters.raw_memory(trace))
    if raw and not parameters.blank(trace):  # what raw memory does to a signal says nothing
        return replace(examination, stored=raw)
    stored = _once_each(
        *raw,
        *parameters.zeros(wiring),
        *parameters.symmetric(wiring),
        *loud_rows(wiring),
        *unlike_peers(wiring, peers, trained),
        *parameters.odd_scales(anatomy),
        *parameters.loud_additions(wiring, trained),
    )
    named = {name for fault in stored for name in fault.changes}
    blemishes = list(parameters.blemishes(trace, trained | named))
    return replace(
        examination, stored=stored, carried=_carried(examination, stored), blemishes=blemishes
    )


def _once_each(*faults: Fault) -> list[Fault]:
    """Without those that name a parameter which an earlier one would change."""
    kept: list[Fault] = []
    named: set[str] = set()
    for fault in faults:
        if fault.finding.name not in named:
            kept.append(fault)
            named |= fault.changes.keys()
    return kept


def _carried(examination: Examination, stored: Sequence[Fault]) -> list[Fault]:
    wiring, anatomy, trained = examination.wiring, examination.anatomy, examination.trained
    trace, figures = wiring.trace, examination.figures
    found = list(memory.faults(trace, trained))
    # What is told by name already need not be told by its effects.
    told = {f.finding.code.removeprefix(prefix) for f in found for prefix in ("", "gradient_")}
    told |= {"drifting"} if stored else set()
    if any(fault.finding.code == "dead" for fault in stored):
        told |= {"dead", "input_collapse", "dead_units"}
    found += (Fault(finding) for finding in judge(anatomy, figures) if finding.code not in told)
    if no_error(fault.finding for fault in found):
        found += [*loss.not_finite(wiring), *parameters.faint(anatomy)]
    broken = not no_error(fault.finding for fault in (*stored, *found))
    found += loss.initial_loss(wiring, trained, "" if anatomy.ids else unscaled_input(figures))
    found += loss.missing_prior(wiring, trained)
    in_code = code.no_gradient(trace, broken), code.overwritten(trace), code.zero_buffers(trace)
    return found + [Fault(finding) for findings in in_code for finding in findings]


def _placed(wiring: Wiring, finding: Finding) -> Finding:
    """At the layer that first uses its parameter, and with the line that wrote that."""
    trace, finding = wiring.trace, code.with_spoiler(wiring.trace, finding)
    parameter = trace.parameters.get(finding.name or "")
    if finding.name in trace.first_uses:
        finding = replace(finding, layer=trace.first_uses[finding.name][0].index)
    elif finding.layer is not None and not parameter:
        layer = trace.layers[finding.layer]
        # A drift shows at an activation, but what to go and look at is the weights before it.
        if (
            finding.code in _DRIFTS
            and layer.activation
            and (source := wiring.nearest_weights(layer))
        ):
            finding = replace(finding, layer=source.index, name=source.name)
        parameter = trace.weight(layer) or trace.weight(wiring.nearest_weights(layer) or layer)
    if parameter and parameter.written and not finding.in_code:
        site = f"Initialized at {printable(parameter.written.site)}."
        return replace(finding, message=f"{finding.message} {site}")
    return finding


def _folded(findings: Iterable[Finding]) -> Iterator[Finding]:
    """The first few of each kind in the order of the pass. The last of those names the rest."""
    for _, kind in groupby(findings, key=lambda finding: finding.code):
        alike = sorted(
            kind, key=lambda finding: (finding.severity, finding.layer is None, finding.layer)
        )
        if rest := [finding.name or "" for finding in alike[_MOST:]]:
            last = alike[_MOST - 1]
            alike[_MOST - 1 :] = [
                replace(last, message=f"{last.message} The same goes for {some(rest)}.")
            ]
        yield from alike
