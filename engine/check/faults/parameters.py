"""The faults that show in a model's stored values."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

from ...diagnosis.anatomy import Anatomy
from ...diagnosis.decades import FAR_DECADES, NOTABLE_DECADES
from ...models.plan import Change, Draw, Fill, Patch, statistic_start
from ...models.trace import Trace
from ...models.wiring import Wiring
from ...names import module_of, named
from ...numbers import decades, percent, short
from ...results.findings import Cause
from ...weights import audit
from ...weights.signs import LARGEST, is_lost
from ...weights.tensors import Tensor
from .fault import Fault


def raw_memory(trace: Trace) -> Iterator[Fault]:
    tensors = [parameter.tensor for parameter in trace.parameters.values() if parameter.tensor.real]
    yield from (_unwritten(trace, name, share) for name, share in trace.gaps.items())
    for tensor in (x for x in (*tensors, *trace.buffers) if x.name not in trace.gaps):
        is_buffer = tensor.name not in trace.parameters
        for finding in audit.uninitialized(tensor, masks=is_buffer):
            yield Fault(finding, _replacements(trace, tensor))
    if blank(trace):
        reason = "Every parameter is zero, as fresh memory from to_empty often is."
        cause = Cause(reason, "Initialize them.", blamed=tensors[0].name)
        yield Fault.of("uninitialized", "error", "", cause, dict.fromkeys(x.name for x in tensors))


def _unwritten(trace: Trace, name: str, share: float) -> Fault:
    kind, start = "parameter" if name in trace.parameters else "buffer", statistic_start(name)
    part = "" if share == 1 else f"{percent(share)} of " if 0.01 <= share <= 0.99 else "part of "
    reason = f"Nothing writes {part}the {kind} {named(name)}."
    mendable = kind == "parameter" or bool(start)
    cause = Cause(reason, "Set it in the initializer.", blamed=name, in_code=not mendable)
    effect = "It would hold whatever to_empty or torch.empty found in memory."
    return Fault.of("uninitialized", "error", effect, cause, {name: start} if mendable else {})


def _replacements(trace: Trace, tensor: Tensor) -> dict[str, Change | None]:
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
            # The next layer's random weights part the units, if there is a signal to learn from.
            severity = "error" if layer in wiring.trunk else "warning"
            yield Fault(replace(audit.symmetric(tensor), severity=severity), {name: None})


def odd_scales(anatomy: Anatomy) -> Iterator[Fault]:
    """Norms' scales that are far from one, as when a loop draws every parameter alike."""
    for layer in anatomy.layers:
        name, size = layer.norm_scale or ("", 1.0)
        if abs(decades(size, 1)) > FAR_DECADES and not layer.trained:
            reason = f"{named(name)} has a size of {short(size)}."
            cause = Cause(reason, "A norm's scale should start at one.", blamed=name)
            yield Fault.of("norm_scale", "warning", "", cause, {name: Fill(1)})


def loud_additions(wiring: Wiring, trained: Collection[str]) -> Iterator[Fault]:
    """A fresh path that is added to a trained one, as an adapter is, should start out silent."""
    for merge in (layer for layer in wiring.trace.layers if layer.merges and trained):
        ends = filter(None, map(wiring.nearest_weights, wiring.parents(merge)))
        paths = {all(use.name in trained for use in end.weights): end for end in ends}
        fresh, old = paths.get(False), paths.get(True)
        if not (fresh and old and fresh.index > old.index and fresh in wiring.parents(merge)):
            continue
        noise, signal = fresh.figures["activation_std"], old.figures["activation_std"]
        if noise > signal / 10**NOTABLE_DECADES:
            cause = Cause(
                f"The fresh {fresh} adds noise to the trained {old}.",
                "Start it at zero, so that the model begins as it was trained.",
                blamed=fresh.weights[0].name,
            )
            effect = (
                f"The noise has a std of {short(noise)}, and the signal one of {short(signal)}."
            )
            changes = {use.name: Fill(0) for use in fresh.uses}
            yield Fault(fresh.finding("loud_adapter", "warning", effect, cause), changes)


def minor_faults(trace: Trace, trained: Collection[str]) -> Iterator[Fault]:
    """Outliers and copies, which seldom stop a model from learning."""
    fresh = {n: p.tensor for n, p in trace.parameters.items() if n not in trained}
    for name, tensor in fresh.items():
        for finding in audit.outliers(tensor):
            yield Fault(finding, {name: Patch(tensor.values.peak / 2)})
    drawn = [t for name, t in fresh.items() if trace.parameters[name].trainable and not t.repeats]
    effect = "Such layers are usually deep copies of one, as nn.TransformerEncoder makes them."
    for finding, copies in audit.duplicates(drawn, "Draw each one afresh.", effect):
        yield Fault(finding, dict.fromkeys(copies, Draw(fresh[copies[0]].values.std)))
