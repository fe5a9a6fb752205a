"""Does the loss get what it expects?"""

import math
from collections.abc import Iterator

from ...errors import printable
from ...models.trace import Comparison, Extent, Layer
from ...models.wiring import Wiring
from ...names import named
from ...numbers import decades, dimensions, short
from ...results.findings import Cause
from .fault import Fault

_FAR_TARGETS = 1.5
"""The decades from 1, and from the outputs, at which targets are on another scale."""

_SLACK = 0.05
"""How far past a limit a value may lie, by rounding or by noise on the labels."""

Flaw = tuple[str, str, str]
"""A severity, a reason and a remedy."""


def mismatches(wiring: Wiring) -> Iterator[Fault]:
    """The first flaw at each of the model's ends."""
    trace, blamed = wiring.trace, set()
    for comparison in trace.comparisons:
        layer = trace.layers[comparison.layer]
        if layer in blamed or wiring.nearest_weights(layer) not in wiring.unread:
            continue
        for question in (_shapes, _kind, _scale):
            if flaw := question(comparison, layer):
                severity, reason, remedy = flaw
                # Made-up targets show nothing about the real ones.
                severity = severity if trace.real or question is not _scale else "warning"
                where = f"The call is at {printable(comparison.site)}." if comparison.site else ""
                cause = Cause(reason, remedy, in_code=True)
                yield Fault(layer.finding("loss_mismatch", severity, where, cause))
                blamed.add(layer)
                break


def _range(extent: Extent) -> str:
    return f"from {short(extent.low)} to {short(extent.high)}"


def _limits(comparison: Comparison, layer: Layer) -> tuple[float, float] | None:
    """Those of the layer's values, if the loss gets them as they are."""
    rms, activation = layer.figures["activation_rms"], layer.activation
    if not math.isclose(comparison.outputs.rms, rms, rel_tol=0.2):
        return None
    limits = activation.limits if activation else None
    if layer.softmax or layer.gate:
        limits = 0, 1 if layer.softmax else math.inf
    return limits if limits and _beyond(comparison.outputs, *limits) <= _SLACK else None


def _beyond(extent: Extent, low: float, high: float) -> float:
    return max(low - extent.low, extent.high - high)


def _shapes(comparison: Comparison, layer: Layer) -> Flaw | None:
    if not (comparison.crossed and comparison.targets):
        return None
    ours, theirs = (dimensions(x.shape, "×") for x in (comparison.outputs, comparison.targets))
    return (
        "error",
        f"{named(comparison.name)} broadcasts {ours} values from {layer} against {theirs} targets, "
        "so each output meets every example's target.",
        "Give both the same shape, as squeeze(-1) does.",
    )


def _kind(comparison: Comparison, layer: Layer) -> Flaw | None:
    outputs, limits = comparison.outputs, _limits(comparison, layer)
    takes = f"{named(comparison.name)} takes {comparison.expects}, and"
    match comparison.expects:
        case "logits" if limits == (0, 1) or (
            limits and layer.activation and layer.activation.offset
        ):
            return (
                "error",
                f"{takes} {layer} has made probabilities of them.",
                "Leave that out, and give the loss the raw scores.",
            )
        case "logits" if limits and limits[0] >= -1:  # a wide cap is there on purpose
            return (
                "warning",
                f"{takes} {layer} has cut off their range.",
                "Leave that activation out.",
            )
        case "probabilities" if outputs.low < 0 or outputs.high > 1 + _SLACK:
            return (
                "error",
                f"{takes} {layer} gives values {_range(outputs)}.",
                "Use the loss for logits (from_logits=True), or end with a softmax or a sigmoid.",
            )
        case "log-probabilities" if outputs.high > _SLACK or limits:
            return (
                "error",
                f"{takes} {layer} gives values {_range(outputs)}.",
                "Apply log_softmax to the raw scores.",
            )
        case "log-probabilities" if comparison.astray:
            return (
                "error",
                f"{takes} {layer} normalizes along another axis than that of the classes.",
                "Set its dim.",
            )
    return None


def _scale(comparison: Comparison, layer: Layer) -> Flaw | None:
    if not (targets := comparison.targets):
        return None
    plain = comparison.expects == "values"
    low, high = (_limits(comparison, layer) if plain else (0, 1)) or (-math.inf, math.inf)
    if (beyond := _beyond(targets, low, high)) > _SLACK:
        who = f"{layer} gives only" if plain else f"{named(comparison.name)} takes"
        return (
            "error" if beyond > 0.9 else "warning",
            f"The targets run {_range(targets)}, and {who} values from {low:g} to {high:g}.",
            "Scale the targets to that range"
            + (", or leave that activation out." if plain else "."),
        )
    off = decades(targets.rms, 1), decades(targets.rms, comparison.outputs.rms)
    if plain and (min(off) > _FAR_TARGETS or -math.inf < max(off) < -_FAR_TARGETS):
        return (
            "warning",
            f"The targets have a size of {short(targets.rms)}, and the outputs of {layer} one of "
            f"{short(comparison.outputs.rms)}.",
            "Standardize the targets.",
        )
    return None
