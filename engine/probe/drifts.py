"""Drift in a real model, where only like may be compared with like.

Unlike modules of a sound model differ by decades. So a drift is measured along one chain, among
the layers that do the same thing there, and less what the architecture itself accounts for.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..diagnosis.drift import ERROR_DECADES, WARNING_DECADES
from ..numbers import decades
from .gains import gains
from .trace import Layer
from .wiring import Chain, Wiring

_BRANCH_LAYERS = 4
"""A branch may be small or large as a whole; it takes this many alike layers to show a trend."""

_PER_NORM = 0.1
_MOST_FOR_NORMS = 1.5
"""Decades. Batch norm before a ReLU grows the gradient 1.21 times a layer whatever the weights,
and networks of some thirty such layers train well."""


@dataclass(frozen=True)
class Point:
    layer: Layer
    change: float
    """Decades from the start, in the direction of the drift."""
    excess: float
    """The part of that which nothing excuses."""


@dataclass(frozen=True, eq=False)
class Drift:
    forward: bool
    grows: bool
    start: Layer
    points: tuple[Point, ...]

    @property
    def furthest(self) -> Point:
        return max(self.points, key=lambda point: point.excess)

    @property
    def severity(self) -> str | None:
        if self.furthest.excess > ERROR_DECADES:
            return "error"
        return "warning" if self.furthest.excess > WARNING_DECADES else None

    @property
    def crossing(self) -> Layer:
        """The first layer of the pass that is past the threshold."""
        threshold = ERROR_DECADES if self.severity == "error" else WARNING_DECADES
        return next((p for p in self.points if p.excess > threshold), self.furthest).layer

    @property
    def span(self) -> range:
        """The indexes of the layers that lie between its two ends."""
        low, high = sorted((self.start.index, self.furthest.layer.index))
        return range(low + 1, high + 1)


def drifts(wiring: Wiring) -> list[Drift]:
    """The worst of each pass in each direction, the forward ones first."""
    excuses = _Excuses(wiring.trace.layers)
    forward = [drift for chain in wiring.chains for drift in _activations(wiring, chain, excuses)]
    forward = _worst([*forward, *_outsized(wiring), *_throttled(wiring)])
    told = any(drift.severity == "error" for drift in forward)
    backward = (drift for chain in wiring.chains for drift in _gradients(chain, excuses, told))
    return forward + _worst(list(backward))


def _worst(found: list[Drift]) -> list[Drift]:
    def rank(drift: Drift) -> tuple[int, float]:
        """Among errors, the one that its pass meets first."""
        if drift.severity != "error":
            return 0, drift.furthest.excess
        return 1, -drift.crossing.index if drift.forward else drift.crossing.index

    sides = ([d for d in found if d.points and d.grows == grows] for grows in (True, False))
    return [max(side, key=rank) for side in sides if side]


class _Excuses:
    """What the layers between two others do to a sound signal, in decades."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._norms = list(accumulate(layer.normalizes and not layer.stale for layer in layers))
        self._merges = list(accumulate(layer.merges for layer in layers))

    def norms(self, early: Layer, late: Layer) -> int:
        return self._norms[late.index] - self._norms[early.index]

    def stream(self, early: Layer, late: Layer) -> float:
        """A stream of normalized branches grows as the root of their number."""
        merges = self._merges[late.index] - self._merges[early.index]
        return math.log10(1 + merges) / 2 if self.norms(early, late) else 0.0

    def pooling(self, early: Layer, late: Layer) -> float:
        """An average over n positions divides a std, and its gradient's norm, by up to √n."""
        return max(0.0, decades(early.size / early.width, late.size / late.width) / 2)


def _alike(
    chain: Chain, layers: Sequence[Layer], usable: Callable[[Layer], bool]
) -> list[list[Layer]]:
    series: dict[object, list[Layer]] = {}
    for layer in layers:
        role = (bool(layer.using("matrix")), layer.activation, layer.normalizes, layer.merges)
        if any(role) and not layer.masked and usable(layer):
            series.setdefault(role, []).append(layer)
    return [s for s in series.values() if len(s) >= (2 if chain.trunk else _BRANCH_LAYERS)]


