"""From a trace to its findings, and to the Run that tables and charts show."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..diagnosis.drift import Drift, drifts
from ..diagnosis.judge import judge
from ..diagnosis.suspects import unscaled_input
from ..models.provenance import Provenance
from ..models.trace import Trace
from ..models.wiring import Wiring
from ..names import role_of
from ..results.findings import Finding, by_severity, no_error
from ..results.run import FIGURES, PREDICTED, Figures, Run
from .anatomy import anatomy_of
from .faults import code, flow, gradients, loss, parameters, starts, updates, zeros
from .faults.comparisons import mismatches
from .faults.fault import Fault
from .faults.memory import Memory
from .faults.peers import peers_of, unlike_peers
from .faults.tables import drowned, loud_rows
from .ignoring import Ignored
from .likeness import likeness_of
from .placing import folded, placed


class Examination:
    def __init__(
        self,
        trace: Trace,
        provenance: Provenance | None = None,
        known: Iterable[Fault] = (),
        ignored: Ignored | None = None,
    ) -> None:
        """`known` are the faults that it took more than this trace to find."""
        self.trace, self.wiring = trace, Wiring(trace)
        self.provenance = provenance or Provenance(trace)
        self.trained, self.ignored = self.provenance.trained, ignored or Ignored()
        entropy = ["attention_entropy"] if any(layer.softmax for layer in trace.layers) else []
        keys = (*FIGURES, *entropy, *PREDICTED)
        self.figures = {key: np.array([x.figures[key] for x in trace.layers]) for key in keys}
        self.anatomy = anatomy_of(self.wiring, self.trained)
        self.unscaled_input = unscaled_input(self.figures, self.anatomy.ids)
        self.drifts = drifts(self.anatomy, self.figures)
        self.likeness = likeness_of(self.wiring)
        self.peers = peers_of(self.wiring, self.likeness, self.trained)
        self.memories = [Memory.of(trace, recurrence) for recurrence in trace.recurrences]

        self._deliberate: list[Finding] = []
        self.stored = self._heeded(parameters.raw_memory(trace))
        """The faults of the stored values."""
        self.in_passes: list[Fault] = []
        """The faults of the two passes, which may be no more than effects of the stored ones."""
        self.minor: list[Fault] = []
        self.mistakes: list[Fault] = []
        """Those in how the model, its loss and its updates are put together."""
        # What raw memory does to a signal says nothing.
        if not self.stored or parameters.blank(trace):
            stored = _once_each([*self.stored, *self._stored()])
            self.stored = self._heeded(stored)
            self.in_passes = self._in_passes(stored)
            self.mistakes = self._heeded([*self._mistakes(), *known])
            named = {name for fault in stored for name in fault.changes}
            self.minor = self._heeded(parameters.minor_faults(trace, self.trained | named))
        faults = (*self.mistakes, *self.stored, *self.in_passes, *self.minor)
        moved = (placed(self.wiring, fault.finding) for fault in faults)
        self.findings = by_severity([*folded(moved), *folded(self._deliberate)])

    def after(self, trace: Trace) -> "Examination":
        """Of the same model, with other weights."""
        return Examination(trace, self.provenance, ignored=self.ignored)

    def _heeded(self, faults: Iterable[Fault]) -> list[Fault]:
        """Those that the user has not ignored. The others become notes, and get no fix."""
        heeded = []
        for fault in faults:
            moved = placed(self.wiring, fault.finding) if self.ignored.rules else fault.finding
            if (noted := self.ignored.noted(moved)) is moved:
                heeded.append(fault)
            else:
                self._deliberate.append(noted)
        return heeded

    def _mistakes(self) -> Iterator[Fault]:
        trace = self.trace
        broken = not no_error(fault.finding for fault in (*self.stored, *self.in_passes))
        yield from updates.unmoved(trace, self.trained, broken)
        yield from mismatches(self.wiring)
        yield from loss.known_answers(self.wiring, self.provenance)
        yield from flow.ignored_input(self.wiring)
        yield from flow.wrong_modes(trace) if trace.training else ()
        yield from code.mishaps(trace, broken)
        yield from code.frozen_at_random(trace, self.provenance)
        yield from (fault for faults in code.IN_BUILD for fault in faults(trace))

    def _stored(self) -> Iterator[Fault]:
        yield from loss.loud_exponents(self.wiring, self.trained)
        yield from zeros.zeros(self.wiring, self.provenance)
        yield from parameters.symmetric(self.wiring)
        yield from loud_rows(self.wiring, self.provenance)
        grows = any(drift.forward and drift.grows and drift.severity for drift in self.drifts)
        yield from unlike_peers(self.wiring, self.peers, self.trained, grows)
        yield from drowned(self.wiring, self.trained)
        yield from parameters.odd_scales(self.anatomy)
        yield from parameters.loud_additions(self.wiring, self.trained)

    def _in_passes(self, stored: list[Fault]) -> list[Fault]:
        """`stored` includes the ignored faults, whose effects are as deliberate as they are."""
        trace, wiring, trained = self.trace, self.wiring, self.trained
        found = [fault for memory in self.memories for fault in memory.faults(trace, trained)]
        # What has been traced to a parameter need not be reported again by its effects.
        known = {f.finding.code.removeprefix(prefix) for f in found for prefix in ("", "gradient_")}
        known |= {"drifting"} if stored else set()
        dead = (fault.finding for fault in stored if fault.finding.code == "dead")
        if any(x.severity == "error" or trace.layers[x.layer or 0] in wiring.body for x in dead):
            known |= {"dead", "input_collapse", "dead_units", "vanishing", "gradient_vanishing"}
        judged = judge(self.anatomy, self.figures, self.drifts)
        found += (Fault(finding) for finding in judged if finding.code not in known)
        found = self._heeded(found)
        if no_error(fault.finding for fault in found):
            found += self._heeded(loss.not_finite(trace))
            causes = [x.cause for x in (*(fault.finding for fault in found), *self._deliberate)]
            hidden = starts.hidden_faults(trace, self.anatomy, self.provenance, self.unscaled_input)
            found += self._heeded(fault for fault in hidden if fault.finding.cause not in causes)
        broken = not no_error(fault.finding for fault in (*self.stored, *found))
        found += self._heeded(loss.initial_loss(wiring, self.provenance, self.unscaled_input))
        found += self._heeded(loss.missing_prior(wiring, trained))
        return found + self._heeded(gradients.no_gradient(trace, self.likeness, broken))

    def regrade(self, codes: Collection[str], severity: str, evidence: str) -> None:
        """Gives the alarms with these codes the severity that training has shown them to have."""
        self.findings = by_severity(
            replace(finding, severity=severity).remarking(evidence)
            if finding.code in codes and finding.severity not in ("note", severity)
            else finding
            for finding in self.findings
        )

    def add(self, finding: Finding) -> None:
        self.findings = by_severity([*self.findings, self.ignored.noted(finding)])

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "note"]

    @property
    def suspects(self) -> list[str]:
        """The parameters that an alarm blames, or that a fault would change."""
        blamed = (x.cause.blamed for x in self.alarms if x.cause.blamed and not x.cause.in_code)
        faults = (*self.stored, *self.in_passes, *self.minor)
        return [*blamed, *(name for fault in faults for name in fault.changes)]

    def alongside(self, other: "Examination", keys: Iterable[str]) -> Figures:
        """Some of another's figures, if its layers are these."""
        same = len(other.trace.layers) == len(self.trace.layers)
        return {key: other.figures[key] for key in keys if same and key in other.figures}

    @property
    def ok(self) -> bool:
        return no_error(self.findings)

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
            operations=tuple(map(self.trace.operation, layers)),
            shapes=tuple(layer.shape for layer in layers),
            trunk=self._trunk,
        )


def _once_each(faults: Iterable[Fault]) -> list[Fault]:
    """The faults, without those that name a parameter which an earlier one would change."""
    kept: list[Fault] = []
    named: set[str] = set()
    for fault in faults:
        if fault.finding.name not in named:
            kept.append(fault)
            named |= fault.changes.keys()
    return kept
