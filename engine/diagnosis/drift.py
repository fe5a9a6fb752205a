"""Drift: how far a signal or a gradient gets, in decades, from where its pass began.

Unlike layers of a sound network differ by decades. So a drift is measured along a series of like
layers, less what the architecture accounts for. Each exemption and each allowance has a sound model
in the tests that fails without it.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..results.run import Figures
from .anatomy import Anatomy, Series
from .decades import ERROR_DECADES, WARNING_DECADES

_DECADES_PER_NORM = 0.1
_MOST_DECADES_FOR_NORMS = 1.5
_DECADES_FOR_TRAINING = 2.0
_SHORTEST_BRANCH = 4

_SHALLOW = 7
_ERROR_DECADES_IF_SHALLOW = 5
"""Adam gives each weight a step of the same size, however small its gradient. So a few matrices
that are too small grow back within the first steps, unless the gradient nears Adam's epsilon."""


@dataclass(frozen=True, eq=False)
class Drift:
    """One pass along one series, in one direction."""

    anatomy: Anatomy
    forward: bool
    grows: bool
    layers: Array
    """The series in the order of the pass, from the layer where the count begins."""
    signal: Array
    """The log10 of the activation std, for every layer of the network."""
    gradient: Array
    """The log10 of the gradient's norm, likewise."""
    change: Array
    """For each of `layers`, the decades from the first, counted in the direction of the drift."""
    signal_holds: bool = True

    @cached_property
    def excess(self) -> Array:
        """The part of the change that no allowance explains."""
        return np.asarray(self.change - sum(allowance(self) for allowance in ALLOWANCES))

    @property
    def _error_decades(self) -> float:
        recovers = not self.grows and self.anatomy.depth <= _SHALLOW
        return _ERROR_DECADES_IF_SHALLOW if recovers else ERROR_DECADES

    @cached_property
    def severity(self) -> str | None:
        if self.change.max() <= WARNING_DECADES:
            return None
        if (excess := self.excess.max()) > self._error_decades:
            return "error"
        # A first layer may change the scale once, and sound models often do so by a decade.
        warns = self.anatomy.strict or excess > (
            WARNING_DECADES if self.among_like else ERROR_DECADES
        )
        return "warning" if warns else None

    @property
    def among_like(self) -> bool:
        """Whether it leaves the input out."""
        return 0 not in (self.layers[0], self.layers[-1])

    @property
    def judged(self) -> Array:
        """The decades that its severity rests on."""
        return self.change if self.anatomy.strict and self.severity != "error" else self.excess

    @property
    def furthest(self) -> int:
        """A position in `layers`."""
        return int(self.judged.argmax())

    @property
    def decades(self) -> float:
        """The signed change at the furthest layer."""
        return float(self.change[self.furthest]) * (1 if self.grows else -1)

    @property
    def crossing(self) -> int:
        """The first layer of the pass that is past the threshold."""
        threshold = ERROR_DECADES if self.severity == "error" else WARNING_DECADES
        return int(self.layers[(self.judged > threshold).argmax()])

    @property
    def span(self) -> range:
        """The layers that lie between its two ends."""
        low, high = sorted(self.layers[[0, self.furthest]].tolist())
        return range(low + 1, high + 1)

    def passed(self, fact: str) -> Array:
        """For each of `layers`, how many norms or merges lie between it and the first."""
        counts = np.cumsum(self.anatomy.column(fact))[self.layers]
        return np.asarray(np.abs(counts - counts[0]))


def _unit_scale(drift: Drift) -> Array | float:
    """An input of any size, or a layer before a norm, may be brought to a std of 1."""
    if not drift.forward:
        return 0.0
    start, from_input = drift.signal[drift.layers[0]], drift.layers[0] == 0
    unit = np.log10(max(1, drift.anatomy.largest_input)) if from_input and drift.grows else 0
    distance = max(0, unit - start if drift.grows else start)
    return np.where(from_input | (drift.passed("norms") > 0), distance, 0)


def _pooling(drift: Drift) -> Array | float:
    """An average over n positions divides a std, and its gradient's norm, by up to √n."""
    if drift.grows:
        return 0.0
    positions = np.log10(drift.anatomy.column("size") / drift.anatomy.column("width"))[drift.layers]
    fewest = positions if drift.forward else positions[0]
    return np.asarray((np.maximum.accumulate(positions) - fewest) / 2)


def _stream(drift: Drift) -> Array | float:
    """A stream of n normalized branches grows as √n."""
    normalized = drift.grows & (drift.passed("norms") > 0)
    return np.where(normalized, np.log10(1 + drift.passed("merges")) / 2, 0)


def _norms(drift: Drift) -> Array | float:
    """Batch norm before a ReLU grows the gradient 1.21 times a layer, whatever the weights.

    Thirty such layers still train, though slowly, and sixty do not.
    """
    allowed = np.minimum(_DECADES_PER_NORM * drift.passed("norms"), _MOST_DECADES_FOR_NORMS)
    return allowed if drift.grows and not drift.forward else 0.0