def _std(layer: Layer) -> float:
    return layer.figures["activation_std"]


def _activations(wiring: Wiring, chain: Chain, excuses: _Excuses) -> Iterator[Drift]:
    def usable(layer: Layer) -> bool:
        return 0 < _std(layer) < math.inf and not (layer.weights and wiring.rescaled(layer))

    for first, *rest in _alike(chain, chain.layers, usable):
        points = []
        for layer in rest:
            change = decades(_std(layer), _std(first))
            # Norms bring a small start, such as an embedding's 0.02, up to unit scale.
            to_unit = max(0, -math.log10(_std(first))) if excuses.norms(first, layer) else 0
            points.append(Point(layer, change, change - to_unit - excuses.stream(first, layer)))
        yield Drift(True, True, first, tuple(points))
    for first, *rest in _alike(chain, chain.body, usable):
        points = []
        for layer in rest:
            change = decades(_std(first), _std(layer))
            # They also bring a large start, such as raw pixels, down to it.
            to_unit = max(0, math.log10(_std(first))) if excuses.norms(first, layer) else 0
            points.append(Point(layer, change, change - to_unit - excuses.pooling(first, layer)))
        yield Drift(True, False, first, tuple(points))


def _outsized(wiring: Wiring) -> Iterator[Drift]:
    """A matrix anywhere whose output dwarfs both the inputs and unit scale."""
    layers = [layer for layer in wiring.trace.layers if layer.signal and layer.using("matrix")]
    entries = (layer.seen_rms for layer in layers if wiring.depth(layer) == 1)
    scale = max([1.0, *filter(math.isfinite, entries)])
    points = tuple(
        Point(layer, change, change)
        for layer in layers
        if (change := decades(_std(layer), scale)) > WARNING_DECADES
        and not (layer.masked or wiring.rescaled(layer))
    )
    yield Drift(True, True, wiring.trace.layers[0], points)


def _throttled(wiring: Wiring) -> Iterator[Drift]:
    """One matrix of a trunk that lets next to nothing through; as the first, it has no peer."""
    for gain in gains(wiring, sorted(wiring.body, key=lambda layer: layer.index)):
        layer = gain.layer
        change = decades(min(1, layer.seen_rms), _std(layer))
        if min(change, -gain.decades) > ERROR_DECADES and not wiring.rescaled(layer):
            start = wiring.main.get(layer, wiring.trace.layers[0])
            yield Drift(True, False, start, (Point(layer, change, change),))


def _gradients(chain: Chain, excuses: _Excuses, told: bool) -> Iterator[Drift]:
    """A gradient counts by its norm, which the number of units and positions leaves alone.

    Where the activations shrink as it grows, as they do before a norm, the loss is as sensitive
    as ever. So the smaller of the two changes counts, unless the forward pass has failed anyway.
    """

    def usable(layer: Layer) -> bool:
        return 0 < layer.sensitivity < math.inf

    def changes(start: Layer, layer: Layer, sign: int) -> tuple[float, float]:
        raw = sign * decades(layer.gradient_norm, start.gradient_norm)
        relative = sign * decades(layer.sensitivity, start.sensitivity)
        return raw, raw if told and chain.trunk else min(raw, relative)

    series = _alike(chain, chain.body, usable)
    for *rest, last in series:
        points = []
        for layer in reversed(rest):
            raw, change = changes(last, layer, -1)
            points.append(Point(layer, raw, change - excuses.pooling(layer, last)))
        yield Drift(False, False, last, tuple(points))

    # A recurrent module explodes within one layer, which shows only between the trunk's ends.
    ends = [layer for layer in chain.layers if usable(layer) and (layer.weights or not layer.index)]
    for *rest, last in [*series, ends] if chain.trunk and ends else series:
        points = []
        for layer in reversed(rest):
            raw, change = changes(last, layer, 1)
            norms = min(_MOST_FOR_NORMS, _PER_NORM * excuses.norms(layer, last))
            points.append(Point(layer, raw, change - norms - excuses.stream(layer, last)))
        yield Drift(False, True, last, tuple(points))
