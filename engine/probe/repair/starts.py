"""How each parameter should start, going by its peers and by its place in the model."""

import math
from dataclasses import dataclass
from functools import cached_property

from ...diagnosis.anatomy import Matrix
from ...diagnosis.causes import FAR_DECADES
from ..anatomy import matrices
from ..faults.examination import Examination
from ..faults.loss import confident_head
from ..faults.parameters import module_of
from ..plan import Change, Draw, Fill
from ..trace import Layer, Use

_USUAL_SIZES = {"table": (1e-3, 5.0), "scale": (0.0, 5.0), "shift": (0.0, 5.0)}
"""Between which a parameter of each role lies, under any common scheme."""
_SMALL_STD = 0.02
"""For a table, a transformer's branches, and a head that was too sure of itself."""
_LOUD_BIAS = 0.3
_HEAD_GAIN = 0.5
"""About that of PyTorch's default, which keeps the first loss near that of a uniform guess."""


@dataclass(frozen=True, eq=False)
class Starts:
    examination: Examination

    def afresh(self, name: str) -> Change:
        """As its peers are, or else as its place calls for."""
        trace, peers = self.examination.trace, self.examination.peers.get(name)
        is_head = self._head and trace.parameters[name] is trace.weight(self._head)
        if peers and not (self._all_raw or is_head):
            return Fill(peers.others[0].values.mean) if peers.constant else Draw(peers.size)
        otherwise = Draw(_SMALL_STD) if trace.parameters[name].tensor.matrix else Fill(0)
        return self.usual.get(name, otherwise)

    @cached_property
    def usual(self) -> dict[str, Change]:
        return self.by_place(1.0, 0.0)

    def by_place(self, times: float, bias_std: float) -> dict[str, Change]:
        """Each matrix at `times` the gain that it needs, and the vectors that must change too."""
        wiring, trace = self.examination.wiring, self.examination.trace
        changes = {
            name: self._vector(layer, use, bias_std)
            for name, (layer, use) in trace.first_uses.items()
        }
        for layer in reversed(trace.layers):  # so that a shared matrix is drawn for its first use
            for use, matrix in matrices(wiring, layer).items():
                changes[use.name] = self._matrix(layer, use, matrix, times) or changes[use.name]
        return {name: change for name, change in changes.items() if change}

    def _vector(self, layer: Layer, use: Use, bias_std: float) -> Change | None:
        values, lost = (
            self.examination.trace.parameters[use.name].tensor.values,
            use.name in self.lost,
        )
        if use.role == "scale" and use.direct and (lost or (layer.normalizes and not use.zero)):
            return Fill(self._damping if use.name in self.branch_ends else 1)
        if use.role != "shift":
            return None
        if bias_std and layer.weights and layer not in self.examination.wiring.heads:
            return Draw(bias_std)
        # A bias with a mean, such as a forget gate's or a prior, is there on purpose.
        return Fill(0) if lost or values.std > max(_LOUD_BIAS, 2 * abs(values.mean)) else None

    def _matrix(self, layer: Layer, use: Use, matrix: Matrix, times: float) -> Change | None:
        """Sound zeros and a sound head stay, and a tied head keeps its embedding's scale."""
        wiring, root, lost = self.examination.wiring, math.sqrt(use.fan_in), use.name in self.lost
        if layer is self._head:
            return Draw(min(_SMALL_STD, 1 / root))
        if wiring.trace.first_uses[use.name][1].role == "table" or (use.zero and not lost):
            return None
        if layer in wiring.heads and layer not in wiring.body:
            far = abs(matrix.mismatch) > FAR_DECADES
            return Draw(_HEAD_GAIN / root, _HEAD_GAIN) if lost or far else None
        gain = matrix.needed_gain * (self._damping if use.name in self.branch_ends else times)
        if self._transformer and layer not in wiring.trunk and gain > _SMALL_STD * root * times:
            return Draw(_SMALL_STD * times)
        uncentred = bool(matrix.activation.limits and matrix.activation.offset)
        return Draw(gain / root, gain, centred=uncentred and use.fan_in > 1)

    @cached_property
    def far_matrices(self) -> set[str]:
        """Those that no common scheme gives. If most are so, none stands out."""
        wiring = self.examination.wiring
        mismatches = {
            use.name: abs(matrix.mismatch) if layer in wiring.body else matrix.mismatch
            for layer in wiring.trace.layers
            for use, matrix in matrices(wiring, layer).items()
        }
        far = {name for name, mismatch in mismatches.items() if mismatch > FAR_DECADES}
        return far if len(far) <= max(1, len(mismatches) / 2) else set()

    @cached_property
    def far_others(self) -> set[str]:
        """The tables and vectors that no common scheme gives."""
        trace, found = self.examination.trace, set()
        for name, (_, use) in trace.first_uses.items():
            low, high = _USUAL_SIZES.get(use.role, (0, math.inf))
            if (size := trace.parameters[name].tensor.values.rms) > high or 0 < size < low:
                found.add(name)
        return found

    @cached_property
    def lost(self) -> set[str]:
        """The parameters whose values are of no use, whatever the others are."""
        if self._all_raw:
            return {name for name, p in self.examination.trace.parameters.items() if p.tensor.real}
        return self.far_others | {
            name
            for fault in self.examination.stored
            for name, change in fault.changes.items()
            if change is None or fault.finding.code == "dead"
        }

    @cached_property
    def branch_ends(self) -> set[str]:
        return {x.using("matrix", "scale")[-1].name for x in self.examination.wiring.branch_ends}

    @property
    def _damping(self) -> float:
        return 1 / math.sqrt(len(self.examination.wiring.branch_ends))

    @cached_property
    def _transformer(self) -> bool:
        """With attention between norms, small branches train far better than ones at full gain."""
        layers = self.examination.trace.layers
        attends = any(layer.softmax and layer.softmax.terms for layer in layers)
        return attends and bool(self.branch_ends) and any(layer.normalizes for layer in layers)

    @cached_property
    def _head(self) -> Layer | None:
        return confident_head(self.examination.wiring)

    @cached_property
    def _all_raw(self) -> bool:
        """Whether the whole model is raw memory, rather than a new layer on pretrained ones."""
        trace, faults = self.examination.trace, self.examination.stored
        raw = {module_of(n) for f in faults if f.finding.code == "uninitialized" for n in f.changes}
        zeros = {module_of(layer.uses[0].name) for layer in trace.layers if layer.zero}
        return len(raw) > 1 and len(raw | zeros) > len(set(map(module_of, trace.parameters))) / 5
