"""Compares each parameter with its like in other blocks."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from ...models.plan import Change, Draw, Fill, Scale
from ...models.wiring import Wiring
from ...names import named
from ...numbers import decades, factor, rounded, short
from ...results.findings import Cause
from ...weights.matching import FEWEST_VALUES
from ...weights.tensors import Tensor, garbage
from ..likeness import Likeness
from .fault import Fault

_GAP = 5.0
"""The least factor between a parameter and its nearest peer. A scale that falls with depth, as
1/√depth does, moves in smaller steps."""
_GROSS = 30.0
"""The same in a trained model, and the factor from which a matrix can be an error."""


@dataclass(frozen=True)
class Peers:
    count: int
    example: Tensor
    std: float
    size: float
    """The RMS that they suggest for it."""
    constant: bool
    unlike: bool

    @property
    def start(self) -> Change:
        """What makes a parameter start as they do."""
        return Fill(self.example.values.mean) if self.constant else Draw(rounded(self.size))

    def to_dict(self) -> dict[str, float]:
        return {"count": self.count, "std": self.std}


def peers_of(wiring: Wiring, likeness: Likeness, trained: Collection[str]) -> dict[str, Peers]:
    """For each parameter, the most alike of which there are at least two."""
    tensors = {name: parameter.tensor for name, parameter in wiring.trace.parameters.items()}
    places = {name: keys for name, keys in likeness.items() if tensors[name].real}
    members: dict[Hashable, list[Tensor]] = defaultdict(list)
    for name, keys in places.items():
        if tensors[name].values.rms > 0 and not garbage(tensors[name], masks=False):
            for key in set(keys):
                members[key].append(tensors[name])
    groups: dict[Hashable, _Group] = {}
    found = {}
    for name, keys in places.items():
        seconded, (layer, _) = False, wiring.trace.first_uses[name]
        # A first layer and a head have scales of their own, unless their like have their shape.
        at_end = (
            layer.signal and layer.weights and (wiring.depth(layer) < 2 or layer in wiring.heads)
        )
        for key in (keys.spot_and_shape, keys.job_and_shape) if at_end else keys:
            if key not in groups:
                gap = _GROSS if any(x.name in trained for x in members[key]) else _GAP
                groups[key] = _Group(members[key], gap)
            if peers := groups[key].peers(tensors[name], seconded):
                found[name] = peers
                break
            # What two blocks do alike is by design, whatever less alike layers do.
            seconded |= groups[key].is_pair
    return found


class _Group:
    """Like tensors. Unlike shapes may share a std, or a gain by either fan."""

    def __init__(self, tensors: Sequence[Tensor], gap: float) -> None:
        logs = {x.name: [math.log10(x.values.rms) + unit for unit in _units(x)] for x in tensors}
        rules = range(3 if len({tensor.kernel.shape for tensor in tensors}) > 1 else 1)
        clusters = [_clusters({n: x[rule] for n, x in logs.items()}, gap) for rule in rules]
        self.is_pair = len(tensors) == 2 and any(len(by_rule) == 1 for by_rule in clusters)
        self._odd = set.intersection(*map(_minority, clusters))
        self._usual = {tensor.name: tensor for tensor in tensors if tensor.name not in self._odd}
        if usual := list(self._usual.values()):
            levels = [[logs[tensor.name][rule] for tensor in usual] for rule in rules]
            self._rule = min(rules, key=lambda rule: max(levels[rule]) - min(levels[rule]))
            self._level = median(levels[self._rule])
            self._std = median(tensor.values.std for tensor in usual)
            self._constant = 2 * sum(tensor.values.constant for tensor in usual) > len(usual)

    def peers(self, tensor: Tensor, seconded: bool) -> Peers | None:
        if (count := len(self._usual) - (tensor.name in self._usual)) < 2:
            return None
        others = (x for x in self._usual.values() if x is not tensor)
        example = next(x for x in others if x.values.constant or not self._constant)
        size = 10 ** (self._level - _units(tensor)[self._rule])
        unlike = tensor.name in self._odd and not seconded
        return Peers(count, example, self._std, size, self._constant, unlike)


def _units(tensor: Tensor) -> list[float]:
    return [0, math.log10(tensor.kernel.fan_in) / 2, math.log10(tensor.kernel.fan_out) / 2]


def _clusters(logs: Mapping[str, float], gap: float) -> list[list[str]]:
    clusters: list[list[str]] = []
    for name in sorted(logs, key=logs.__getitem__):
        if not clusters or logs[name] - logs[clusters[-1][-1]] > math.log10(gap):
            clusters.append([])
        clusters[-1].append(name)
    return clusters


def _minority(clusters: list[list[str]]) -> set[str]:
    """The names outside a cluster that holds most of them."""
    largest = max(clusters, key=len, default=[])
    others = {name for cluster in clusters if cluster is not largest for name in cluster}
    return others if len(largest) > len(others) else set()


def unlike_peers(
    wiring: Wiring, peers: Mapping[str, Peers], trained: Collection[str], grows: bool
) -> Iterator[Fault]:
    """`grows` says that the signal drifts upwards, as it does where one matrix drowns the rest."""
    for name, others in peers.items():
        tensor, (layer, _) = wiring.trace.parameters[name].tensor, wiring.trace.first_uses[name]
        values, off = tensor.values, decades(tensor.values.rms, others.size)
        if (
            values.size < FEWEST_VALUES
            or math.isnan(off)
            or (name in trained and not tensor.matrix)
        ):
            continue
        change = others.start if others.constant else Scale(rounded(10**-off))
        if values.constant and not others.constant and len(tensor.kernel.shape) > 1:
            reason = f"{named(name)} is {short(values.low)} throughout, and its peers are random."
            change = others.start
        elif others.unlike and not (off < 0 and layer in wiring.heads):
            reason = f"{named(name)} is {factor(off)} the size of its peers."
        else:
            continue
        effect = (
            f"It has a size of {short(values.rms)}, where {others.count} parameters that do the "
            f"same job, such as {named(others.example.name)}, have {short(others.size)}."
        )
        drowns = grows and 10**off > _GROSS and not wiring.rescaled(layer)
        cause = Cause(reason, "Start it as they start.", blamed=name)
        yield Fault.of(
            "unlike_peers", "error" if drowns else "warning", effect, cause, {name: change}
        )