def _sensitivity(drift: Drift) -> Array | float:
    """A gradient that is as much larger as its activations are smaller moves the loss as much."""
    if drift.forward or not drift.signal_holds:
        return 0.0
    change = drift.signal[drift.layers] - drift.signal[drift.layers[0]]
    return np.asarray(np.fmax(-change if drift.grows else change, 0))


def _faint_start(drift: Drift) -> Array | float:
    """A path that hardly matters to the loss is no baseline for the layers that others read too.

    So a gradient may grow back to the weight in the loss that a head or a later layer has.
    """
    if drift.forward or not drift.grows:
        return 0.0
    weights, start = drift.gradient + drift.signal, drift.layers[0]
    others = np.append(weights[start:], weights[drift.anatomy.column("place") == "head"])
    return float(np.fmax(np.fmax.reduce(others) - weights[start], 0))


def _restored(drift: Drift) -> Array | float:
    """A signal may dip, if a norm then brings it back."""
    if drift.grows or not drift.forward:
        return 0.0
    norms, lasting = drift.passed("norms"), np.minimum.accumulate(drift.change[::-1])[::-1]
    return np.where(norms < norms[-1], drift.change - np.maximum(lasting, 0), 0).clip(0)


def _training(drift: Drift) -> Array | float:
    """Training gives each layer a scale of its own, but no scale at all is sound."""
    return _DECADES_FOR_TRAINING * np.maximum.accumulate(
        drift.anatomy.column("trained")[drift.layers]
    )


ALLOWANCES: tuple[Callable[[Drift], Array | float], ...] = (
    *(_unit_scale, _pooling, _stream, _norms, _sensitivity, _faint_start, _restored, _training),
)
"""Each gives the decades that it explains, for each layer of a drift."""


def _head(anatomy: Anatomy, series: Series, forward: bool, grows: bool) -> Array | bool:
    """A head may be small or zero."""
    return not grows and anatomy.column("place")[series.layers] == "head"


def _short_branch(anatomy: Anatomy, series: Series, forward: bool, grows: bool) -> Array | bool:
    """A branch may be small or large as a whole, and a few layers show no trend."""
    return not (series.trunk or series.mixed) and len(series.layers) < _SHORTEST_BRANCH


def _normed(anatomy: Anatomy, series: Series, forward: bool, grows: bool) -> Array | bool:
    """The scale of a layer that only norms read does not matter."""
    return forward and anatomy.column("normed")[series.layers]


EXEMPTIONS = (_head, _short_branch, _normed)
"""Each says which layers of a series are left out of a drift."""


@np.errstate(all="ignore")
def drifts(anatomy: Anatomy, figures: Figures) -> list[Drift]:
    """The worst of each pass in each direction, the forward ones first.

    A gradient counts by its norm, which the number of units and positions leaves alone. In a real
    model it counts only where some parameter needs it, and so never at the input.
    """
    size = anatomy.column("size")
    signal = np.log10(np.where(size > 1, figures["activation_std"], figures["activation_rms"]))
    signal[~np.isfinite(signal) | anatomy.column("masked")] = np.nan
    if anatomy.ids:
        signal[0] = 0
    gradient = np.log10(figures["gradient_rms"]) + np.log10(size) / 2
    gradient[~(np.isfinite(gradient) & anatomy.column("learns"))] = np.nan
    found: list[Drift] = []
    for forward, grows in itertools.product((True, False), repeat=2):
        holds = not any(drift.forward and drift.severity == "error" for drift in found)
        logs = signal if forward else np.where(holds & np.isnan(signal), np.nan, gradient)
        each = (
            Drift(anatomy, forward, grows, layers, signal, gradient, change, holds or not trunk)
            for layers, trunk in _stretches(anatomy, np.isfinite(logs), forward, grows)
            for change in [(logs[layers] - logs[layers[0]]) * (1 if grows else -1)]
        )
        found += sorted(each, key=_rank)[-1:]
    return found


def _stretches(
    anatomy: Anatomy, usable: Array, forward: bool, grows: bool
) -> Iterator[tuple[Array, bool]]:
    """Each series in the order of the pass. A leading one also with the input.

    One with trained layers comes without them too, as the others have no such allowance.
    """
    anchor = usable[0] and (grows or not anatomy.ids)  # a table may be as small as it likes
    for series in anatomy.series:
        if series.mixed and not (grows and forward):
            continue
        kept = usable[series.layers]
        for exemption in EXEMPTIONS:
            kept = kept & ~np.asarray(exemption(anatomy, series, forward, grows))
        every = series.layers[kept]
        trained = anatomy.column("trained")[every]
        for layers in (every, every[~trained]) if trained.any() else (every,):
            anchored = [np.append(0, layers)] if anchor and series.leading else []
            alone = [] if series.mixed else [layers]
            for stretch in (*alone, *anchored):
                if len(stretch) > 1:
                    yield stretch if forward else stretch[::-1], series.trunk


def _rank(drift: Drift) -> tuple[int, float]:
    """Among errors, the one that its pass meets first."""
    if drift.severity == "error":
        return 2, -drift.crossing if drift.forward else drift.crossing
    return (1, drift.judged.max()) if drift.severity else (drift.among_like - 1, drift.change.max())
