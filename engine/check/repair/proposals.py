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
        self.starts = Starts(examination)

    def local(self) -> dict[str, Change]:
        """The changes to a few parameters that come first."""
        for asked in self._requests():
            changes = {name: change or self.starts.afresh(name) for name, change in asked.items()}
            whole = self._drawn_with(changes) | changes | self.starts.statistics
            if allowed := self._allowed(whole):
                return allowed
        return {}

    def _drawn_with(self, faulty: Mapping[str, Change]) -> dict[str, Change]:
        """New starts for all else that the lines at fault have drawn as badly."""
        trace, starts = self._examination.trace, self.starts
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
        examination, starts = self._examination, self.starts
        yield _asked(examination.stored)
        yield _asked(examination.in_passes)
        findings = (fault.finding for fault in examination.in_passes)
        if any(finding.severity != "note" and not finding.cause.in_code for finding in findings):
            yield dict.fromkeys(sorted(starts.far_matrices | starts.far_others))
        yield _asked(examination.minor)

    def damped(self) -> Plan:
        starts = self.starts
        ends = {name: change for name, change in starts.usual.items() if name in starts.branch_ends}
        return Plan("Scale down the last layer of each residual branch", self._allowed(ends))

    def completed(self, plan: Plan) -> Plan:
        """A start for the whole model, with all else that is lost, and as far as it is allowed."""
        starts, what = self.starts, plan.what
        changes = {name: starts.afresh(name) for name in sorted(starts.lost)} | dict(plan.changes)
        changes = self._allowed(self._drawn_with(changes) | changes | starts.statistics)
        if any(isinstance(change, Draw) and change.rescaled for change in changes.values()):
            what += ", by scaling the values that it has"
        if changes.keys() & starts.statistics:
            what += ", and reset the running statistics"
        return Plan(what, changes)


def _asked(faults: Sequence[Fault]) -> dict[str, Change | None]:
    return {name: change for fault in faults for name, change in fault.changes.items()}
