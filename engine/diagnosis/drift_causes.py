"""Why a pass drifts. Each suspect gives its explanation, or nothing if it is not to blame."""

import math

import numpy as np

from ..network.operations import EPSILON
from ..numbers import decades, factor, short
from ..theory.predict import predict
from ..theory.quadrature import expectations
from .case import TUNE, Case, input_advice
from .drift import WARNING_DECADES, Pass

_FEW = 8  # a norm over fewer values distorts them


def why_drift(case: Case, along: Pass) -> str:
    structure = _residual if case.network.residual != "none" else _norm
    suspects = _input, _bias, _first_kernel, structure, _finite_size, _activation
    return case.odd_weights or next(filter(None, (suspect(case, along) for suspect in suspects)))


def _mostly(along: Pass, part: float) -> bool:
    """Whether this many signed decades account for the drift."""
    return abs(along.drift - part) < min(abs(along.drift) / 2, WARNING_DECADES)


def _input(case: Case, along: Pass) -> str:
    """The first layer turns a mean into spread. A norm, a bound or a bias sets its own scale."""
    network, advice = case.network, input_advice(case.figures)
    std, rms = (float(case.figures[f"activation_{key}"][0]) for key in ("std", "rms"))
    resets = network.norm != "none" or network.activation.profile.limits or case.bias
    if advice and resets and _mostly(along, decades(1, std)):
        return f"this network sets a scale of its own, and {advice}"
    return advice if along.forward and _mostly(along, decades(rms, std)) else ""


def _bias(case: Case, along: Pass) -> str:
    if not (case.bias and along.forward and along.drift > 0):
        return ""
    added = case.bias.std * math.sqrt(along.furthest)
    if not _mostly(along, decades(added, along.std[0])):
        return ""
    return f"each layer adds biases of std {short(case.bias.std)}, which drown the input; use less"


def _first_kernel(case: Case, along: Pass) -> str:
    kernel = case.network.kernel
    if kernel.inputs == kernel.outputs or len(along.decades) < 2:
        return ""
    if not along.forward:
        if not _mostly(along, along.reshaped(kernel)):
            return ""
        return (
            f"most of it is in the last step, from {kernel.outputs} units to {kernel.inputs} "
            "inputs, and is harmless, since no weight gets the input's gradient"
        )
    gain = case.scheme.recipe(kernel).weights.std * math.sqrt(kernel.fan_in)
    if not (_mostly(along, along.decades[1]) and abs(decades(gain, case.needed_gain)) > 0.3):
        return ""
    return (
        f"on the first kernel {case.scheme.name} gives {gain * gain:.3g}/{kernel.fan_in}; use a "
        "scheme that divides by the fan-in, such as he_normal"
    )


def _residual(case: Case, along: Pass) -> str:
    network = case.network
    smaller = "--residual scaled" if network.residual == "plain" else "smaller weights"
    if along.drift < 0:
        if network.norm_position == "post" and network.norm != "none":
            return (
                "each norm after a sum scales down the skip connection too; "
                "use --norm-position pre or --residual scaled"
            )
        return ""
    if case.mismatch > 0.3:
        return f"the branches drown the stream: {case.variances}; use smaller weights"
    if network.normalized_stream:
        return (
            "each block adds a term of fixed size to the stream, whose std so grows as √depth; "
            f"{smaller} would hold it"
        )
    if network.norm == "none":
        return (
            f"each block adds its branch to the stream, so the mean square grows "
            f"{factor(2 * along.rate)} a block; use {smaller} or --norm layer"
        )
    return _norm(case, along)


