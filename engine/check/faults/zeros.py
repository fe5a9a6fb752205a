"""Weights and scales that start at zero. Their own gradients show whether they can learn."""

from collections.abc import Iterator
from dataclasses import replace

from ...models.plan import Fill
from ...models.provenance import Provenance
from ...models.trace import Layer
from ...models.wiring import Wiring
from ...names import module_of, named
from ...results.findings import Cause, Finding
from .fault import Fault


def zeros(wiring: Wiring, provenance: Provenance) -> Iterator[Fault]:
    for layer in wiring.trace.layers:
        if layer.signal and layer.zero and (harm := _harm(wiring, layer, provenance)):
            name = (layer.weights or layer.using("scale"))[0].name
            values, change = wiring.trace.values(name), None
            cause = Cause(f"{named(name)} is all zeros.", "Draw it at random.", blamed=name)
            if not layer.weights:
                change, cause = Fill(values.mean + 1), replace(cause, remedy="Start it at one.")
            if not (layer.weights or values.zero):  # the norm multiplies by 1 + weight
                cause = Cause(
                    f"{named(name)} makes a scale of zero.", "Start it at zero.", "", name
                )
            severity, effect = harm
            finding = Finding("dead", severity, layer.index, effect, cause, module_of(name) or name)
            yield Fault(finding, {name: change})


def _harm(wiring: Wiring, layer: Layer, provenance: Provenance) -> tuple[str, str] | None:
    """The severity and the effect. Zeros are sound in a head and at a branch's end."""
    weight, fed = wiring.trace.weight(layer), wiring.fed(layer, through_norms=True)
    stuck = weight and (weight.stuck or not weight.trainable)
    if weight and stuck:
        if gate := next((x.activation for x in (layer, *fed) if x.gate), None):
            return "error", f"After it, {gate.name} passes neither signal nor gradient."
        if weight.trainable and (partner := _waited_for(wiring, layer)):
            return "error", f"Since {partner} is zero too, neither ever gets a gradient."
    if layer.figures["input_variation"] > 0:  # the zero is only one term of what it computes
        return None
    if layer in wiring.body:
        if stuck:
            return "error", "It never moves, and no other path goes around it."
        if provenance.trained:
            return "error", "Nothing that the model has learned before it gets past it."
        if any(other.zero for other in wiring.trunk if other is not layer):
            return "error", "No signal gets past it, and it is not the only zero on the way."
        return "warning", "No signal gets past it, and no gradient back, until it has moved."
    at_end = layer in wiring.trunk or layer in wiring.branch_ends or any(x.merges for x in fed)
    if layer.normalizes and not (layer.weights or at_end):
        return "warning", "The rest of its branch gets no signal until it has moved."
    return None


def _waited_for(wiring: Wiring, layer: Layer) -> Layer | None:
    """The zeros after a zero layer, or the zero gate on it. Those may stay."""
    fed = wiring.fed(layer, through_norms=True)
    beside = (x for child in fed for x in wiring.parents(child) if x.index < layer.index)
    return next((other for other in (*fed, *beside) if other.zero), None)
