"""The findings that come from what the two passes carried."""

import math
from collections.abc import Iterator, Sequence

from ..checkpoints.tensors import named
from ..diagnosis.drift import ERROR_DECADES
from ..diagnosis.symptoms import COLLAPSED, DEAD_UNITS, SATURATED
from ..numbers import decades, factor, short
from ..results.findings import Finding
from .causes import cause, culprit, unscaled_input
from .drifts import Drift
from .trace import Layer
from .wiring import Wiring

_FLAT_AT_ZERO = ("relu", "relu6", "threshold")
_NEAR_UNDERFLOW = {"float16": 1e-6, "float64": 1e-300}
_LOSS_WARNING, _LOSS_ERROR = 2.5, 5.0
"""Nats above ln(classes). Logits of std 1 add a half; at 5 the right class gets under 1% of an
even share."""


def findings(wiring: Wiring, drifts: Sequence[Drift]) -> Iterator[Finding]:
    dead = list(_dead(wiring))[:1]
    yield from dead
    told = _worth_telling(drifts)
    yield from (_drift(wiring, drift) for drift in told if drift.forward)
    if not dead:
        yield from _collapse(wiring)
        yield from _dead_units(wiring)
    yield from _overflow(wiring)
    yield from (_drift(wiring, drift) for drift in told if not drift.forward)
    yield from _saturated(wiring)
    yield from _initial_loss(wiring)


def at(layer: Layer, code: str, severity: str, message: str) -> Finding:
    return Finding(code, severity, layer.index, message, layer.name)


def _worth_telling(drifts: Sequence[Drift]) -> list[Drift]:
    errors = [drift for drift in drifts if drift.severity == "error"]
    return errors or [drift for drift in drifts if drift.severity]


def _drift(wiring: Wiring, drift: Drift) -> Finding:
    start, end, span = drift.start, drift.furthest.layer, drift.span
    values = [
        short(layer.figures["activation_std"] if drift.forward else layer.gradient_norm)
        for layer in (start, end)
    ]
    change = drift.furthest.change
    what = f"The {'activation std' if drift.forward else 'gradient norm'}"
    if drift.forward and start.index == 0 and drift.grows:
        what += f" reaches {values[1]} at {end}, {change:.1f} decades too large"
    else:
        what += (
            f" {'gains' if drift.grows else 'loses'} {change:.1f} decades, from {values[0]} at "
            f"{start} to {values[1]} at {end}"
        )
    if (steps := matrices_in(wiring, span)) > 2 and start.index:
        what += f", {factor((change if drift.grows else -change) / steps)} a layer"
    lone = culprit(wiring, span, drift.grows)
    layer = lone.layer if lone else drift.crossing
    if drift.crossing is not end:
        what += f"; it is out of range from {drift.crossing}"
    if drift.severity == "warning" and change > ERROR_DECADES:
        excused = change - drift.furthest.excess
        what += f"; pooling, norms or the activations' own scale excuse {excused:.1f} decades"
    # Either the input's own size shows, or a layer that sets its own scale takes it away.
    by_input = abs(decades(wiring.trace.layers[0].figures["activation_rms"], 1)) > change - 1
    why = unscaled_input(wiring) if drift.forward and by_input else ""
    message = f"{what}. {why or cause(wiring, span, drift.grows, drift.forward)}"
    if drift.severity == "warning":
        return at(layer, "drifting", "warning", message)
    code = ("" if drift.forward else "gradient_") + ("exploding" if drift.grows else "vanishing")
    return at(layer, code, "error", message)


def matrices_in(wiring: Wiring, span: range) -> int:
    return sum(bool(wiring.trace.layers[index].using("matrix")) for index in span)


def _overflow(wiring: Wiring) -> Iterator[Finding]:
    trace = wiring.trace
    for layer in trace.layers[1:]:
        if layer.figures["activation_rms"] == math.inf and not layer.masked:
            source = wiring.main.get(layer)
            size = source.figures["activation_rms"] if source else math.nan
            why = (
                "Look for a division by zero, a log or a root of a negative value, or a full mask."
            )
            if size > 100:
                why = cause(wiring, range(1, layer.index + 1), True, True)
            given = f", from an input of size {short(size)}" if source else ""
            yield at(layer, "overflow", "error", f"{layer} yields inf or nan{given}. {why}")
            return
    if trace.loss is not None and not math.isfinite(trace.loss):
        message = f"The loss is {trace.loss}, though every layer is finite. Look at the labels."
        yield at(trace.layers[-1], "overflow", "error", message)
        return
    for layer in reversed(trace.layers[1:]):
        sizes = layer.figures["gradient_rms"], layer.figures["weight_gradient_std"]
        if math.inf in sizes and not layer.masked:
            message = (
                f"The gradient turns to inf or nan at {layer}, though the forward pass is finite. "
                "If it does not explode, look for a root, a log or a norm taken at zero."
            )
            yield at(layer, "gradient_overflow", "error", message)
            return


