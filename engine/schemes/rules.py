"""The few rules that turn a kernel and some arguments into a distribution.

The catalogue gives them their names and defaults in each framework. A rule that cannot fill a
kernel raises an InputError with the reason alone; the scheme adds which kernel and which rule.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..errors import InputError
from ..kernel import Kernel
from .distributions import CUT_STD, Constant, Distribution, Normal, TruncatedNormal, Uniform
from .fans import Fans, axis_of, fan_text
from .structured import DeltaOrthogonal, Identity, Mirrored, Orthogonal, Sparse


@dataclass(frozen=True)
class Scaling:
    """variance = scale / the fan that `mode` names, before the scheme's gain."""

    scale: float
    mode: str
    distribution: str


@dataclass(frozen=True)
class Recipe:
    """What fills a layer, and the arithmetic that gives its weights' std."""

    weights: Distribution
    arithmetic: str = ""
    bias: Distribution | None = None
    scaling: Scaling | None = None
    """The rule behind the weights, if they depend on the fans."""


MODES: dict[str, Callable[[float, float], float]] = {
    "fan_in": lambda fan_in, fan_out: fan_in,
    "fan_out": lambda fan_in, fan_out: fan_out,
    "fan_avg": lambda fan_in, fan_out: (fan_in + fan_out) / 2,
    "fan_geo_avg": lambda fan_in, fan_out: math.sqrt(fan_in * fan_out),
}

WITH_STD: dict[str, Callable[[float], Distribution]] = {
    "normal": lambda std: Normal(0.0, std),
    "truncated_normal": lambda std: TruncatedNormal(0.0, std / CUT_STD),
    "uniform": lambda std: Uniform(-math.sqrt(3) * std, math.sqrt(3) * std),
}

TORCH_GAINS: dict[str, Callable[[float], float]] = {
    **dict.fromkeys(("linear", "sigmoid"), lambda slope: 1.0),
    **{f"conv{t}{n}d": lambda slope: 1.0 for t in ("", "_transpose") for n in (1, 2, 3)},
    "tanh": lambda slope: 5 / 3,
    "relu": lambda slope: math.sqrt(2),
    "leaky_relu": lambda slope: math.sqrt(2) / math.hypot(1, slope),
    "selu": lambda slope: 3 / 4,
}
"""`torch.nn.init.calculate_gain`, which knows no other nonlinearity."""


def variance_scaling(fans: Fans, scale: float, mode: str, distribution: str) -> Recipe:
    """variance = scale / fan. LeCun, Glorot and He differ only in the scale and the fan."""
    # Keras's max(1, fan) is for empty kernels. JAX has no such floor: its fans can be fractions.
    fan = MODES[mode](*fans) if min(fans) > 0 else max(1.0, MODES[mode](*fans))
    weights = WITH_STD[distribution](math.sqrt(scale / fan))
    arithmetic = f"√({scale:.4g}/{fan_text(fan)})"
    return Recipe(weights, arithmetic, scaling=Scaling(scale, mode, distribution))


def torch_default(fans: Fans) -> Recipe:
    """Weights and biases alike are U(±1/√fan_in): a sixth of He's variance."""
    recipe = variance_scaling(fans, 1 / 3, "fan_in", "uniform")
    return replace(recipe, arithmetic=f"√(1/(3·{fan_text(fans[0])}))", bias=recipe.weights)


def constant(value: float) -> Recipe:
    return Recipe(Constant(value))


def normal(mean: float, std: float) -> Recipe:
    return Recipe(Normal(mean, std))


def uniform(low: float, high: float) -> Recipe:
    if low > high:
        raise InputError(f"its lower bound, {low:g}, is above its upper bound, {high:g}")
    return Recipe(Uniform(low, high), f"{high - low:.4g}/√12")


def truncated_normal(mean: float, std: float, lower: float = -2, upper: float = 2) -> Recipe:
    """The bounds count stds from the mean. The cut narrows the std, and nothing widens it."""
    if not lower < upper:
        raise InputError("its lower bound is not below its upper bound")
    if max(abs(lower), abs(upper)) == math.inf:
        raise InputError("its bounds are more stds from the mean than float64 can count")
    narrowing = TruncatedNormal(0.0, 1.0, lower, upper).std
    return Recipe(TruncatedNormal(mean, std, lower, upper), f"{std:.4g}·{narrowing:.4g}")


def orthogonal(kernel: Kernel, gain: float = 1, column_axis: int | None = None) -> Recipe:
    require(len(kernel.shape) >= 2, "it needs 2 or more axes")
    axis = -1 if column_axis is None else kernel.keras_axes.index(axis_of(kernel, column_axis))
    weights = Orthogonal(kernel.keras_shape, gain, axis)
    return Recipe(weights, f"{gain:.4g}/√{max(weights.matrix)}")


def delta_orthogonal(kernel: Kernel, gain: float, column_axis: int | None) -> Recipe:
    _require_convolution(kernel)
    require(kernel.inputs <= kernel.outputs, "it needs at least as many outputs as inputs")
    require(column_axis in (None, -2, -1, 0, 1), "column_axis is an axis of the central matrix")
    arithmetic = f"{gain:.4g}/√{kernel.fan_out}"
    return Recipe(DeltaOrthogonal(kernel.keras_shape, gain), arithmetic)


def mirrored(kernel: Kernel, layer: str) -> Recipe:
    """A first layer that keeps the width may pair its inputs, since it loses half either way."""
    require(len(kernel.shape) >= 2 and kernel.size > 0, "it needs 2 or more axes, and none empty")
    require(kernel.outputs >= 2, "it pairs units, so it needs 2 or more outputs")
    # Fewer than two pairs are a signal's or a picture's channels.
    data = kernel.inputs != kernel.outputs and (kernel.reads_input or kernel.inputs < 4)
    first = layer == "first" or (layer == "auto" and data) or kernel.inputs == 1
    return Recipe(Mirrored(kernel.keras_shape, 1.0, not first), f"√(2/{kernel.fan_in})")


def siren(kernel: Kernel, omega: float, layer: str) -> Recipe:
    """The first layer's sine spans many periods. Later ones undo omega, and so span about one."""
    fan_in = max(1, kernel.fan_in)
    if layer == "first" or (layer == "auto" and kernel.reads_input):
        return Recipe(Uniform(-1 / fan_in, 1 / fan_in), f"1/({fan_in}·√3)")
    return variance_scaling((fan_in, kernel.fan_out), 2 / omega**2, "fan_in", "uniform")


def identity(kernel: Kernel) -> Recipe:
    require(len(kernel.shape) == 2, "it needs exactly 2 axes; torch.dirac fits a convolution")
    return Recipe(Identity(kernel.keras_shape, 1.0))


def dirac(kernel: Kernel, groups: int) -> Recipe:
    _require_convolution(kernel)
    require(kernel.outputs % groups == 0, f"{groups} groups do not divide its outputs")
    return Recipe(Identity(kernel.keras_shape, 1.0, groups))


def sparse(kernel: Kernel, sparsity: float, std: float) -> Recipe:
    require(len(kernel.shape) == 2, "it needs exactly 2 axes")
    weights = Sparse(kernel.keras_shape, std, sparsity)
    return Recipe(weights, f"{std:.4g}·√(1 − {weights.zeros}/{kernel.outputs})")


def _require_convolution(kernel: Kernel) -> None:
    require(3 <= len(kernel.shape) <= 5, "it needs a convolution's 3, 4 or 5 axes")


def require(condition: bool, reason: str) -> None:
    """Refuses a kernel with the reason alone, to which the caller adds what was refused."""
    if not condition:
        raise InputError(reason)
