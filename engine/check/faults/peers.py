"""Compares each parameter with its like in other blocks."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from ...models.plan import Change, Draw, Fault, Fill, Scale
from ...models.trace import role_of
from ...models.wiring import Wiring
from ...names import named
from ...numbers import factor, short
from ...results.findings import Finding
from ...weights.tensors import Tensor, garbage

_GAP = 5.0
"""The least factor between a parameter and its nearest peer. A scale that falls with depth, as
1/√depth does, moves in smaller steps."""
_TRAINED_GAP = 30.0
_ERROR_FACTOR = 30.0
_FEWEST_VALUES = 16


@dataclass(frozen=True)
class Peers:
    others: tuple[Tensor, ...]
    size: float
    """The RMS that they suggest for it."""
    unlike: bool

    @property
    def constant(self) -> bool:
        return 2 * sum(tensor.values.constant for tensor in self.others) > len(self.others)

    def to_dict(self) -> dict[str, float]:
        stds = [tensor.values.std for tensor in self.others]
        return {"count": len(stds), "std": median(stds)}


def peers_of(wiring: Wiring, trained: Collection[str]) -> dict[str, Peers]:
    """The peers of each parameter that has at least two."""
    groups = defaultdict(list)
    for name, parameter in wiring.trace.parameters.items():
        if parameter.tensor.real and role_of(name) != name:
            groups[_kind(wiring, parameter.tensor)].append(parameter.tensor)
    found: dict[str, Peers] = {}
    for group in groups.values():
        gap = _TRAINED_GAP if any(tensor.name in trained for tensor in group) else _GAP
        sound = [t for t in group if t.values.rms > 0 and not garbage(t, masks=False)]
        shapes = {tensor.kernel.shape for tensor in group}
        within = {s: _Comparison([t for t in sound if t.kernel.shape == s], gap) for s in shapes}
        across = _Comparison(sound, gap) if len(shapes) > 1 else None
        for tensor in group:
            peers = within[tensor.kernel.shape].peers(tensor)
            if across and not (peers or _at_an_end(wiring, tensor)):
                peers = across.peers(tensor)
            if peers:
                found[tensor.name] = peers
    return found


def _kind(wiring: Wiring, tensor: Tensor) -> tuple[object, ...]:
    """What peers have in common, beside their name."""
    kernel, role = tensor.kernel, role_of(tensor.name)
    shape = len(kernel.shape), kernel.window, kernel.inputs == 1
    if tensor.name not in wiring.trace.first_uses:
        return role, shape
    layer, use = wiring.trace.first_uses[tensor.name]
    # A bias is often drawn by the fan-in of its matrix.
    fans = [matrix.fan_in for matrix in layer.using("matrix") if use.role == "shift"]
    return role, shape, use.role, layer in wiring.branch_ends, *fans


def _at_an_end(wiring: Wiring, tensor: Tensor) -> bool:
    """A first layer and a head often have scales of their own."""
    layer, _ = wiring.trace.first_uses.get(tensor.name, (None, None))
    return bool(layer and layer.signal and (wiring.depth(layer) < 2 or layer in wiring.heads))


class _Comparison:
    """Some tensors of one role. Unlike shapes may share a std, or a gain by either fan."""

    def __init__(self, tensors: Sequence[Tensor], gap: float) -> None:
        levels = {
            tensor.name: [math.log10(tensor.values.rms) + unit for unit in _units(tensor)]
            for tensor in tensors
        }
        by_rule = ({name: logs[rule] for name, logs in levels.items()} for rule in range(3))
        odd = set.intersection(*(_apart(logs, math.log10(gap)) for logs in by_rule))
        self._usual = [tensor for tensor in tensors if tensor.name not in odd]
        # What is odd at the same place in every block is so by design.
        places = defaultdict(list)
        for tensor in tensors:
            places[_place(tensor.name)].append(tensor.name)
        self._odd = odd - {
            n for names in places.values() if len(names) > 1 and odd >= set(names) for n in names
        }
        usual = [[levels[tensor.name][rule] for tensor in self._usual] or [0] for rule in range(3)]
        self._rule = min(range(3), key=lambda rule: max(usual[rule]) - min(usual[rule]))
        self._level = median(usual[self._rule])

    def peers(self, tensor: Tensor) -> Peers | None:
        others = tuple(other for other in self._usual if other is not tensor)
        if len(others) < 2:
            return None
        return Peers(
            others, 10 ** (self._level - _units(tensor)[self._rule]), tensor.name in self._odd
        )


def _units(tensor: Tensor) -> list[float]:
    return [0, math.log10(tensor.kernel.fan_in) / 2, math.log10(tensor.kernel.fan_out) / 2]


def _place(name: str) -> str:
    """The role, but with the last of several numbers, which counts within a block."""
    numbers = re.findall(r"(?<=\.)\d+(?=\.)", f".{name}.")
    return role_of(name) + numbers[-1] if len(numbers) > 1 else name


def _apart(logs: Mapping[str, float], gap: float) -> set[str]:
    """The names that a gap parts from a cluster that holds most of them."""
    clusters: list[list[str]] = []
    for name in sorted(logs, key=logs.__getitem__):
        if not clusters or logs[name] - logs[clusters[-1][-1]] > gap:
            clusters.append([])
        clusters[-1].append(name)
    largest = max(clusters, key=len, default=[])
    return logs.keys() - set(largest) if 2 * len(largest) > len(logs) else set()


def unlike_peers(
    wiring: Wiring, peers: dict[str, Peers], trained: Collection[str]
) -> Iterator[Fault]:
    trace = wiring.trace
    for name, others in peers.items():
        tensor, layer = trace.parameters[name].tensor, trace.first_uses.get(name, (None,))[0]
        values, count, ratio = tensor.values, len(others.others), tensor.values.rms / others.size
        if (
            values.size < _FEWEST_VALUES
            or not 0 < ratio < math.inf
            or (name in trained and not tensor.matrix)
        ):
            continue
        change: Change = Fill(others.others[0].values.mean) if others.constant else Scale(1 / ratio)
        if values.constant and not others.constant and len(tensor.kernel.shape) > 1:
            what = f"is {short(values.low)} throughout, where its {count} peers are drawn at random"
            change = Draw(others.size)
        elif others.unlike and not (ratio < 1 and layer in wiring.heads):
            what = (
                f"has a size of {short(values.rms)}, {factor(math.log10(ratio))} the "
                f"{short(others.size)} of its {count} peers"
            )
        else:
            continue
        drowns = ratio > _ERROR_FACTOR and layer and not wiring.rescaled(layer)
        message = (
            f"{named(name)} {what}, such as {named(others.others[0].name)}. Start it as they start."
        )
        severity = "error" if drowns else "warning"
        yield Fault(Finding("unlike_peers", severity, None, message, name), {name: change})
