"""Why a symptom appears, and what to change."""

import math
from dataclasses import dataclass

import numpy as np

from ..experiment import Experiment
from ..network.architecture import Network
from ..network.operations import EPSILON
from ..numbers import decades, factor, short
from ..run import Figures, Finding, by_severity
from ..schemes.distributions import Constant, Distribution
from ..schemes.scheme import Scheme
from ..theory.predict import predict
from .drift import WARNING_DECADES, Pass
from .symptoms import Symptom, symptoms

_MATCHED = 0.003  # decades, within which a gain counts as the needed one


def diagnose(experiment: Experiment, scheme: Scheme, figures: Figures) -> tuple[Finding, ...]:
    """Each finding says what happened, from which layer, why, and what to change."""
    case = _Case(experiment, scheme, figures)
    return by_severity(
        Finding(s.code, s.severity, s.layer, "; ".join(filter(None, (s.what, case.explain(s)))))
        for s in symptoms(experiment, scheme, figures)
    )


@dataclass(frozen=True)
class _Case:
    experiment: Experiment
    scheme: Scheme
    figures: Figures

    @property
    def network(self) -> Network:
        return self.experiment.network

    @property
    def weights(self) -> Distribution:
        kernel = self.network.inner_kernel if self.network.depth > 1 else self.network.kernel
        return self.scheme.recipe(kernel).weights

    @property
    def fan_in(self) -> int:
        return (self.network.inner_kernel if self.network.depth > 1 else self.network.kernel).fan_in

    @property
    def gain(self) -> float:
        """The weights' size relative to LeCun's: √(fan_in · Var[w])."""
        return self.weights.std * math.sqrt(self.fan_in)

    @property
    def needed_gain(self) -> float:
        return self.network.activation.usual_gain * math.sqrt(1 - self.network.dropout)

    @property
    def mismatch(self) -> float:
        """By how many decades the weights are too large."""
        return decades(self.gain, self.needed_gain) if self.gain else -math.inf

    @property
    def remedy(self) -> str:
        named = {"1": "lecun_normal", "1.414": "he_normal"}
        activation, gain = self.network.activation, f"{self.needed_gain:.4g}"
        if activation.critical is None or abs(self.mismatch) <= _MATCHED:
            return "`initx tune` finds what holds"
        usual = named.get(gain, f"lecun_normal:gain={gain}")
        return f"use {usual}" + ("" if activation.function.homogeneous else ", or `initx tune`")

    @property
    def variances(self) -> str:
        """What the scheme gives and what the activation needs, as fractions of the fan-in."""
        activation = self.network.activation.name
        if self.network.dropout:
            activation += f" with dropout {self.network.dropout:g}"
        given = f"{self.gain * self.gain:.3g}/{self.fan_in}"
        needs = "needs" if self.network.activation.critical else "usually gets"
        needed = f"{self.needed_gain**2:.3g}/{self.fan_in}"
        return f"{self.scheme.name} gives {given}, {activation} {needs} {needed}"

    def explain(self, symptom: Symptom) -> str:
        if symptom.along:
            return self._drift(symptom.along)
        match symptom.code:
            case "symmetric":
                return "equal units get equal gradients and never part in training; use he_normal"
            case "overflow" | "gradient_overflow" | "underflow" | "gradient_underflow":
                return self._range(symptom)
            case "dead" | "vanishing" | "gradient_vanishing":
                return self._silence()
            case "input_collapse":
                return self._collapse()
            case "saturated":
                std = short(self.figures["preactivation_std"][symptom.layer])
                lead = f"the pre-activation std there is {std}"
                if self.mismatch > 0.1:
                    return f"{lead}: {self.variances}; use lecun_normal"
                return f"{lead}; {self._unscaled_input() or 'add --norm layer'}"
            case "dead_units":
                return (
                    "with depth all inputs come to look alike, so a unit that is off for one is "
                    "off for all; use a wider layer, a larger batch or leaky_relu"
                )
            case "attention_saturated":
                return (
                    "the scores grow as the square of the query and key weights' gain, which is "
                    f"{short(self.gain)} here, and a saturated softmax passes no gradient; "
                    "use normal:std=0.02 or lecun_normal, behind a norm"
                )
            case "token_collapse":
                return (
                    "each attention averages the tokens, and only the skip connection keeps them "
                    "apart; use --residual scaled with --norm-position pre"
                )
        return ""

    def _drift(self, along: Pass) -> str:
        structure = self._residual if self.network.residual != "none" else self._norm
        return (
            self._not_centred()
            or self._input_jump(along)
            or structure(along)
            or self._finite_size(along)
            or self._activation(along)
        )

    def _not_centred(self) -> str:
        weights = self.weights
        if isinstance(weights, Constant) or abs(weights.mean) * self.fan_in > max(self.gain, 1):
            return (
                f"the weights' mean of {short(weights.mean)} adds up over {self.fan_in} inputs, to "
                f"{short(weights.mean * self.fan_in)} a layer; centre them on zero, as he does"
            )
        if not weights.random:
            size = short(max(weights.bounds, key=abs))
            return (
                f"each layer only multiplies by {size} and applies {self.network.activation}; "
                "use gain 1 or orthogonal"
            )
        return ""

    def _unscaled_input(self) -> str:
        rms = self.figures["activation_rms"][0]
        return "" if 0.2 < rms < 5 else f"the input's size is {short(rms)}; scale it to about 1"

    def _input_jump(self, along: Pass) -> str:
        """A norm, a bound or a bias sets a scale of its own, whatever the input's."""
        network, rms = self.network, float(self.figures["activation_rms"][0])
        bias = self.scheme.recipe(network.kernel).bias
        resets = network.norm != "none" or network.activation.function.limits or bias
        rest = along.drift + math.log10(rms) if 0 < rms < math.inf else along.drift
        explains = resets and abs(rest) < min(abs(along.drift), WARNING_DECADES)
        advice = self._unscaled_input() if explains else ""
        return advice and f"this network sets a scale of its own, and {advice}"

    def _residual(self, along: Pass) -> str:
        network = self.network
        smaller = "--residual scaled" if network.residual == "plain" else "smaller weights"
        if along.drift < 0:
            if network.norm_position == "post" and network.norm != "none":
                return (
                    "each norm after a sum scales down the skip connection too; "
                    "use --norm-position pre or --residual scaled"
                )
            return ""
        if self.mismatch > 0.3:
            return f"the branches drown the stream: {self.variances}; use smaller weights"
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
        return self._norm(along)

    def _norm(self, along: Pass) -> str:
        network = self.network
        if network.norm == "none":
            return ""
        if self.gain < 10 * math.sqrt(EPSILON):
            return (
                f"the variance that reaches the norm is near or below its epsilon, {EPSILON:g}, so "
                f"it cannot restore the scale: {self.variances}; use larger weights"
            )
        if along.forward or along.drift < 0:
            return (
                f"behind a norm the weights' size does not matter, and {network.activation.name} "
                "passes too little; use --residual scaled or another activation"
            )
        if network.norm == "batch" or (network.norm, network.norm_position) == ("layer", "post"):
            return (
                f"{network.norm} norm takes out the mean that {network.activation.name} makes and "
                f"scales up what is left, and the gradient with it, whatever the weights' size; "
                "use --residual scaled, or --norm layer with --norm-position pre"
            )
        return (
            f"at the norm's unit scale {network.activation.name} passes more of the gradient than "
            "of the signal, whatever the weights' size; use --residual scaled"
        )

    def _finite_size(self, along: Pass) -> str:
        """Drift that an infinitely wide network without borders would not have."""
        predicted = self.figures[f"predicted_{along.tensor}_std"]
        start, end = along.layer(0), along.layer(along.furthest)
        wide = borderless = decades(predicted[end], predicted[start])
        if self.network.kernel.window and not math.isnan(wide):
            prediction = predict(self.experiment, self.scheme, padding=False)
            stds = getattr(prediction, f"{along.tensor}_std")[:, 0]
            borderless = decades(stds[end], stds[start])
        if not abs(borderless) < min(WARNING_DECADES, abs(along.drift) / 2):
            return ""
        reasons = []
        if (padding := wide - borderless) * np.sign(along.drift) > 0.1:
            reasons.append(
                f"zero padding, which drains {-padding:.1f} decades at the border (use a larger "
                "--spatial, or delta_orthogonal with the same gain)"
            )
        if not reasons or abs(along.drift - wide) > 0.3:
            reasons.append(
                f"narrow width: at {self.network.width} units, chance moves each layer a bit and "
                f"{self.network.depth} layers add it up (widen it; --trials shows the spread)"
            )
        return f"the weights' scale is right, and the cause is {' and '.join(reasons)}"

    def _activation(self, along: Pass) -> str:
        activation = self.network.activation
        name, function = activation.name, activation.function
        if along.furthest == 1 and along.forward:
            kernel = self.network.kernel
            gain = self.scheme.recipe(kernel).weights.std * math.sqrt(kernel.fan_in)
            if kernel != self.network.inner_kernel:
                return (
                    f"on the first kernel {self.scheme.name} gives {gain * gain:.3g}/"
                    f"{kernel.fan_in}; use a scheme that divides by the fan-in, such as he_normal"
                )
        exponent = 2 * (self.mismatch if function.homogeneous else along.rate)
        if not abs(exponent) > 0:
            exponent = 2 * along.rate
        change = f"variance {'grows' if exponent > 0 else 'shrinks'} {factor(exponent)} a layer"
        if activation.critical and abs(self.mismatch) > _MATCHED:
            hidden = function.limits and not along.forward and along.drift > 0
            masked = f", though {name}'s bound hides it going forward" if hidden else ""
            return f"{change}{masked}: {self.variances}; {self.remedy}"
        if function.homogeneous:
            return f"the weights' scale is right, so the cause is narrow width; {self.remedy}"
        if activation.critical:
            return f"{change}, as {name} is not linear at this scale; {self.remedy}"
        slope = float(activation(np.zeros(1))[1][0])
        return (
            f"{change}: {self.variances}, but its slope at zero is {slope:g} and changes with the "
            f"signal's size, so no usual gain holds it; {self.remedy}"
        )

    def _range(self, symptom: Symptom) -> str:
        if symptom.layer == 0 and not symptom.code.startswith("gradient"):
            return "the input itself is out of range; scale it to about 1"
        wider = {"float16": "bfloat16 has float32's range", "float64": ""}
        delay = wider.get(self.experiment.dtype, "a wider format only delays it")
        if symptom.code == "gradient_underflow" and self.experiment.dtype == "float16":
            delay = f"scale the loss up; {delay}"
        return "; ".join(filter(None, (self._scale_advice(), delay))) or "mend the drift before it"

    def _scale_advice(self) -> str:
        plain = self.network.norm == self.network.residual == "none" and self.weights.random
        return f"{self.variances}; {self.remedy}" if plain and abs(self.mismatch) > _MATCHED else ""

    def _silence(self) -> str:
        network = self.network
        if self.weights.rms == 0:
            return "zero weights pass neither signal nor gradient; draw them at random"
        if 0 in self.figures["activation_rms"]:
            dead = self.figures["dead_fraction"]
            if self.figures["activation_rms"][max(0, int(dead.argmax()) - 1)] < 1e-7:
                return "the activations underflowed, and a unit at zero passes nothing back"
            return self._not_centred() or (
                f"{network.activation.name} passes nothing for a negative input, and at width "
                f"{network.width} all units can be off at once; widen it or use leaky_relu"
            )
        if network.activation.function.limits and self.mismatch > 0:
            flat = f"{network.activation.name} is flat at its limits"
            return f"{flat}: {self.variances}; use lecun_normal"
        return self._not_centred() or self._scale_advice() or "`initx tune` finds what holds"

    def _collapse(self) -> str:
        """What does not depend on the input outlasts what does."""
        activation = self.network.activation
        offset = float(activation(np.zeros(1))[0][0])
        if self.scheme.recipe(self.network.kernel).bias:
            prop = "the biases hold the std up while the input's share dies"
        elif offset:
            prop = (
                f"{activation.name}(0) = {offset:.2g} holds the std up while the input's share dies"
            )
        else:
            prop = "each layer maps different inputs closer together"
        advice = self._not_centred() or self._scale_advice()
        return f"{prop}; {advice or 'use --residual scaled, or see `initx tune`'}"
