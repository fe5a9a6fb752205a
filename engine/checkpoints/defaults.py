"""What `keras.default`, `flax.default` and `torch.default` mean for each tensor of a checkpoint.

As a scheme, each is the default of a dense layer. The frameworks fill other tensors otherwise.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Shape
from ..kernel import Kernel
from ..names import split
from ..schemes.distributions import Constant, Distribution, Uniform
from ..schemes.scheme import Scheme
from .readers.stored import Stored
from .roles import layer_of

_CONSTANTS = {"bias": 0.0, "mean": 0.0, "scale": 1.0, "variance": 1.0}

_EMBEDDINGS = {
    "keras": "keras.random_uniform",
    "torch": "torch.normal",
    "jax": "flax.variance_scaling(1, fan_in, normal, in_axis=1, out_axis=0)",
}

_BY_HEADS = {
    "keras": "keras.glorot_uniform(input_axes={}, output_axes={})",
    "jax": "flax.lecun_normal(in_axis={}, out_axis={})",
}
_HEAD_AXES = {
    **dict.fromkeys(("query", "key", "value"), ([0], [1, 2])),
    **dict.fromkeys(("attention_output", "out"), ([0, 1], [2])),
}
"""An attention kernel's input axes and output axes, by its layer's name."""


@dataclass(frozen=True)
class ForgetBias(Distribution):
    """The bias of a Keras LSTM: zeros, but for the forget gate's quarter."""

    value: float = 1.0
    name = "forget_bias"
    random = False

    @property
    def mean(self) -> float:
        return self.value / 4

    @property
    def std(self) -> float:
        return abs(self.value) * math.sqrt(3) / 4

    @property
    def bounds(self) -> tuple[float, float]:
        return min(self.value, 0), max(self.value, 0)

    def scaled(self, gain: float) -> Distribution:
        return ForgetBias(gain * self.value)

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        return np.repeat([0, self.value, 0, 0], shape[0] // 4)


def default_of(
    scheme: Scheme, tensor: Stored, tensors: Mapping[str, Stored]
) -> Distribution | None:
    """What the framework of `scheme` fills this tensor with; None if there is no telling."""
    word, role, framework = split(tensor.name)[1], tensor.role, scheme.framework
    recurrent = _recurrent_beside(tensor, tensors)
    kernel = tensor.kernel
    if recurrent and framework == "torch":
        bound = 1 / math.sqrt(recurrent.kernel.inputs)
        return Uniform(-bound, bound)
    if role == "bias":
        return _bias(scheme, tensor, tensors, recurrent)
    if role in _CONSTANTS:
        return Constant(_CONSTANTS[role])
    if role == "embedding":
        return embedding_default(scheme, tensor)
    if role == "recurrent":
        return _drawn("orthogonal", kernel) if framework != "torch" else None
    if role not in ("kernel", None) or (not role and sum(size > 1 for size in tensor.shape) < 2):
        return None
    if framework == "torch" and word.endswith("_proj_weight"):
        return _drawn("torch.xavier_uniform", kernel)
    axes = _HEAD_AXES.get(layer_of(tensor.name))
    if axes and word == "kernel" and len(tensor.shape) == 3 and framework in _BY_HEADS:
        return _drawn(_BY_HEADS[framework].format(*axes), kernel)
    return scheme.recipe(kernel).weights


def embedding_default(scheme: Scheme, tensor: Stored) -> Distribution | None:
    """Every framework stores a table as (tokens, width)."""
    table = len(tensor.shape) == 2
    return _drawn(_EMBEDDINGS[scheme.framework], Kernel(tensor.shape)) if table else None


def drawn_bias(scheme: Scheme, bias: Stored, tensors: Mapping[str, Stored]) -> Distribution | None:
    """A scheme that draws biases does so from the fans of the weight beside them."""
    weight = _weight_beside(bias, tensors)
    return scheme.recipe(weight.kernel).bias if weight else None


def _recurrent_beside(tensor: Stored, tensors: Mapping[str, Stored]) -> Stored | None:
    """The recurrent weight of the cell that this tensor belongs to, if it belongs to one."""
    stem, word = split(tensor.name)
    if in_torch := re.fullmatch(r"(?:weight|bias)_[ih]h(.*)", word):
        return tensors.get(f"{stem}weight_hh{in_torch[1]}")
    return tensors.get(stem + "recurrent_kernel")


def _weight_beside(bias: Stored, tensors: Mapping[str, Stored]) -> Stored | None:
    stem = bias.name.removesuffix("bias")
    weight = tensors.get(stem + "weight") or tensors.get(stem + "kernel")
    return weight if weight and len(weight.shape) > 1 and weight.role != "scale" else None


def _bias(
    scheme: Scheme, bias: Stored, tensors: Mapping[str, Stored], recurrent: Stored | None
) -> Distribution | None:
    stem, word = split(bias.name)
    if recurrent and scheme.framework == "keras":
        cell = recurrent.kernel
        if cell.outputs == 4 * cell.inputs:  # PyTorch's LSTM has two biases, and either may do
            return ForgetBias() if word == "bias" else None
    if word == "in_proj_bias" or stem.removesuffix("out_proj.") + "in_proj_bias" in tensors:
        return Constant(0.0)
    if drawn := drawn_bias(scheme, bias, tensors):
        return drawn
    # Without a layer's other parameter beside it, `bias` may be anything: in GPT-2 it is a mask.
    others = ("weight", "kernel", "scale", "gamma", "pointwise_kernel", "moving_mean")
    beside = word in ("bias", "beta") and any(stem + other in tensors for other in others)
    return Constant(0.0) if beside or recurrent else None


def _drawn(scheme: str, kernel: Kernel) -> Distribution:
    return Scheme.parse(scheme).recipe(kernel).weights
