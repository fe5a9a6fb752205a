"""How each parameter should start, going by its peers and by its place in the model."""

import math
from functools import cached_property

from ...diagnosis.anatomy import Matrix
from ...diagnosis.decades import FAR_DECADES, RESIZED_DECADES
from ...kernel import Kernel
from ...models.plan import Change, Draw, Fill, Scale, statistic_start
from ...models.trace import Layer, Use
from ...names import module_of
from ...numbers import decades
from ..anatomy import matrices
from ..examination import Examination
from ..faults.loss import confident_head

_USUAL_SIZES = {"table": (1e-3, 5.0), "scale": (0.0, 5.0), "shift": (0.0, 5.0)}
"""The sizes between which a parameter of each role lies, under any common scheme."""
_SMALL_STD = 0.02
"""The std of a table, a transformer's branches, and a head that was too sure of itself."""
_LOUD_BIAS = 0.3
_HEAD_GAIN = 0.5
"""About that of PyTorch's default, which keeps the first loss near that of a uniform guess."""


class Starts:
    def __init__(self, examination: Examination) -> None:
        self._examination, self._wiring, self._trace = (
            examination,
            examination.wiring,
            examination.trace,
        )
        self._head = confident_head(self._wiring)
        self.branch_ends = {x.using("matrix", "scale")[-1].name for x in self._wiring.branch_ends}

    def afresh(self, name: str) -> Change:
        """A fresh start for a parameter: as its peers are, or else as its place calls for."""
        trace, peers = self._trace, self._examination.peers.get(name)
        is_head = self._head and trace.parameters[name] is trace.weight(self._head)
        if peers and not (self._all_raw or is_head):
            return peers.start
        return self.alone(name)

    def alone(self, name: str) -> Change:
        """A fresh start that takes no notice of peers, which may share the fault."""
        otherwise = Draw(_SMALL_STD) if self._trace.parameters[name].tensor.matrix else Fill(0)
        return self.usual.get(name, otherwise)

    def resizes(self, name: str, change: Change) -> bool:
        """Whether a change gives a parameter a size far from the one that it has."""
        size = change.std if isinstance(change, Draw) else getattr(change, "value", 0)
        return size > 0 and abs(decades(size, self._trace.values(name).rms)) > RESIZED_DECADES

    @cached_property
    def statistics(self) -> dict[str, Change]:
        """Where the whole model is raw memory, so are the running statistics of its norms."""
        starts = {x.name: statistic_start(x.name) for x in self._trace.buffers if self._all_raw}
        return {name: start for name, start in starts.items() if start}

    @cached_property
    def usual(self) -> dict[str, Change]:
        return self.by_place(1.0, 0.0)

    def by_place(self, times: float, bias_std: float) -> dict[str, Change]:
        """Each matrix at `times` the gain that it needs, and the vectors that must change too."""
        uses = self._trace.first_uses
        changes = {name: self._vector(*uses[name], bias_std) for name in uses}
        # A shared matrix is drawn for its first use.
        for layer, use, matrix in reversed(self._matrices):
            changes[use.name] = self._matrix(layer, use, matrix, times) or changes[use.name]
        return {name: change for name, change in changes.items() if change}

    def _vector(self, layer: Layer, use: Use, bias_std: float) -> Change | None:
        values, lost = self._trace.values(use.name), use.name in self.lost
        if use.role == "scale" and use.direct and (lost or (layer.normalizes and not use.zero)):
            return Fill(self._damping if use.name in self.branch_ends else 1)
        if use.role != "shift":
            return None
        if bias_std and layer.weights and layer not in self._wiring.heads:
            return Draw(bias_std)
        # A bias with a mean, such as a forget gate's or a prior, is there on purpose.
        return Fill(0) if lost or values.std > max(_LOUD_BIAS, 2 * abs(values.mean)) else None

    def _matrix(self, layer: Layer, use: Use, matrix: Matrix, times: float) -> Change | None:
        """Sound zeros and a sound head stay, and a tied head keeps its embedding's scale."""
        wiring, root, lost = self._wiring, math.sqrt(use.fan_in), use.name in self.lost
        if layer is self._head:
            return None if use.computed else Draw(min(_SMALL_STD, 1 / root))
        if wiring.trace.first_uses[use.name][1].role == "table" or (use.zero and not lost):
            return None
        if layer in wiring.heads and layer not in wiring.body:
            far = abs(matrix.mismatch) > FAR_DECADES
            return self._at_gain(use, _HEAD_GAIN) if (lost or far) and use.direct else None
        gain = matrix.needed_gain * (self._damping if use.name in self.branch_ends else times)
        if use.computed:
            return Scale(gain / matrix.gain) if matrix.gain else None
        if self._transformer and layer not in wiring.trunk and gain > _SMALL_STD * root * times:
            return Draw(_SMALL_STD * times)
        uncentred = bool(matrix.activation.limits and matrix.activation.offset)
        return self._at_gain(use, gain, centred=uncentred and use.fan_in > 1)

    def _at_gain(self, use: Use, gain: float, centred: bool = False) -> Draw:
        """Keeps the gain where the shape gives the true fan-in, so that one line serves many."""
        kernel = self._trace.parameters[use.name].tensor.kernel
        plain = type(kernel) is Kernel and len(kernel.shape) > 1 and kernel.fan_in == use.fan_in
        return Draw(gain / math.sqrt(use.fan_in), gain if plain else None, centred)

    @cached_property
    def far_matrices(self) -> set[str]:
        """The matrices that no common scheme gives. If most are so, none stands out."""
        mismatches = {
            use.name: abs(matrix.mismatch) if layer in self._wiring.body else matrix.mismatch
            for layer, use, matrix in self._matrices
        }
        far = {name for name, mismatch in mismatches.items() if mismatch > FAR_DECADES}
        return far if len(far) <= max(1, len(mismatches) / 2) else set()

    @cached_property
    def far_others(self) -> set[str]:
        """The tables and vectors that no common scheme gives, and biases that silence a ReLU."""
        trace, layers = self._trace, self._examination.anatomy.layers
        found = {layer.negative_bias[0] for layer in layers if layer.negative_bias}
        for name, (_, use) in trace.first_uses.items():
            low, high = _USUAL_SIZES.get(use.role, (0, math.inf))
            if (size := trace.values(name).rms) > high or 0 < size < low:
                found.add(name)
        return found

    @cached_property
    def lost(self) -> set[str]:
        """The parameters whose values are of no use, whatever the others are."""
        if self._all_raw:
            return {name for name, p in self._trace.parameters.items() if p.tensor.real}
        return self.far_others | {
            name
            for fault in self._examination.stored
            for name, change in fault.changes.items()
            if change is None or fault.finding.code == "dead"
        }

    @cached_property
    def _matrices(self) -> list[tuple[Layer, Use, Matrix]]:
        """A computed weight counts if one parameter sets its scale: its only one, or a gain."""
        return [
            (layer, use, matrix)
            for layer in self._trace.layers
            for use, matrix in matrices(self._wiring, layer).items()
            if use.direct
            or len(layer.weights) == 1
            or not self._trace.parameters[use.name].tensor.matrix
        ]

    @property
    def _damping(self) -> float:
        return 1 / math.sqrt(len(self._wiring.branch_ends))

    @cached_property
    def _transformer(self) -> bool:
        """Whether it has attention between norms, where small branches train far better."""
        layers = self._trace.layers
        attends = any(layer.softmax and layer.softmax.terms for layer in layers)
        return attends and bool(self.branch_ends) and any(layer.normalizes for layer in layers)

    @cached_property
    def _all_raw(self) -> bool:
        """Whether the whole model is raw memory, rather than a new layer on pretrained ones."""
        trace, faults = self._trace, self._examination.stored
        raw = {module_of(n) for f in faults if f.finding.code == "uninitialized" for n in f.changes}
        zeros = {module_of(layer.uses[0].name) for layer in trace.layers if layer.zero}
        return len(raw) > 1 and len(raw | zeros) > len(set(map(module_of, trace.parameters))) / 5