def _norm(case: Case, along: Pass) -> str:
    network, activation = case.network, case.network.activation
    if network.norm == "none":
        return ""
    if case.gain < 10 * math.sqrt(EPSILON):
        return (
            f"the variance that reaches the norm is near or below its epsilon, {EPSILON:g}, so "
            f"it cannot restore the scale: {case.variances}; use larger weights"
        )
    batch_norm = network.norm == "batch"
    count = math.prod(case.experiment.output_shape[:-1]) if batch_norm else network.width
    if count < _FEW:
        return (
            f"a norm over only {count} values leaves little of them but their order; use a "
            f"larger {'batch' if batch_norm else 'width'}"
        )
    if along.forward or along.drift < 0:
        return _finite_size(case, along) or (
            f"behind a norm the weights' size does not matter, and {activation.name} passes too "
            "little; use --residual scaled or another activation"
        )
    mean, std, _ = expectations(activation, np.ones(1))
    if mean[0] > std[0] / 4 and (
        batch_norm or (network.norm, network.norm_position) == ("layer", "post")
    ):
        other = ", or --norm layer with --norm-position pre" * activation.profile.homogeneous
        return (
            f"{network.norm} norm takes out the mean that {activation.name} makes and scales up "
            "what is left, and the gradient with it, whatever the weights' size; "
            f"use --residual scaled{other}"
        )
    return _finite_size(case, along) or (
        f"at the norm's unit scale {activation.name} passes more of the gradient than of the "
        "signal, whatever the weights' size; use --residual scaled"
    )


def _finite_size(case: Case, along: Pass) -> str:
    """Drift that the theory does not have, once the network has no borders."""
    network, predicted = case.network, case.figures[f"predicted_{along.tensor}_std"]
    start, end = along.layer(0), along.layer(along.furthest)
    wide = borderless = decades(predicted[end], predicted[start])
    if network.kernel.window and not math.isnan(wide):
        prediction = predict(case.experiment, case.scheme, padding=False)
        stds = getattr(prediction, f"{along.tensor}_std")[:, 0]
        borderless = decades(stds[end], stds[start])
    if not abs(borderless) < min(WARNING_DECADES, abs(along.drift) / 2):
        return ""
    reasons = []
    if (padding := wide - borderless) * np.sign(along.drift) > 0.1:
        fits = network.kernel.inputs <= network.width
        reasons.append(
            f"zero padding, which drains {-padding:.1f} decades at the border (use a larger "
            f"--spatial{', or delta_orthogonal with the same gain' * fits})"
        )
    carried = _carried_output(case, along)
    if carried > 0.3:
        reasons.append(
            "the mse loss: its gradient carries the output, which each layer's weights add to "
            "again (--loss random leaves that out)"
        )
    if not reasons or abs(along.drift - wide - carried) > 0.3:
        reasons.append(
            f"narrow width: at {network.width} units, chance moves each layer a bit and "
            f"{network.depth} layers add it up (widen it; --trials shows the spread)"
        )
    return f"the weights' scale is right, and the cause is {' and '.join(reasons)}"


def _carried_output(case: Case, along: Pass) -> float:
    """Decades. The output's share of the gradient's mean square comes back once for each layer."""
    if along.forward or along.drift < 0 or case.experiment.loss != "mse":
        return 0.0
    output = float(case.figures["activation_rms"][-1])
    return math.log10(1 + along.furthest * (output / math.hypot(output, 1)) ** 2) / 2


def _activation(case: Case, along: Pass) -> str:
    activation = case.network.activation
    name, function = activation.name, activation.profile
    exponent = 2 * (case.mismatch if function.homogeneous else along.rate)
    if not abs(exponent) > 0:
        exponent = 2 * along.rate
    change = f"variance {'grows' if exponent > 0 else 'shrinks'} {factor(exponent)} a layer"
    if activation.profile.holds and not case.matched:
        hidden = function.limits and not along.forward and along.drift > 0
        masked = f", though {name}'s bound hides it going forward" if hidden else ""
        return f"{change}{masked}: {case.variances}; {case.remedy}"
    if function.homogeneous:
        return f"the weights' scale is right, and no single cause stands out; {TUNE}"
    if activation.profile.holds:
        return f"{change}, as {name} is not linear at this scale; {case.remedy}"
    slope = float(activation(np.zeros(1))[1][0])
    return (
        f"{change}: {case.variances}, but its slope at zero is {slope:g} and changes with the "
        f"signal's size, so no usual gain holds it; {case.remedy}"
    )
