"""The faults that show in a model's stored values."""

import math
from collections.abc import Collection, Iterator, Sequence

from ...diagnosis.anatomy import Anatomy
from ...diagnosis.causes import FAR_DECADES
from ...diagnosis.drift import ERROR_DECADES
from ...models.plan import Change, Draw, Fault, Fill, Patch, statistic_start
from ...models.trace import Layer, Trace, module_of
from ...models.wiring import Wiring
from ...names import named
from ...numbers import decades, short
from ...results.findings import Finding
from ...weights import tensors as audit
from ...weights.signs import LARGEST, is_lost

_CLONED = (
    "Layers that start equal are usually deep copies of one, as nn.TransformerEncoder makes "
    "them; draw each one afresh."
)


def raw_memory(trace: Trace) -> Iterator[Fault]:
    tensors = [parameter.tensor for parameter in trace.parameters.values() if parameter.tensor.real]
    for tensor in (*tensors, *trace.buffers):
        is_buffer = tensor.name not in trace.parameters
        for finding in audit.uninitialized(tensor, masks=is_buffer):
            yield Fault(finding, _replacements(trace, tensor))
    if blank(trace):
        message = (
            "Every parameter is zero, as fresh memory from to_empty often is. Initialize them."
        )
        finding = Finding("uninitialized", "error", None, message, tensors[0].name)
        yield Fault(finding, dict.fromkeys(tensor.name for tensor in tensors))


def _replacements(trace: Trace, tensor: audit.Tensor) -> dict[str, Change | None]:
    """Raw memory need not look it, so the rest of a tensor's module is lost with it."""
    start = statistic_start(tensor.name)
    if tensor.name not in trace.parameters and not start:
        return {}
    if not is_lost(tensor):
        return {tensor.name: Patch(math.inf if tensor.values.peak < LARGEST else LARGEST)}
    module = module_of(tensor.name)
    statistics = {x.name: statistic_start(x.name) for x in trace.buffers}
    lost: dict[str, Change | None] = {n: start for n, start in statistics.items() if start}
    if not start:
        lost |= dict.fromkeys(name for name, p in trace.parameters.items() if p.tensor.real)
    return {name: change for name, change in lost.items() if module_of(name) == module}


def blank(trace: Trace) -> bool:
    """A lone zero layer is a sound linear model."""
    tensors = [parameter.tensor for parameter in trace.parameters.values() if parameter.tensor.real]
    return sum(tensor.matrix for tensor in tensors) > 1 and all(t.values.zero for t in tensors)


def symmetric(wiring: Wiring) -> Iterator[Fault]:
    """Trainable weights that give several units the same function of the same input."""
    for name, (layer, use) in wiring.trace.first_uses.items():
        parameter = wiring.trace.parameters[name]
        tensor, kernel, source = parameter.tensor, parameter.tensor.kernel, wiring.main.get(layer)
        if not (use in layer.weights and use.direct and layer.signal and parameter.trainable):
            continue
        depthwise = (
            kernel.inputs == 1 and kernel.window and source and source.width > 1 and source.index
        )
        several = min(kernel.outputs, layer.width) > 1 and not depthwise
        if several and not tensor.values.zero and (tensor.values.constant or tensor.repeats):
            yield Fault(audit.symmetric(tensor), {name: None})


def zeros(wiring: Wiring) -> Iterator[Fault]:
    """Zeros are sound in a head and at a branch's end, and a fault elsewhere."""
    for layer in wiring.trace.layers:
        if layer.signal and layer.zero and (why := _harm(wiring, layer)):
            use = (layer.weights or layer.using("scale"))[0]
            values, change = wiring.trace.values(use.name), None
            what, remedy = "is all zeros", "Draw it at random"
            if not layer.weights:
                change, remedy = Fill(values.mean + 1), "Start it at one"
                if not values.zero:  # the norm multiplies by 1 + weight
                    what, remedy = "makes a scale of zero", "Start it at zero"
            message = f"{named(use.name)} {what}, so {why}. {remedy}."
            name = module_of(use.name) or use.name
            yield Fault(Finding("dead", "error", layer.index, message, name), {use.name: change})


