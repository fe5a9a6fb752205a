"""The standard starts for a whole model. They run in the race, and are a fix's last resorts."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from statistics import geometric_mean

from ...models.plan import Change, Draw, Fill, Orthogonalize, Plan
from ...models.trace import Layer, Trace
from ...numbers import rounded
from ..examination import Examination
from .proposals import Proposer
from .starts import SMALL_STD, Needed

STANDARD = ("gain", "isometric", "gpt2", "lsuv")
"""From the simplest code on."""

_DEEP = 8
"""From this many layers in a row, a stack without mirroring makes all its inputs alike."""
_SMALL_END = 0.5
"""A factor beside the damping, so that all branches together add a quarter to the variance."""
_ROUNDS, _SETTLED = 3, 0.03
"""How often LSUV measures, and the share by which a gain must be off to be worth another round."""


class Restarts:
    def __init__(
        self, before: Examination, proposer: Proposer, measure: Callable[[Plan], Trace | None]
    ) -> None:
        """`measure` traces a copy after a plan; None if the model rejects it."""
        self._before, self._wiring, self._trace = before, before.wiring, before.trace
        self._completed, self._starts, self._measure = proposer.completed, proposer.starts, measure

    def plan(self, name: str) -> Plan:
        plan: Plan = getattr(self, f"_{name}")()
        return self._completed(plan)

    def _gain(self) -> Plan:
        starts = self._starts
        changes = {x.use.name: starts.at_gain(*x) for x in self._needed(1.0, heads=False)}
        what = "Draw each weight at the scale that its activation needs"
        return Plan(what, starts.vectors(1.0) | changes)

    def _isometric(self) -> Plan:
        damping = self._starts.damping * _SMALL_END
        needed = list(self._needed(damping))
        mirrored = self._mirrored(needed, _DEEP)
        changes = {x.use.name: self._orthogonal(x) for x in needed} | mirrored
        what = "Draw each weight orthogonal"
        what += ", in mirrored pairs" if mirrored else " at the scale that its activation needs"
        what += ", with small ends of branches" if self._starts.branch_ends else ""
        return Plan(what, self._vectors(damping) | changes)

    def _gpt2(self) -> Plan:
        starts, uses = self._starts, self._trace.first_uses
        changes: dict[str, Change] = {
            name: Draw(SMALL_STD)
            for name, (_, use) in uses.items()
            if use.role == "table" and use.direct and not use.zero
        }
        for layer, use, matrix, _ in starts.gains(1.0, heads=True):
            std = rounded(SMALL_STD * (starts.damping if use.name in starts.branch_ends else 1))
            scaled = starts.at_gain(layer, use, matrix, std * math.sqrt(use.fan_in))
            changes[use.name] = scaled if use.computed else Draw(std)
        what = f"Draw each weight at a std of {SMALL_STD}"
        what += ", with damped ends of branches" if starts.branch_ends else ""
        return Plan(what, self._vectors(starts.damping) | changes)

    def _lsuv(self) -> Plan:
        """Padding, pooling and constant factors cost each layer a share that theory misses.

        Like layers share one gain, so that the code is short and holds for any draw.
        """
        what = "Draw each weight orthogonal, at the scale that gives its layer a unit variance"
        damping = self._starts.damping
        needed, vectors = list(self._needed(damping)), self._vectors(damping)

        def drawn() -> Plan:
            changes = {x.use.name: self._orthogonal(x, self._reads_a_mean(x)) for x in needed}
            return Plan(what, vectors | changes)

        for _ in range(_ROUNDS):
            plan = self._completed(drawn())
            trace = self._measure(plan) if plan.changes else None
            if trace is None or len(trace.layers) != len(self._trace.layers):
                break
            factors = self._corrections(trace, [x for x in needed if x.use.name in plan.changes])
            if all(abs(factor - 1) < _SETTLED for factor in factors.values()):
                break
            needed = [x._replace(gain=x.gain * factors.get(x.layer, 1)) for x in needed]
        return drawn()

    def _corrections(self, trace: Trace, needed: list[Needed]) -> dict[Layer, float]:
        """The factor for each layer's weights, once those before it have got theirs."""
        starts, wiring = self._starts, self._wiring
        scaled = {x.layer: x for x in needed if len(x.layer.weights) == 1}
        gained, alike = dict[Layer, float](), defaultdict[Hashable, dict[Layer, float]](dict)
        for layer, now in zip(self._trace.layers, trace.layers, strict=True):
            parents = wiring.parents(layer) if layer.signal else []
            before = gained[wiring.main[layer]] if parents else 1.0
            if layer.merges:  # its terms add up in their squares
                sizes = [(trace.layers[x.index].figures["activation_rms"], x) for x in parents]
                total = math.hypot(*(size for size, _ in sizes))
                before = math.hypot(*(s * gained[x] for s, x in sizes)) / total if total > 0 else 1
            gained[layer] = 1.0 if layer.normalizes or layer.softmax else before
            std = now.figures["preactivation_std" if layer.activation else "activation_std"]
            if layer in scaled and not starts.is_head(layer) and 0 < std * before < math.inf:
                name = scaled[layer].use.name
                gained[layer] = (starts.damping if name in starts.branch_ends else 1) / std
                place = self._before.likeness[name].spot_and_shape, self.reads_input(layer)
                alike[place][layer] = gained[layer] / before
        shared = ((group, geometric_mean(group.values())) for group in alike.values())
        return {layer: factor for group, factor in shared for layer in group}

    def _reads_a_mean(self, needed: Needed) -> bool:
        source = self._wiring.main.get(needed.layer)
        if not source or self._starts.is_head(needed.layer) or needed.use.fan_in < _DEEP:
            return False
        if self.reads_input(needed.layer):
            return 2 * abs(source.figures["activation_mean"]) > source.figures["activation_std"]
        return bool(needed.matrix.activation.limits and needed.matrix.activation.offset)

    def _needed(self, damping: float, heads: bool = True) -> Iterator[Needed]:
        """The first matrices also make up for an input that was not scaled."""
        for x in self._starts.gains(damping, heads):
            size = x.layer.seen_rms
            raw = self._before.unscaled_input and self.reads_input(x.layer) and 0 < size < math.inf
            first = x.use == x.layer.using("matrix")[0]
            yield x._replace(gain=rounded(x.gain / size)) if raw and first else x

    def reads_input(self, layer: Layer) -> bool:
        return not any(x.uses or x.normalizes for x in self._wiring.behind(layer))

    def _vectors(self, damping: float) -> dict[str, Change]:
        """Biases are zero, but for a head's prior and one that is set in parts, as a cell's is."""
        changes = self._starts.vectors(damping)
        for name, (layer, use) in self._trace.first_uses.items():
            if use.role == "shift" and use.direct and layer.using("matrix"):
                values = self._trace.values(name)
                if name not in self._starts.priors and 4 * values.zeros < values.size:
                    changes[name] = Fill(0)
        return changes

    def _orthogonal(self, needed: Needed, centred: bool = False) -> Change:
        """With the std that a normal draw at this gain has, which it is if the axes are unclear."""
        drawn, use = self._starts.at_gain(*needed), needed.use
        kernel = self._trace.parameters[use.name].tensor.kernel
        if not isinstance(drawn, Draw) or drawn.gain is None or not self._has_axes(needed):
            return drawn
        widening = max(1, kernel.outputs / kernel.fan_in)
        return Orthogonalize(needed.gain * math.sqrt(widening), centred or drawn.centred)

    def _has_axes(self, needed: Needed) -> bool:
        kernel = self._trace.parameters[needed.use.name].tensor.kernel
        return needed.use.direct and self._starts.is_plain(needed.use) and kernel.inputs > 0

    def mirrored_throughout(self, gain: float) -> dict[str, Change]:
        """For stacks of any depth."""
        needed = [x._replace(gain=x.gain * gain) for x in self._starts.gains(1.0, heads=True)]
        return self._mirrored(needed, 2)

    def _mirrored(self, needed: list[Needed], fewest: int) -> dict[str, Change]:
        """Units come in pairs, a and −a. As relu(a) − relu(−a) = a, the stack starts out linear."""
        by_layer = {x.layer: x for x in needed if len(x.layer.weights) == 1 and self._has_axes(x)}
        readers = {x: reader for x in by_layer if (reader := self._reader(x, by_layer))}
        sources = {reader: layer for layer, reader in readers.items()}
        depths: dict[Layer, int] = {}
        for layer in sorted(by_layer, key=lambda layer: layer.index):
            depths[layer] = depths[sources[layer]] + 1 if layer in sources else 1
        for layer in sorted(readers, key=lambda layer: -layer.index):  # now that of its whole stack
            depths[layer] = depths[readers[layer]]
        changes: dict[str, Change] = {}
        for layer, (_, use, matrix, gain) in by_layer.items():
            if depths[layer] >= fewest:
                kernel = self._trace.parameters[use.name].tensor.kernel
                inputs, outputs = layer in sources, layer in readers
                at_centre = inputs and bool(kernel.window)
                fan_in = (kernel.inputs if at_centre else kernel.fan_in) / (1 + inputs)
                widening = max(1, kernel.outputs / (1 + outputs) / fan_in)
                if not self._starts.is_head(layer):
                    gain /= matrix.activation.gain * (matrix.activation.mirror if inputs else 1)
                gain *= math.sqrt(widening)
                changes[use.name] = Orthogonalize(gain, False, at_centre, inputs, outputs)
        return changes

    def _reader(self, layer: Layer, matrices: Mapping[Layer, Needed]) -> Layer | None:
        """The one matrix that reads all this one's units, through an activation that mirrors."""
        fed = self._wiring.fed
        through = [layer] if layer.activation else fed(layer, through_norms=True)
        activation = through[0].activation if len(through) == 1 else None
        if not (activation and activation.mirror and activation.lopsided) or through[0].merges:
            return None
        readers = fed(through[0], through_norms=True)
        if len(readers) != 1 or readers[0] not in matrices:
            return None
        ours, theirs = (self._trace.weight(x) for x in (layer, readers[0]))
        assert ours and theirs
        units = ours.tensor.kernel.outputs
        return readers[0] if units == theirs.tensor.kernel.inputs and not units % 2 else None
