"""Re-initializations that might mend a model, from the least invasive on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ..audit.tensors import garbage, some
from . import parameters, signals
from .gains import FAR_DECADES, RECTIFIER, UNCENTRED, Gain, gains, odd_scales
from .snippet import Plan
from .wiring import Wiring

_LARGE = 5.0
"""For a bias or a scale."""
_SMALL_STD = 0.02
_SMOOTH = ("gelu", "silu", "mish", "hardswish", "other")

_ZEROS, _ONES = "torch.nn.init.zeros_(p)", "torch.nn.init.ones_(p)"


@dataclass(frozen=True)
class Proposal:
    what: str
    plan: Plan


def repairs(wiring: Wiring) -> Iterator[Proposal]:
    """Those that touch only a few parameters."""
    plan, trace = redraw(wiring).plan, wiring.trace
    raw = _raw(wiring)
    if len(raw) > 1 or parameters.blank(trace):
        return  # the rest may be raw memory too, that happens not to look it
    faulty = raw | {parameter.tensor.name for parameter in parameters.symmetric(wiring)}
    for layer, _ in signals.faulty_zeros(wiring):
        faulty |= {use.name for use in layer.weights or layer.using("scale")}
    if head := signals.confident_head(wiring):
        faulty |= {use.name for use in head.uses}
    for name, (layer, use) in trace.first_uses().items():
        if use not in layer.weights and trace.parameters[name].tensor.values.rms > _LARGE:
            faulty.add(name)
    suspects = {
        gain.use.name
        for gain in gains(wiring, trace.layers)
        if gain.decades > FAR_DECADES or (gain.decades < -FAR_DECADES and gain.layer in wiring.body)
    }
    suspects |= {scale.name for scale in odd_scales(wiring, trace.layers)}
    matrices = sum(parameter.tensor.matrix for parameter in trace.parameters.values())
    for names in (faulty, faulty | suspects)[: 1 + bool(suspects - faulty)]:
        few = {name: action for name, action in plan.items() if name in names}
        if few and 2 * sum(trace.parameters[name].tensor.matrix for name in few) <= max(
            2, matrices
        ):
            yield Proposal(f"Resetting {some(few)}", few)
    if ends := {name: plan[name] for name in _ends(wiring) if name in plan}:
        yield Proposal("Scaling down the last layer of each residual branch", ends)


def redraw(wiring: Wiring, times: float = 1.0, bias_std: float = 0.0) -> Proposal:
    """Every matrix at `times` the gain that it needs. Frozen parameters stay, as pretrained."""
    trace, ends, raw = wiring.trace, _ends(wiring), _raw(wiring)
    afresh = len(raw) > 1 or parameters.blank(trace)
    damped = 1 / math.sqrt(max(1, len(wiring.branch_ends)))
    faulty = {layer for layer, _ in signals.faulty_zeros(wiring)}
    alike = {parameter.tensor.name for parameter in parameters.symmetric(wiring)}
    plan = {}
    for name, (layer, use) in trace.first_uses().items():
        values = trace.parameters[name].tensor.values
        lost = afresh or name in raw or name in alike or (layer in faulty and use.zero)
        if use.role == "shift" and (lost or layer.weights or layer.normalizes):
            plan[name] = _normal(bias_std) if bias_std and layer.weights else _ZEROS
        elif (
            use.role == "scale"
            and use.direct
            and (lost or values.rms > _LARGE or (layer.normalizes and not use.zero))
        ):
            plan[name] = f"torch.nn.init.constant_(p, {damped:.2g})" if name in ends else _ONES
        elif use.role == "table" and (lost or values.rms > _LARGE):
            plan[name] = _normal(_SMALL_STD)
    head, drawn = signals.confident_head(wiring), set()
    for gain in gains(wiring, trace.layers):
        name = gain.use.name
        deliberate = gain.use.zero and not (afresh or gain.layer in faulty)
        if gain.layer is head or (
            trace.cross_entropy and gain.layer.index == trace.cross_entropy.layer
        ):
            plan[name] = _normal(min(_SMALL_STD, 1 / math.sqrt(gain.use.fan_in)))
        elif name not in drawn and not deliberate:
            plan[name] = _matrix(gain, damped if name in ends else times)
        drawn.add(name)
    for name, parameter in trace.parameters.items():
        if parameter.tensor.real and (afresh or name in raw):
            plan.setdefault(name, _normal(_SMALL_STD) if parameter.tensor.matrix else _ZEROS)
        elif not parameter.trainable:
            plan.pop(name, None)
    what = "Drawing each weight at the scale that its activation needs"
    what += f", times {times:.3g}" if times != 1 else ""
    what += f", with biases of std {bias_std:g}" if bias_std else ""
    return Proposal(what + (", and damping the residual branches" if ends else ""), plan)


def wants_biases(wiring: Wiring) -> bool:
    """No gain alone holds a deep GELU or SiLU net, whose unit scale repels; biases do."""
    return any(layer.activation in _SMOOTH for layer in wiring.trunk)


def _raw(wiring: Wiring) -> set[str]:
    return {name for name, p in wiring.trace.parameters.items() if garbage(p.tensor, masks=False)}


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