def _harm(wiring: Wiring, layer: Layer) -> str:
    fed = [layer, *wiring.fed(layer, through_norms=True)]
    if gate := next((f.activation for f in fed if f.gate), None):
        return f"the {gate.name} after it passes no signal"
    if layer in wiring.body:
        return "no signal gets past it, and no other path goes around it"
    if partner := _deadlocked(wiring, layer, fed[1:]):
        return f"it and the zeros of {partner} each keep the other from getting a gradient"
    if layer in wiring.branch_ends or layer in wiring.trunk:
        return ""
    if layer.normalizes and not layer.weights:
        return "the rest of its branch gets no signal"
    if any(later.zero and later.weights for later in fed[1:]) and layer.weights:
        return "since the weights after it are zeros too, neither gets a gradient"
    return ""


def _deadlocked(wiring: Wiring, layer: Layer, fed: Sequence[Layer]) -> Layer | None:
    """The zero gate on a zero layer that training has not moved. The gate may stay."""
    weight = wiring.trace.weight(layer)
    if not (weight and weight.stuck):
        return None
    beside = (x for child in fed for x in wiring.parents(child) if x.index < layer.index)
    return next((other for other in (*fed, *beside) if other.zero), None)


def odd_scales(anatomy: Anatomy) -> Iterator[Fault]:
    """Norms' scales that are far from one, as when a loop draws every parameter alike."""
    for index, layer in enumerate(anatomy.layers):
        name, size = layer.norm_scale or ("", 1.0)
        if abs(decades(size, 1)) > FAR_DECADES and not layer.trained:
            message = (
                f"{named(name)} has a size of {short(size)}. A norm's scale should start at one."
            )
            yield Fault(Finding("norm_scale", "warning", index, message, name), {name: Fill(1)})


def loud_additions(wiring: Wiring, trained: Collection[str]) -> Iterator[Fault]:
    """A fresh path that is added to a trained one, as an adapter is, should start out silent."""
    for merge in (layer for layer in wiring.trace.layers if layer.merges and trained):
        ends = filter(None, map(wiring.nearest_weights, wiring.parents(merge)))
        paths = {all(use.name in trained for use in end.weights): end for end in ends}
        fresh, old = paths.get(False), paths.get(True)
        if not (fresh and old and fresh.index > old.index and fresh in wiring.parents(merge)):
            continue
        noise, signal = fresh.figures["activation_std"], old.figures["activation_std"]
        if noise > signal / 2:
            message = (
                f"The fresh {fresh} adds noise of std {short(noise)} to the {short(signal)} of the "
                f"trained {old}. Start it at zero, so that the model begins as it was trained."
            )
            changes = {use.name: Fill(0) for use in fresh.uses}
            yield Fault(fresh.finding("loud_adapter", "warning", message), changes)


def faint(anatomy: Anatomy) -> Iterator[Fault]:
    """Norms and skip connections can carry a signal past weights that are all but zero."""
    layers = enumerate(anatomy.layers)
    found = [(i, m) for i, layer in layers for m in layer.matrices if m.gain and not m.normed]
    tiny = [(index, matrix) for index, matrix in found if matrix.mismatch < -ERROR_DECADES]
    if len(tiny) > max(2, 0.75 * len(found)):
        layer, matrix = tiny[0]
        what = (
            f"{len(tiny)} of {len(found)} matrices are over 100 times too small, so each passes "
            "next to no gradient to the one before it."
        )
        why = f"The first is {matrix.label}. Draw them at a std near 1/√fan_in."
        yield Fault(anatomy.finding("gradient_vanishing", "error", layer, what, why))


def blemishes(trace: Trace, trained: Collection[str]) -> Iterator[Fault]:
    """Outliers and copies, which seldom stop a model from learning."""
    fresh = {n: p.tensor for n, p in trace.parameters.items() if n not in trained}
    for name, tensor in fresh.items():
        for finding in audit.outliers(tensor):
            yield Fault(finding, {name: Patch(tensor.values.peak / 2)})
    drawn = [t for name, t in fresh.items() if trace.parameters[name].trainable and not t.repeats]
    for finding in audit.duplicates(drawn, _CLONED):
        values = fresh[finding.name or ""].values
        _, *copies = (tensor.name for tensor in drawn if tensor.values == values)
        yield Fault(finding, dict.fromkeys(copies, Draw(values.std)))
