"""Plans that might mend a model, from the one that changes the fewest values on."""

from collections.abc import Iterator, Mapping, Sequence

from ...diagnosis.decades import NOTABLE_DECADES
from ...models.plan import Change, Draw, Plan
from ...numbers import decades
from ..examination import Examination
from ..faults.fault import Fault
from .permits import Permits
from .starts import Starts


class Proposer:
    def __init__(self, examination: Examination, permits: Permits) -> None:
        self._examination, self._allowed = examination, permits.allowed
        self._starts = Starts(examination)

    def local(self) -> dict[str, Change]:
        """The changes to a few parameters that come first."""
        for asked in self._requests():
            changes = {name: change or self._starts.afresh(name) for name, change in asked.items()}
            whole = self._drawn_with(changes) | changes | self._starts.statistics
            if allowed := self._allowed(whole):
                return allowed
        return {}

    def _drawn_with(self, faulty: Mapping[str, Change]) -> dict[str, Change]:
        """New starts for all else that the lines at fault have drawn as badly."""
        trace, starts = self._examination.trace, self._starts
        sites = {
            name: parameter.written.site
            for name, parameter in trace.parameters.items()
            if parameter.written and parameter.written.origin == "drawn"
        }
        wrong = {
            (sites[n], trace.values(n).rms)
            for n, change in faulty.items()
            if n in sites and starts.resizes(n, change)
        }
        return {
            name: change
            for name, site in sites.items()
            if any(
                site == line and abs(decades(trace.values(name).rms, size)) < NOTABLE_DECADES
                for line, size in wrong
            )
            for change in [starts.alone(name)]
            if starts.resizes(name, change)
        }

    def _requests(self) -> Iterator[Mapping[str, Change | None]]:
        """A later fault may be only the effect of an earlier one, so each kind waits its turn."""
        examination, starts = self._examination, self._starts
        yield _asked(examination.stored)
        yield _asked(examination.in_passes)
        findings = (fault.finding for fault in examination.in_passes)
        if any(finding.severity != "note" and not finding.cause.in_code for finding in findings):
            yield dict.fromkeys(sorted(starts.far_matrices | starts.far_others))
        yield _asked(examination.minor)

    def damped(self) -> Plan:
        starts = self._starts
        ends = {name: change for name, change in starts.usual.items() if name in starts.branch_ends}
        return Plan("Scale down the last layer of each residual branch", self._allowed(ends))

    def redraw(self, times: float = 1.0, bias_std: float = 0.0) -> Plan:
        """Every matrix at `times` the gain that it needs."""
        starts = self._starts
        changes = {name: starts.afresh(name) for name in starts.lost}
        changes |= starts.by_place(times, bias_std)
        changes = self._drawn_with(changes) | changes | starts.statistics
        what = "Draw each weight at the scale that its activation needs"
        what += f", times {times:.3g}" if times != 1 else ""
        what += f", with biases of std {bias_std:g}" if bias_std else ""
        what += ", with damped residual branches" if starts.branch_ends else ""
        changes = self._allowed(changes)
        if any(isinstance(change, Draw) and change.rescaled for change in changes.values()):
            what = what.replace("Draw each weight at", "Bring each weight to")
        if changes.keys() & starts.statistics:
            what += ", and reset the running statistics"
        return Plan(what, changes)

    @property
    def wants_biases(self) -> bool:
        """No gain alone holds a deep GELU or SiLU net, whose unit scale repels; biases do."""
        activations = filter(None, (layer.activation for layer in self._examination.wiring.trunk))
        return any(not (activation.holds or activation.offset) for activation in activations)


def _asked(faults: Sequence[Fault]) -> dict[str, Change | None]:
    return {name: change for fault in faults for name, change in fault.changes.items()}
