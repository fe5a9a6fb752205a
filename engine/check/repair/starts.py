"""How each parameter should start, going by its peers and by its place in the model."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ...diagnosis.anatomy import Matrix
from ...diagnosis.decades import FAR_DECADES, RESIZED_DECADES
from ...kernel import Kernel
from ...models.plan import Change, Draw, Fill, Scale, statistic_start
from ...models.trace import Layer, Use
from ...names import module_of
from ...numbers import decades, rounded
from ..anatomy import matrices
from ..examination import Examination
from ..faults.loss import confident_head

_USUAL_SIZES = {"table": (1e-3, 5.0), "scale": (0.0, 5.0), "shift": (0.0, 5.0)}
"""The sizes between which a parameter of each role lies, under any common scheme."""
SMALL_STD = 0.02
"""The std of a table, a transformer's branches, and a head that was too sure of itself."""
_LOUD_BIAS = 0.3
_HEAD_GAIN = 0.5
"""About that of PyTorch's default, which keeps the first loss near that of a uniform guess."""


class Needed(NamedTuple):
    layer: Layer
    use: Use
    matrix: Matrix
    gain: float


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
        otherwise = Draw(SMALL_STD) if self._trace.parameters[name].tensor.matrix else Fill(0)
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
        """With damped branches, which in a transformer are small throughout."""
        changes = self.vectors(self.damping)
        for layer, use, matrix, gain in self.gains(self.damping):
            small = self.transformer and layer not in self._wiring.trunk and not use.computed
            if small and gain > SMALL_STD * math.sqrt(use.fan_in):
                changes[use.name] = Draw(SMALL_STD)
            else:
                changes[use.name] = self.at_gain(layer, use, matrix, gain)
        return changes

    def vectors(self, damping: float) -> dict[str, Change]:
        """The scales and the biases that must change if the matrices do."""
        uses = self._trace.first_uses
        changes = {name: self._vector(*uses[name], damping) for name in uses}
        return {name: change for name, change in changes.items() if change}

    def _vector(self, layer: Layer, use: Use, damping: float) -> Change | None:
        values, lost = self._trace.values(use.name), use.name in self.lost
        if use.role == "scale" and use.direct and (lost or (layer.normalizes and not use.zero)):
            return Fill(rounded(damping) if use.name in self.branch_ends else 1)
        if use.role != "shift" or (use.name in self.priors and not lost):
            return None
        # A bias with a mean, such as a forget gate's, is there on purpose.
        return Fill(0) if lost or values.std > max(_LOUD_BIAS, 2 * abs(values.mean)) else None

    @cached_property
    def priors(self) -> set[str]:
        """The biases of heads that guess the targets, by their size or as a mean of logits."""
        trace, found = self._trace, set[str]()
        sizes = (x.targets.rms for x in trace.comparisons if x.targets and x.expects == "values")
        targets = max(sizes, default=0)
        for name, (layer, use) in trace.first_uses.items():
            if use.role == "shift" and self.is_head(layer):
                values = trace.values(name)
                logit = values.std < 2 * abs(values.mean) and values.rms <= _USUAL_SIZES["shift"][1]
                found |= {name} if logit or _LOUD_BIAS < values.rms < 2 * targets else set()
        return found

    def gains(self, damping: float, heads: bool = False) -> Iterator[Needed]:
        """The gain that each matrix needs at its first use, with the ends of branches damped.

        Sound zeros stay, a tied head keeps its embedding's scale, and so without `heads` does any
        other head that is sound.
        """
        wiring, firsts = self._wiring, dict[str, tuple[Layer, Use, Matrix]]()
        for found in self._matrices:
            firsts.setdefault(found[1].name, found)
        for name, (layer, use, matrix) in firsts.items():
            tied = wiring.trace.first_uses[name][1].role == "table"
            if layer is self._head:
                if not use.computed:
                    yield Needed(layer, use, matrix, min(SMALL_STD * math.sqrt(use.fan_in), 1))
            elif tied or (use.zero and name not in self.lost) or (use.computed and not matrix.gain):
                continue
            elif not self.is_head(layer):
                gain = matrix.needed_gain * (damping if name in self.branch_ends else 1)
                yield Needed(layer, use, matrix, gain)
            elif use.direct and (heads or name in self.lost or abs(matrix.mismatch) > FAR_DECADES):
                yield Needed(layer, use, matrix, _HEAD_GAIN)

    def is_head(self, layer: Layer) -> bool:
        return layer is self._head or (
            layer in self._wiring.heads and layer not in self._wiring.body
        )

    def at_gain(self, layer: Layer, use: Use, matrix: Matrix, gain: float) -> Draw | Scale:
        """Keeps the gain where the shape gives the true fan-in, so that one line serves many."""
        if use.computed:
            return Scale(rounded(gain / matrix.gain))
        std = gain / math.sqrt(use.fan_in)
        if layer is self._head or not self.is_plain(use):
            return Draw(rounded(std), centred=self._offset(layer, use, matrix))
        return Draw(std, gain, self._offset(layer, use, matrix))

    def _offset(self, layer: Layer, use: Use, matrix: Matrix) -> bool:
        """Whether it reads a sigmoid, whose mean would swamp the signal."""
        activation = matrix.activation
        return bool(
            activation.limits and activation.offset and use.fan_in > 1
        ) and not self.is_head(layer)

    def is_plain(self, use: Use) -> bool:
        kernel = self._trace.parameters[use.name].tensor.kernel
        return type(kernel) is Kernel and len(kernel.shape) > 1 and kernel.fan_in == use.fan_in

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
        return found - self.priors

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
    def damping(self) -> float:
        return 1 / math.sqrt(max(1, len(self._wiring.branch_ends)))

    @cached_property
    def transformer(self) -> bool:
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
