"""Activation functions. Each returns its value and its slope at z."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..errors import unknown
from ..notation import syntax
from . import gaussian
from .profile import PROBE, Profile

ValueAndSlope = tuple[Array, Array]

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772


def _linear(z: Array) -> ValueAndSlope:
    return z, np.ones((), z.dtype)


def _relu(z: Array) -> ValueAndSlope:
    h = np.maximum(z, np.zeros(z.shape[-1:], z.dtype))  # twice as fast as against a scalar
    return h, h != 0


def _relu2(z: Array) -> ValueAndSlope:
    h = _relu(z)[0]
    return h * h, 2 * h


def _leaky_relu(z: Array, slope: float) -> ValueAndSlope:
    slopes = np.where(z > 0, z.dtype.type(1), z.dtype.type(slope))
    return z * slopes, slopes


def _tanh(z: Array) -> ValueAndSlope:
    h = np.tanh(z)
    return h, 1 - h * h


def _sigmoid(z: Array) -> ValueAndSlope:
    h = 1 / (1 + np.exp(-z))
    return h, h * (1 - h)


def _elu(z: Array, alpha: float) -> ValueAndSlope:
    below = np.minimum(z, 0)
    return np.maximum(z, 0) + alpha * np.expm1(below), np.where(z > 0, 1, alpha * np.exp(below))


def _selu(z: Array) -> ValueAndSlope:
    h, slope = _elu(z, _SELU_ALPHA)
    return _SELU_SCALE * h, _SELU_SCALE * slope


def _gelu(z: Array) -> ValueAndSlope:
    gate = gaussian.cdf(z)
    return z * gate, gate + z * gaussian.density(z)


def _silu(z: Array) -> ValueAndSlope:
    gate, gate_slope = _sigmoid(z)
    return z * gate, gate + z * gate_slope


def _softplus(z: Array) -> ValueAndSlope:
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))), _sigmoid(z)[0]


def _mish(z: Array) -> ValueAndSlope:
    inner, inner_slope = _softplus(z)
    gate, gate_slope = _tanh(inner)
    return z * gate, gate + z * gate_slope * inner_slope


def _hardswish(z: Array) -> ValueAndSlope:
    gate = np.clip(z / 6 + 0.5, 0, 1)
    return z * gate, np.where(np.abs(z) < 3, gate + z / 6, gate)


def _sine(z: Array, omega: float) -> ValueAndSlope:
    return np.sin(omega * z), omega * np.cos(omega * z)


@dataclass(frozen=True)
class Function:
    formula: str
    apply: Callable[..., ValueAndSlope]
    parameters: Mapping[str, float] = field(default_factory=dict)


FUNCTIONS = {
    "linear": Function("z", _linear),
    "relu": Function("max(z, 0)", _relu),
    "leaky_relu": Function("z if z > 0, else slope·z", _leaky_relu, {"slope": 0.01}),
    "tanh": Function("tanh(z)", _tanh),
    "sigmoid": Function("1 / (1 + exp(−z))", _sigmoid),
    "elu": Function("z if z > 0, else alpha·(exp(z) − 1)", _elu, {"alpha": 1}),
    "selu": Function("1.0507·elu(z) with alpha 1.6733", _selu),
    "gelu": Function("z·Φ(z), with the exact normal Φ", _gelu),
    "silu": Function("z·sigmoid(z)", _silu),
    "softplus": Function("log(1 + exp(z))", _softplus),
    "mish": Function("z·tanh(softplus(z))", _mish),
    "relu2": Function("max(z, 0)²", _relu2),
    "hardswish": Function("z·min(max(z + 3, 0), 6)/6", _hardswish),
    "sine": Function("sin(omega·z)", _sine, {"omega": 30}),
}

_read_name = syntax.choice(
    *FUNCTIONS,
    swish="silu",
    identity="linear",
    none="linear",
    squared_relu="relu2",
    relu_squared="relu2",
    hard_silu="hardswish",
    sin="sine",
)
_SYNONYMS = {"negative_slope": "slope", "alpha": "slope", "w0": "omega", "omega_0": "omega"}


@dataclass(frozen=True)
class Activation:
    name: str
    arguments: tuple[float, ...] = ()

    @classmethod
    def parse(cls, text: object, what: str = "activation") -> "Activation":
        call = syntax.Call.parse(text, what)
        if not call.name.strip("."):
            raise unknown(what, call.name, FUNCTIONS)
        name = _read_name(call.name.rpartition(".")[2], what)
        parameters = FUNCTIONS[name].parameters
        call = replace(call, keywords=tuple(pair for pair in call.keywords if pair[0] != "inplace"))
        given = {**parameters, **call.bind(name, parameters, _SYNONYMS)}
        read = syntax.number(-1000, 1000)
        return cls(name, tuple(read(value, f"{name}'s {key}") for key, value in given.items()))

    @property
    def function(self) -> Function:
        return FUNCTIONS[self.name]

    @cached_property
    def profile(self) -> Profile:
        with np.errstate(all="ignore"):
            return Profile.of(self.name, self(PROBE)[0])

    def __call__(self, z: Array) -> ValueAndSlope:
        return self.function.apply(z, *self.arguments)

    def __str__(self) -> str:
        return syntax.spell(
            self.name, dict(zip(self.function.parameters, self.arguments, strict=True))
        )
