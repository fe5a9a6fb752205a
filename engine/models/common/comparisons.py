"""How a loss meets its targets, from arrays of any framework."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ...arrays import Array
from ...results.statistics import moments
from ..trace import Comparison, CrossEntropy, Extent, Shift, Trace

_SHIFTS = (1, 0, 2, -1)
_FEWEST, _ALIKE = 16, 0.98
"""How many targets it takes to show a shift, and the share of them that must fit it."""

_LOGISTIC_BEND = math.log(2 + 2 * math.cosh(1)) - math.log(4)
"""L(1) + L(−1) − 2·L(0) for a binary cross-entropy of logits, whatever the labels."""


@np.errstate(all="ignore")
def extent_of(values: Array) -> Extent:
    return Extent(values.shape, float(values.min()), float(values.max()), moments(values).rms)


def shifts_of(targets: Array, inputs: Sequence[Array], ignored: int = -100) -> tuple[Shift, ...]:
    """How the targets repeat an input, as those of a language model or a forecast do.

    The targets are among the inputs themselves, so only the first counts where nothing is shifted.
    """
    found = []
    for (index, given), axis in product(enumerate(inputs), (1, 0)):
        if (
            given.ndim < 2
            or not given.size
            or targets.size % (across := given.size // given.shape[axis])
        ):
            continue
        if not 0 <= given.shape[axis] - (length := targets.size // across) <= 2 or length < 4:
            continue
        laid_out = targets.reshape(*given.shape[:axis], length, *given.shape[axis + 1 :])
        wanted, seen = (np.moveaxis(x, axis, 0).reshape(-1, across) for x in (laid_out, given))
        inner = wanted[1 : len(seen) - 2]
        if (counted := inner != ignored).sum() < _FEWEST:
            continue
        shares = {by: (inner == seen[1 + by :][: len(inner)])[counted].mean() for by in _SHIFTS}
        fitting = [by for by, share in shares.items() if share > _ALIKE]
        if len(fitting) == 1 and (fitting == [1] or (not index and given.dtype.kind in "iu")):
            off_middle = abs(np.arange(len(inner)) / len(inner) - 0.5) / across
            position = 1 + int((counted.mean(1) - off_middle).argmax())
            found.append(Shift(fitting[0], index, axis, position))
    return tuple(found)


def blind_entropy(labels: Array) -> float:
    shares = np.unique(labels, return_counts=True)[1] / labels.size
    return float(-shares @ np.log(shares))


@np.errstate(all="ignore")
def with_comparison(
    trace: Trace,
    scoring: Callable[[Any, Any], Any],
    outputs: Array,
    targets: Array,
    inputs: Sequence[Array],
) -> Trace:
    """The trace with what a loss expects, which shows in how it answers made-up outputs."""
    some = np.random.default_rng(0).uniform(0.1, 0.9, outputs.shape).astype(outputs.dtype)

    def loss(outputs: Array, targets: Array) -> float:
        return float(scoring(outputs, targets).mean())

    def same(one: float, other: float) -> bool:
        return math.isclose(one, other, rel_tol=1e-5) or math.isnan(one + other)

    plain, level = loss(some, targets), np.ones_like(some)
    bend = loss(level, targets) + loss(-level, targets) - 2 * loss(0 * level, targets)
    classes = outputs.ndim > 1 and same(plain, loss(some + 1, targets))
    expects = "logits" if classes or abs(bend - _LOGISTIC_BEND) < 1e-3 else "values"
    # A loss of probabilities clips other values, fails on them, or divides them by their sum.
    if any(same(loss(-2 * some, targets), x) for x in (loss(-1 - some, targets), plain)):
        expects, classes = "probabilities", False
    orders = np.roll(targets, 1, 0), targets[::-1].copy(), np.sort(targets, 0)
    varied = not all(np.array_equal(targets, other) for other in orders)
    paired = outputs.size == targets.size
    head = max((layer.index for layer in trace.layers if layer.weights), default=0)
    extent = extent_of(outputs)
    # The loss's own functions are layers too, so the outputs' layer is told by its size.
    sizes = ((x.index, x.figures["activation_rms"]) for x in trace.layers[head:])
    comparison = Comparison(
        getattr(scoring, "__name__", "loss"),
        "",
        next((index for index, rms in sizes if same(rms, extent.rms)), head),
        expects,
        extent,
        extent_of(targets.astype(float)) if paired else None,
        varied and paired and all(same(plain, loss(some, other)) for other in orders),
        shifts_of(targets, inputs),
    )
    entropy = trace.cross_entropy
    if classes and trace.loss is not None and (not entropy or entropy.estimated):
        entropy = CrossEntropy(trace.loss, outputs.shape[-1], head)
    return replace(trace, comparisons=(comparison,), cross_entropy=entropy)
