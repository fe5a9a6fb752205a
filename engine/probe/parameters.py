"""The findings that come from a real model's parameters, and from what became of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..checkpoints import tensors as audit
from ..results.findings import Finding
from .trace import Layer, Parameter, Trace
from .wiring import Wiring

_MOST = 4
"""Findings of one kind. Hundreds of tensors often share a fault."""

_CLONED = (
    "Layers that start equal are usually deep copies of one, as nn.TransformerEncoder makes "
    "them; draw each one afresh."
)


def raw_memory(trace: Trace) -> list[Finding]:
    tensors = [parameter.tensor for parameter in trace.parameters.values()]
    found = [finding for tensor in tensors for finding in audit.uninitialized(tensor, masks=False)]
    found += [finding for buffer in trace.buffers for finding in audit.uninitialized(buffer)]
    if not found and blank(trace):
        message = (
            "Every parameter is zero, as fresh memory from to_empty often is. Initialize them."
        )
        found = [Finding("uninitialized", "error", None, message, tensors[0].name)]
    return _placed(trace, found)


def blank(trace: Trace) -> bool:
    """A lone zero layer is a sound linear model."""
    tensors = [parameter.tensor for parameter in trace.parameters.values() if parameter.tensor.real]
    return sum(tensor.matrix for tensor in tensors) > 1 and all(t.values.zero for t in tensors)


def findings(wiring: Wiring, broken: bool) -> Iterator[Finding]:
    """`broken` says that the passes have an error, which explains any missing gradient."""
    trace = wiring.trace
    tensors = [parameter.tensor for parameter in trace.parameters.values()]
    alike = symmetric(wiring)
    yield from _placed(trace, (audit.symmetric(parameter.tensor) for parameter in alike))
    yield from _placed(trace, (finding for tensor in tensors for finding in audit.outliers(tensor)))
    drawn = [p.tensor for p in trace.parameters.values() if p.trainable and p not in alike]
    yield from _placed(trace, audit.duplicates(drawn, _CLONED))
    yield from _placed(trace, _no_gradient(trace, broken))


def symmetric(wiring: Wiring) -> list[Parameter]:
    """Trainable weights that give several units the same function of the same input."""
    found = []
    for name, (layer, use) in wiring.trace.first_uses().items():
        parameter = wiring.trace.parameters[name]
        kernel, values = parameter.tensor.kernel, parameter.tensor.values
        if not (use in layer.weights and use.direct and layer.signal and parameter.trainable):
            continue
        source = wiring.main.get(layer)
        depthwise = (
            kernel.inputs == 1 and kernel.window and source and source.width > 1 and source.index
        )
        several = min(kernel.outputs, layer.width) > 1 and not depthwise
        if several and not values.zero and (values.constant or parameter.repeats):
            found.append(parameter)
    return found


def faulty_zeros(wiring: Wiring) -> Iterator[tuple[Layer, str]]:
    """Zero weights are sound in a head and at a branch's end. Here is where not, and why."""
    for layer in wiring.trace.layers:
        if not (layer.signal and layer.zero):
            continue
        fed = [layer, *wiring.fed(layer, through_norms=True)]
        if gate := next((f for f in fed if f.gate), None):
            yield layer, f"the {gate.activation and gate.activation.name} after it passes no signal"
        elif layer in wiring.body:
            yield layer, "no signal gets past it, and no other path goes around it"
        elif layer.seen_rms == 0 and layer in wiring.main and _is_zero(wiring, wiring.main[layer]):
            yield layer, "since its input comes from zero weights too, neither gets a gradient"


def _is_zero(wiring: Wiring, layer: Layer) -> bool:
    nearest = next((each for each in (layer, *wiring.behind(layer)) if each.weights), None)
    return nearest is not None and nearest.zero


def dead(wiring: Wiring) -> Iterator[Finding]:
    for layer, why in faulty_zeros(wiring):
        name = audit.named((layer.weights or layer.using("scale"))[0].name)
        remedy = "Draw it at random" if layer.weights else "Start it at one"
        yield layer.finding("dead", "error", f"{name} is all zeros, so {why}. {remedy}.")


def _no_gradient(trace: Trace, broken: bool) -> Iterator[Finding]:
    trainable = {n: p for n, p in trace.parameters.items() if p.trainable and p.tensor.values.size}
    unreached = [name for name, parameter in trainable.items() if parameter.gradient is None]
    still = [n for n, p in trainable.items() if p.gradient is not None and not p.learns]

    def finding(severity: str, names: list[str], what: str) -> Finding:
        message = f"{len(names)} of {len(trainable)} parameters ({audit.some(names)}) {what}"
        return Finding("no_gradient", severity, None, message, names[0])

    if unreached:
        what = (
            "are never reached by the backward pass. Look for an unused module, detach or no_grad."
        )
        yield finding("error" if len(unreached) == len(trainable) else "warning", unreached, what)
    if not still:
        return
    zeros = [layer for layer in trace.layers if layer.zero]
    learning = any(parameter.learns for parameter in trainable.values())
    if broken:
        yield finding("warning", still, "get a gradient of exactly zero.")
    elif zeros and learning:
        what = (
            f"get no gradient until zero weights, such as those of {zeros[0]}, have taken a step."
        )
        yield finding("note", still, what)
    else:
        what = "get a gradient of exactly zero. Look for a step function, or a dead or masked path."
        yield finding("warning" if learning else "error", still, what)


def _placed(trace: Trace, findings: Iterable[Finding]) -> list[Finding]:
    """The first few in the order of the pass, each at the layer that first uses its tensor."""
    layers = {name: layer.index for name, (layer, _) in trace.first_uses().items()}
    found = [replace(finding, layer=layers.get(finding.name or "")) for finding in findings]
    found.sort(key=lambda finding: finding.layer or len(trace.layers))
    if rest := [finding.name or "" for finding in found[_MOST:]]:
        last = found[_MOST - 1]
        message = f"{last.message} The same goes for {audit.some(rest)}."
        found[_MOST - 1 :] = [replace(last, message=message)]
    return found