def faulty_zeros(wiring: Wiring) -> Iterator[tuple[Layer, str]]:
    """Zero weights are sound in a head and at a branch's end. Here is where not, and why."""
    for layer in wiring.trace.layers:
        if not (layer.signal and layer.zero):
            continue
        fed = [layer, *wiring.fed(layer, through_norms=True)]
        if gate := next((f for f in fed if f.activation in _FLAT_AT_ZERO and not f.merges), None):
            yield layer, f"the {gate.activation} after it passes no signal"
        elif layer in wiring.body:
            yield layer, "no signal gets past it, and no other path goes around it"
        elif layer.seen_rms == 0 and layer in wiring.main and _is_zero(wiring, wiring.main[layer]):
            yield layer, "since its input comes from zero weights too, neither gets a gradient"


def _is_zero(wiring: Wiring, layer: Layer) -> bool:
    nearest = next((each for each in (layer, *wiring.behind(layer)) if each.weights), None)
    return nearest is not None and nearest.zero


def _dead(wiring: Wiring) -> Iterator[Finding]:
    zeros = dict(faulty_zeros(wiring))
    for layer in wiring.trace.layers[1:]:
        if layer in zeros:
            scale = not layer.weights
            name = named((layer.weights or layer.using("scale"))[0].name)
            remedy = "Start it at one" if scale else "Draw it at random"
            message = f"{name} is all zeros, so {zeros[layer]}. {remedy}."
            yield at(layer, "dead", "error", message)
        elif layer in wiring.trunk and layer.figures["activation_rms"] == 0:
            yield from _silent(wiring, layer)


def _silent(wiring: Wiring, layer: Layer) -> Iterator[Finding]:
    source = wiring.main.get(layer)
    before = source.figures["activation_rms"] if source else math.nan
    if not before > 0 or layer.zero:
        return
    if before < _NEAR_UNDERFLOW.get(wiring.trace.dtype, 1e-35):
        message = f"The activations underflow {wiring.trace.dtype} and are all zeros at {layer}."
        yield at(layer, "underflow", "error", message)
    elif source and (layer in wiring.body or layer.activation):
        mean, std = (short(source.figures[key]) for key in ("activation_mean", "activation_std"))
        message = (
            f"Every activation of {layer} is zero; its input has mean {mean} and std {std}. Look "
            "for a negative bias, or weights with a negative mean."
        )
        yield at(layer, "dead", "error", message)


def _collapse(wiring: Wiring) -> Iterator[Finding]:
    for chain in (chain for chain in wiring.chains if chain.trunk):
        varied = False
        for layer in chain.body:
            variation = layer.figures["input_variation"]
            if varied and variation < COLLAPSED and not layer.masked:
                message = (
                    f"From {layer} the output no longer depends on the input: across the batch it "
                    f"varies by {short(variation)} of its size, while its std, "
                    f"{short(layer.figures['activation_std'])}, comes from biases and constants. "
                    + cause(wiring, range(1, layer.index + 1), False, True)
                )
                yield at(layer, "input_collapse", "error", message)
                return
            # Equal examples differ by rounding or, after a lookup, not at all.
            varied |= variation > 1000 * COLLAPSED


def _dead_units(wiring: Wiring) -> Iterator[Finding]:
    for layer in wiring.trace.layers:
        dead = layer.figures["dead_fraction"]
        # With few units, or few values for each, chance alone silences most.
        telling = layer.width > 8 and layer.size >= 4 * layer.width
        if telling and layer.figures["preactivation_std"] > 0 and dead > DEAD_UNITS:
            message = (
                f"{dead:.0%} of the units of {layer} are zero on the whole batch, so they get no "
                "gradient. Look for a negative bias, or weights with a mean."
            )
            yield at(layer, "dead_units", "warning", message)
            return


def _saturated(wiring: Wiring) -> Iterator[Finding]:
    for layer in wiring.trace.layers:
        if (share := layer.figures["saturated_fraction"]) > SATURATED:
            std, why = layer.figures["preactivation_std"], "Scale the weights before it down."
            if std < 1:
                why = "A bias puts them there, which is sound only if it is a deliberate prior."
            message = (
                f"{share:.0%} of the values of {layer} are within 1% of {layer.activation}'s "
                f"limits, where its slope is near zero; its input has std "
                f"{short(std)}. {unscaled_input(wiring) or why}"
            )
            yield at(layer, "saturated", "warning", message)
            return


def confident_head(wiring: Wiring) -> Layer | None:
    """The layer behind a first cross-entropy that is too high, if it is."""
    loss = wiring.trace.cross_entropy
    if not (loss and _LOSS_WARNING < loss.excess < math.inf):
        return None
    logits = wiring.trace.layers[loss.layer]
    return next((each for each in (logits, *wiring.behind(logits)) if each.using("matrix")), logits)


def _initial_loss(wiring: Wiring) -> Iterator[Finding]:
    loss, head = wiring.trace.cross_entropy, confident_head(wiring)
    if not (loss and head):
        return
    message = (
        f"The first cross-entropy is {'about ' if loss.estimated else ''}{short(loss.value)}, "
        f"where a uniform guess among {loss.classes:,} classes gives "
        f"{short(math.log(loss.classes))}: the logits of {head} have std "
        f"{short(head.figures['activation_std'])}"
    )
    if weight := wiring.trace.weight(head):
        message += (
            f", from weights of std {short(weight.tensor.values.std)} on an input of size "
            f"{short(head.seen_rms)}"
        )
    severity = "error" if loss.excess > _LOSS_ERROR else "warning"
    yield at(head, "initial_loss", severity, f"{message}. Bring the logits' std below 1.")
