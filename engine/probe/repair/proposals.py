"""Plans that might mend a model, from the one that changes the fewest values on."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from ...checkpoints.tensors import some
from ...diagnosis.anatomy import Matrix
from ...diagnosis.causes import FAR_DECADES
from ..anatomy import matrices
from ..examination import Examination
from ..faults.loss import confident_head
from ..faults.parameters import module_of
from ..plan import Change, Draw, Fill, Patch, Plan, Rows

_LARGE = 5.0
"""For a bias, a scale or a table."""
_FAINT = 1e-3
"""For a table."""
_SMALL_STD = 0.02
_LOUD_BIAS = 0.3
_HEAD_GAIN = 0.5
"""About that of PyTorch's default, which keeps the first loss near that of a uniform guess."""


@dataclass(frozen=True, eq=False)
class Proposer:
    examination: Examination
    kept: Collection[str]
    """The parameters that are frozen, or that the user wants kept."""
    trained: Collection[str]

    def local(self) -> dict[str, Change]:
        """What the faults of the earliest stage ask for, or else what is far off by itself."""
        stored, passes, blemishes = (*self.examination.stages, (), ())[:3]
        for stage in (stored, passes, None, blemishes):
            alarms = [
                f for f in (passes if stage is None else stage) if f.finding.severity != "note"
            ]
            asked = {name: change for fault in alarms for name, change in fault.changes.items()}
            if stage is None and any(not fault.finding.in_code for fault in alarms):
                asked = dict.fromkeys(self._far_off())
            if changes := self._allowed(
                {n: change or self._afresh(n) for n, change in asked.items()}
            ):
                return changes
        return {}

    def damped(self) -> Plan:
        ends = {name: change for name, change in self._drawn().items() if name in self._ends}
        return Plan("Scale down the last layer of each residual branch", self._allowed(ends))

    def redraw(self, times: float = 1.0, bias_std: float = 0.0) -> Plan:
        """Every matrix at `times` the gain that it needs."""
        changes = {name: self._afresh(name) for name in self._lost} | self._drawn(times, bias_std)
        what = "Draw each weight at the scale that its activation needs"
        what += f", times {times:.3g}" if times != 1 else ""
        what += f", with biases of std {bias_std:g}" if bias_std else ""
        what += ", with damped residual branches" if self._ends else ""
        return Plan(what, self._allowed(changes))

    @property
    def wants_biases(self) -> bool:
        """No gain alone holds a deep GELU or SiLU net, whose unit scale repels; biases do."""
        activations = filter(None, (layer.activation for layer in self.examination.wiring.trunk))
        return any(not (activation.holds or activation.offset) for activation in activations)

    def _allowed(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """Of trained weights, only the values that training did not make may change."""
        parameters = self.examination.trace.parameters
        return {
            name: change
            for name, change in changes.items()
            if name not in self.kept
            and (name not in self.trained or isinstance(change, Rows | Patch))
            and not (
                change == Fill(parameters[name].tensor.values.low)
                and parameters[name].tensor.values.constant
            )
        }

    def _afresh(self, name: str) -> Change:
        """As its peers are, or else at the scale that its place calls for."""
        trace, peers = self.examination.trace, self.examination.peers.get(name)
        head = confident_head(self.examination.wiring)
        if peers and not self._raw and not (head and trace.parameters[name] is trace.weight(head)):
            return Fill(peers.others[0].values.mean) if peers.constant else Draw(peers.size)
        usual = Draw(_SMALL_STD) if trace.parameters[name].tensor.matrix else Fill(0)
        return self._usual.get(name, usual)

    @cached_property
    def _usual(self) -> dict[str, Change]:
        return self._drawn()

    def _drawn(self, times: float = 1.0, bias_std: float = 0.0) -> dict[str, Change]:
        """For each parameter whose place says how it should start. Sound zeros stay."""
        wiring, trace = self.examination.wiring, self.examination.trace
        damped, head = 1 / math.sqrt(max(1, len(wiring.branch_ends))), confident_head(wiring)
        changes: dict[str, Change] = {}
        for name, (layer, use) in trace.first_uses.items():
            values, lost = trace.parameters[name].tensor.values, name in self._lost
            if use.role == "shift" and bias_std and layer.weights and layer not in wiring.heads:
                changes[name] = Draw(bias_std)
            elif use.role == "shift" and (
                lost or values.std > max(_LOUD_BIAS, 2 * abs(values.mean))
            ):
                changes[name] = Fill(0)
            elif (
                use.role == "scale" and use.direct and (lost or (layer.normalizes and not use.zero))
            ):
                changes[name] = Fill(damped if name in self._ends else 1)
        tables = {use.name for layer in trace.layers for use in layer.using("table")}
        for layer in reversed(trace.layers):  # so that a shared matrix is drawn for its first use
            for use, matrix in matrices(wiring, layer).items():
                if layer is head:
                    changes[use.name] = Draw(min(_SMALL_STD, 1 / math.sqrt(use.fan_in)))
                elif use.name in tables or (use.zero and use.name not in self._lost):
                    continue  # a tied head keeps its embedding's scale
                elif layer not in wiring.heads or layer in wiring.body:
                    changes[use.name] = _at_gain(
                        matrix, damped if use.name in self._ends else times
                    )
                elif use.name in self._lost or abs(matrix.mismatch) > FAR_DECADES:
                    changes[use.name] = Draw(_HEAD_GAIN / math.sqrt(use.fan_in), _HEAD_GAIN)
        return changes

    def _far_off(self) -> set[str]:
        """Vectors, tables and matrices that no common scheme gives, unless most matrices are so."""
        wiring, found = self.examination.wiring, set()
        for name, (_, use) in wiring.trace.first_uses.items():
            size = wiring.trace.parameters[name].tensor.values.rms
            if (use.role != "matrix" and size > _LARGE) or (
                use.role == "table" and 0 < size < _FAINT
            ):
                found.add(name)
        off = {
            use.name: (abs(matrix.mismatch) if layer in wiring.body else matrix.mismatch)
            > FAR_DECADES
            for layer in wiring.trace.layers
            for use, matrix in matrices(wiring, layer).items()
        }
        few = sum(off.values()) <= max(1, len(off) / 2)
        return found | {name for name, far in off.items() if far and few}

    @cached_property
    def _lost(self) -> set[str]:
        """The parameters whose values are of no use, whatever the others are."""
        parameters = self.examination.trace.parameters
        if self._raw:
            return {name for name, parameter in parameters.items() if parameter.tensor.real}
        faults, uses = self.examination.stages[0], self.examination.trace.first_uses
        asked = {name for fault in faults for name, change in fault.changes.items() if not change}
        zeros = {name for f in faults if f.finding.code == "dead" for name in f.changes}
        return asked | zeros | {n for n in self._far_off() if uses[n][1].role != "matrix"}

    @cached_property
    def _raw(self) -> bool:
        """Whether the whole model is raw memory, rather than a new layer on pretrained ones."""
        trace, faults = self.examination.trace, self.examination.stages[0]
        raw = {module_of(n) for f in faults if f.finding.code == "uninitialized" for n in f.changes}
        zeros = {module_of(layer.uses[0].name) for layer in trace.layers if layer.zero}
        modules = set(map(module_of, trace.parameters))
        return len(raw) > 1 and len(raw | zeros) > len(modules) / 5

    @cached_property
    def _ends(self) -> set[str]:
        return {x.using("matrix", "scale")[-1].name for x in self.examination.wiring.branch_ends}


def mending(changes: Mapping[str, Change]) -> Plan:
    return Plan(f"Change only {some(changes)}", changes)


def _at_gain(matrix: Matrix, times: float) -> Draw:
    gain, activation = matrix.needed_gain * times, matrix.activation
    centred = bool(activation.limits and activation.offset) and matrix.fan_in > 1
    return Draw(gain / math.sqrt(matrix.fan_in), gain, centred)
