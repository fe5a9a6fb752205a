"""Plans that might mend a model, from the one that changes the fewest values on."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ..faults.examination import Examination
from ..plan import Change, Fault, Fill, Patch, Plan, Rows
from .starts import Starts


class Proposer:
    def __init__(
        self, examination: Examination, kept: Collection[str], trained: Collection[str]
    ) -> None:
        """`kept` are the parameters that are frozen, or that the user wants kept."""
        self._examination, self._kept, self._trained = examination, kept, trained
        self._starts = Starts(examination)

    def local(self) -> dict[str, Change]:
        """The changes to a few parameters that come first."""
        for asked in self._requests():
            changes = {name: change or self._starts.afresh(name) for name, change in asked.items()}
            if allowed := self._allowed(changes):
                return allowed
        return {}

    def _requests(self) -> Iterator[Mapping[str, Change | None]]:
        """A later fault may be only the effect of an earlier one, so each kind waits its turn."""
        examination, starts = self._examination, self._starts
        yield _asked(examination.stored)
        yield _asked(examination.carried)
        findings = (fault.finding for fault in examination.carried)
        if any(finding.severity != "note" and not finding.in_code for finding in findings):
            yield dict.fromkeys(sorted(starts.far_matrices | starts.far_others))
        yield _asked(examination.blemishes)

    def damped(self) -> Plan:
        starts = self._starts
        ends = {name: change for name, change in starts.usual.items() if name in starts.branch_ends}
        return Plan("Scale down the last layer of each residual branch", self._allowed(ends))

    def redraw(self, times: float = 1.0, bias_std: float = 0.0) -> Plan:
        """Every matrix at `times` the gain that it needs."""
        starts = self._starts
        changes = {name: starts.afresh(name) for name in starts.lost}
        changes |= starts.by_place(times, bias_std)
        what = "Draw each weight at the scale that its activation needs"
        what += f", times {times:.3g}" if times != 1 else ""
        what += f", with biases of std {bias_std:g}" if bias_std else ""
        what += ", with damped residual branches" if starts.branch_ends else ""
        return Plan(what, self._allowed(changes))

    @property
    def wants_biases(self) -> bool:
        """No gain alone holds a deep GELU or SiLU net, whose unit scale repels; biases do."""
        activations = filter(None, (layer.activation for layer in self._examination.wiring.trunk))
        return any(not (activation.holds or activation.offset) for activation in activations)

    def _allowed(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        return {name: change for name, change in changes.items() if self._allows(name, change)}

    def _allows(self, name: str, change: Change) -> bool:
        """Of trained weights, only the values that training did not make may change."""
        values = self._examination.trace.values(name)
        if name in self._kept or (values.constant and change == Fill(values.low)):
            return False
        return name not in self._trained or isinstance(change, Rows | Patch)


def _asked(faults: Sequence[Fault]) -> dict[str, Change | None]:
    return {name: change for fault in faults for name, change in fault.changes.items()}
