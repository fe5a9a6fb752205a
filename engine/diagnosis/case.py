"""The facts about one run that its explanations draw on."""

import math
from dataclasses import dataclass

from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network.architecture import Network
from ..numbers import decades, short
from ..results.run import Figures
from ..schemes.distributions import Constant, Distribution
from ..schemes.scheme import Scheme

TUNE = "`initx tune` finds what holds"

_MATCHED = 0.003  # decades, within which a gain counts as the needed one


def on_input(mean: float, std: float, rms: float) -> str:
    """What is wrong with an input that has these figures, if anything is."""
    if abs(mean) > 3 * std > 0:
        return f"the input's mean is {short(mean)} and its std {short(std)}; standardize it"
    return "" if 0.2 < rms < 5 else f"the input's size is {short(rms)}; scale it to about 1"


def input_advice(figures: Figures) -> str:
    return on_input(*(float(figures[f"activation_{key}"][0]) for key in ("mean", "std", "rms")))


@dataclass(frozen=True)
class Case:
    experiment: Experiment
    scheme: Scheme
    figures: Figures

    @property
    def network(self) -> Network:
        return self.experiment.network

    @property
    def kernel(self) -> Kernel:
        """The one that is repeated."""
        return self.network.inner_kernel if self.network.depth > 1 else self.network.kernel

    @property
    def weights(self) -> Distribution:
        return self.scheme.recipe(self.kernel).weights

    @property
    def bias(self) -> Distribution | None:
        return self.scheme.recipe(self.kernel).bias

    @property
    def gain(self) -> float:
        """The weights' size relative to LeCun's: √(fan_in · Var[w])."""
        return self.weights.std * math.sqrt(self.kernel.fan_in)

    @property
    def needed_gain(self) -> float:
        return self.network.activation.profile.gain * math.sqrt(1 - self.network.dropout)

    @property
    def mismatch(self) -> float:
        """By how many decades the weights are too large."""
        return decades(self.gain, self.needed_gain) if self.gain else -math.inf

    @property
    def matched(self) -> bool:
        return abs(self.mismatch) <= _MATCHED

    @property
    def remedy(self) -> str:
        named = {"1": "lecun_normal", "1.414": "he_normal"}
        activation, gain = self.network.activation, f"{self.needed_gain:.4g}"
        if not activation.profile.holds or self.matched:
            return TUNE
        usual = named.get(gain, f"lecun_normal:gain={gain}")
        return f"use {usual}" + ("" if activation.profile.homogeneous else ", or `initx tune`")

    @property
    def variances(self) -> str:
        """What the scheme gives and what the activation needs, as fractions of the fan-in."""
        activation, fan_in = self.network.activation.name, self.kernel.fan_in
        if self.network.dropout:
            activation += f" with dropout {self.network.dropout:g}"
        needs = "needs" if self.network.activation.profile.holds else "usually gets"
        given, needed = (f"{g * g:.3g}/{fan_in}" for g in (self.gain, self.needed_gain))
        return f"{self.scheme.name} gives {given}, {activation} {needs} {needed}"

    @property
    def wrong_scale(self) -> str:
        """For a plain stack, where the scale alone decides."""
        plain = self.network.norm == self.network.residual == "none" and self.weights.random
        return f"{self.variances}; {self.remedy}" if plain and not self.matched else ""

    @property
    def odd_weights(self) -> str:
        """For weights that are not random around zero, to which no variance rule applies."""
        weights, fan_in = self.weights, self.kernel.fan_in
        if weights.rms == 0:
            return "zero weights pass neither signal nor gradient; draw them at random"
        if not (weights.random or isinstance(weights, Constant)):
            size = max(weights.bounds, key=abs)
            if size != 1:
                return f"each matrix only multiplies its input by {short(size)}; use a gain of 1"
            return "each matrix only copies its input, and mixes nothing; draw them at random"
        if abs(weights.mean) * fan_in > self.gain:
            return (
                f"the weights' mean of {short(weights.mean)} adds up over {fan_in} inputs, to a "
                f"factor of {short(weights.mean * fan_in)}; centre them on zero, as he does"
            )
        return ""
