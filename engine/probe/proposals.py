"""Re-initializations that might mend a model, from the least invasive on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ..checkpoints.tensors import garbage, some
from . import parameters, signals
from .gains import FAR_DECADES, RECTIFIER, UNCENTRED, Gain, gains, odd_scales
from .snippet import Plan
from .trace import Layer, Use
from .wiring import Wiring

_LARGE = 5.0
"""For a bias, a scale or a table."""
_SMALL_STD = 0.02
_SMOOTH = ("gelu", "silu", "mish", "hardswish", "other")

_ZEROS, _ONES = "torch.nn.init.zeros_(p)", "torch.nn.init.ones_(p)"


@dataclass(frozen=True)
class Proposal:
    what: str
    plan: Plan


def repairs(wiring: Wiring) -> Iterator[Proposal]:
    """Those that touch only a few parameters."""
    trace = wiring.trace
    if _afresh(wiring):
        return
    plan, faulty = redraw(wiring).plan, _lost(wiring)
    if head := signals.confident_head(wiring):
        faulty |= {use.name for use in head.uses}
    suspects = {scale.name for scale in odd_scales(wiring, trace.layers)} | {
        gain.use.name
        for gain in gains(wiring, trace.layers)
        if gain.decades > FAR_DECADES or (gain.decades < -FAR_DECADES and gain.layer in wiring.body)
    }
    matrices = {name for name, parameter in trace.parameters.items() if parameter.tensor.matrix}
    for names in (faulty, faulty | suspects) if suspects - faulty else (faulty,):
        few = {name: action for name, action in plan.items() if name in names}
        if few and len(names & matrices) <= max(1, len(matrices) / 2):
            yield Proposal(f"Reset {some(few)}", few)
    if ends := {name: plan[name] for name in _ends(wiring) if name in plan}:
        yield Proposal("Scale down the last layer of each residual branch", ends)


def redraw(wiring: Wiring, times: float = 1.0, bias_std: float = 0.0) -> Proposal:
    """Every matrix at `times` the gain that it needs. Frozen parameters stay, as pretrained."""
    trace, ends, lost = wiring.trace, _ends(wiring), _lost(wiring)
    damped = 1 / math.sqrt(max(1, len(wiring.branch_ends)))
    plan = {
        name: _normal(_SMALL_STD) if trace.parameters[name].tensor.matrix else _ZEROS
        for name in lost
    }
    for name, (layer, use) in trace.first_uses().items():
        if use.role == "shift" and (layer.weights or layer.normalizes):
            plan[name] = _normal(bias_std) if bias_std and layer.weights else _ZEROS
        elif use.role == "scale" and use.direct and (name in lost or _norm_scale(layer, use)):
            plan[name] = f"torch.nn.init.constant_(p, {damped:.2g})" if name in ends else _ONES
    head = signals.confident_head(wiring)
    tables = {use.name for layer in trace.layers for use in layer.using("table")}
    # Backwards, so that a shared matrix is drawn for its first use.
    for gain in gains(wiring, reversed(trace.layers)):
        name = gain.use.name
        if gain.layer is head:
            plan[name] = _normal(min(_SMALL_STD, 1 / math.sqrt(gain.use.fan_in)))
        elif name in tables:
            continue  # a tied head keeps its embedding's scale
        elif name in lost or not gain.use.zero:
            plan[name] = _matrix(gain, damped if name in ends else times)
    plan = {n: action for n, action in plan.items() if trace.parameters[n].trainable or n in lost}
    what = "Draw each weight at the scale that its activation needs"
    what += f", times {times:.3g}" if times != 1 else ""
    what += f", with biases of std {bias_std:g}" if bias_std else ""
    return Proposal(what + (", with damped residual branches" if ends else ""), plan)


def wants_biases(wiring: Wiring) -> bool:
    """No gain alone holds a deep GELU or SiLU net, whose unit scale repels; biases do."""
    return any(layer.activation in _SMOOTH for layer in wiring.trunk)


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
    for layer, _ in signals.faulty_zeros(wiring):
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


def _normal(std: float) -> str:
    return f"torch.nn.init.normal_(p, std={std:.3g})"


def _matrix(gain: Gain, times: float) -> str:
    """By PyTorch's own fan-in where that is the true one, so that one line serves many shapes."""
    wanted, kernel = gain.needed * times, gain.tensor.kernel
    torch_layout = gain.use.layout == "torch"
    if not (torch_layout and len(kernel.shape) > 1 and kernel.fan_in == gain.use.fan_in):
        line = _normal(gain.needed_std * times)
    elif nonlinearity := {RECTIFIER: "relu", 1.0: "linear"}.get(wanted):
        line = f'torch.nn.init.kaiming_normal_(p, nonlinearity="{nonlinearity}")'
    else:
        line = f"torch.nn.init.normal_(p, std={wanted:.3g} / p[0].numel() ** 0.5)"
    if gain.activation in UNCENTRED and kernel.fan_in > 1:
        inputs = "list(range(1, p.ndim))" if torch_layout else "0"
        line += f"\np.data -= p.data.mean({inputs}, keepdim=True)"
    return line
