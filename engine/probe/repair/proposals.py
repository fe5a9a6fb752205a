"""Re-initializations that might mend a model, from the least invasive on."""

import math
from collections.abc import Iterator

from ...checkpoints.tensors import garbage, some
from ...diagnosis.anatomy import Matrix
from ...diagnosis.causes import FAR_DECADES
from ...numbers import decades
from .. import loss, parameters
from ..anatomy import matrices
from ..examination import Examination
from ..trace import Layer, Use
from ..wiring import Wiring
from .plan import Change, Draw, Fill, Plan

_LARGE = 5.0
"""For a bias, a scale or a table."""
_SMALL_STD = 0.02


def repairs(examination: Examination) -> Iterator[Plan]:
    """Those that touch only a few parameters."""
    wiring, trace = examination.wiring, examination.trace
    if _afresh(wiring):
        return
    changes, faulty = redraw(wiring).changes, _lost(wiring)
    if head := loss.confident_head(wiring):
        faulty |= {use.name for use in head.uses}
    scales = (layer.norm_scale for layer in examination.anatomy.layers if layer.norm_scale)
    suspects = {name for name, size in scales if abs(decades(size, 1)) > FAR_DECADES} | {
        use.name
        for layer in trace.layers
        for use, matrix in matrices(wiring, layer).items()
        if (abs(matrix.mismatch) if layer in wiring.body else matrix.mismatch) > FAR_DECADES
    }
    weights = {name for name, parameter in trace.parameters.items() if parameter.tensor.matrix}
    for names in (faulty, faulty | suspects) if suspects - faulty else (faulty,):
        few = {name: change for name, change in changes.items() if name in names}
        if few and len(names & weights) <= max(1, len(weights) / 2):
            yield Plan(f"Reset {some(few)}", few)
    if ends := {name: changes[name] for name in _ends(wiring) if name in changes}:
        yield Plan("Scale down the last layer of each residual branch", ends)


def redraw(wiring: Wiring, times: float = 1.0, bias_std: float = 0.0) -> Plan:
    """Every matrix at `times` the gain that it needs. Frozen parameters stay, as pretrained."""
    trace, ends, lost = wiring.trace, _ends(wiring), _lost(wiring)
    damped = 1 / math.sqrt(max(1, len(wiring.branch_ends)))
    changes: dict[str, Change] = {
        name: Draw(_SMALL_STD) if trace.parameters[name].tensor.matrix else Fill(0) for name in lost
    }
    for name, (layer, use) in trace.first_uses().items():
        if use.role == "shift" and (layer.weights or layer.normalizes):
            changes[name] = Draw(bias_std) if bias_std and layer.weights else Fill(0)
        elif use.role == "scale" and use.direct and (name in lost or _norm_scale(layer, use)):
            changes[name] = Fill(damped if name in ends else 1)
    head = loss.confident_head(wiring)
    tables = {use.name for layer in trace.layers for use in layer.using("table")}
    for layer in reversed(trace.layers):  # so that a shared matrix is drawn for its first use
        for use, matrix in matrices(wiring, layer).items():
            if layer is head:
                changes[use.name] = Draw(min(_SMALL_STD, 1 / math.sqrt(use.fan_in)))
            elif use.name not in tables and (use.name in lost or not use.zero):
                changes[use.name] = _at_gain(matrix, damped if use.name in ends else times)
    changes = {n: c for n, c in changes.items() if trace.parameters[n].trainable or n in lost}
    what = "Draw each weight at the scale that its activation needs"
    what += f", times {times:.3g}" if times != 1 else ""
    what += f", with biases of std {bias_std:g}" if bias_std else ""
    return Plan(what + (", with damped residual branches" if ends else ""), changes)


def wants_biases(wiring: Wiring) -> bool:
    """No gain alone holds a deep GELU or SiLU net, whose unit scale repels; biases do."""
    return any(
        x.activation and not (x.activation.holds or x.activation.offset) for x in wiring.trunk
    )


def _raw(wiring: Wiring) -> set[str]:
    """With the other parameters of their modules, since raw memory need not look it."""
    found = wiring.trace.parameters
    modules = {_module(name) for name, p in found.items() if garbage(p.tensor, masks=False)}
    return {name for name, p in found.items() if p.tensor.real and _module(name) in modules}


def _module(name: str) -> str:
    return name.rpartition(".")[0]


def _afresh(wiring: Wiring) -> bool:
    """Whether the whole model is raw memory, rather than a new layer on pretrained ones."""
    trace = wiring.trace
    raw, modules = set(map(_module, _raw(wiring))), set(map(_module, trace.parameters))
    zeros = {_module(layer.uses[0].name) for layer in trace.layers if layer.zero}
    return bool(raw and len(raw | zeros) > max(1, len(modules) / 5)) or parameters.blank(trace)


def _lost(wiring: Wiring) -> set[str]:
    """The parameters whose values are of no use, whatever the others are."""
    trace = wiring.trace
    if _afresh(wiring):
        return {name for name, parameter in trace.parameters.items() if parameter.tensor.real}
    lost = _raw(wiring) | {parameter.tensor.name for parameter in parameters.symmetric(wiring)}
    for layer, _ in parameters.faulty_zeros(wiring):
        lost |= {use.name for use in layer.weights or layer.using("scale")}
    for name, (_, use) in trace.first_uses().items():
        parameter = trace.parameters[name]
        if use.role != "matrix" and parameter.trainable and parameter.tensor.values.rms > _LARGE:
            lost.add(name)
    return lost


def _norm_scale(layer: Layer, use: Use) -> bool:
    return layer.normalizes and not use.zero


def _ends(wiring: Wiring) -> set[str]:
    return {layer.using("matrix", "scale")[-1].name for layer in wiring.branch_ends}


def _at_gain(matrix: Matrix, times: float) -> Draw:
    gain, activation = matrix.needed_gain * times, matrix.activation
    centred = bool(activation.limits and activation.offset) and matrix.fan_in > 1
    return Draw(gain / math.sqrt(matrix.fan_in), centred, gain)
