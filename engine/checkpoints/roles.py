"""What each tensor of a checkpoint is for, as far as its name, shape and neighbours say.

| Role | Tensor |
| --- | --- |
| kernel | The weight of a dense, convolutional or attention layer, or a cell's input weight. |
| recurrent | A recurrent cell's weight on its own state. |
| embedding | A table with a row for each token or position. |
| bias, scale | What a layer or a norm adds, and what a norm multiplies by. |
| mean, variance | A norm's running statistics. |
| slope | A PReLU's. |
| quantization | The scales and offsets that give a quantized weight its size. |
"""

import re
from collections.abc import Mapping, Sequence

from ..arrays import Shape
from ..names import split
from .readers.stored import Stored

_BY_WORD = {
    "quantization": (
        r"(\w+_)?(weight|kernel|embeddings|inputs?|output|proj|[qkv]|kv)_(global_)?scale(_2)?"
        r"|(\w+_)?(scales|scale_inv|zero_point|amax_history|absmax|quant_map)|scale_(weight|input)"
    ),
    "recurrent": r"recurrent_kernel|weight_hh(_\w+)?",
    "kernel": r"(\w+_)?kernel|weight_ih(_\w+)?|(in|[qkv])_proj_weight",
    "embedding": r"embeddings?",
    "bias": r"(\w+_)?bias(_table)?|bias_[ih]h(_\w+)?|beta",
    "scale": r"scale|gamma",
    "mean": r"(running_|moving_)?mean",
    "variance": r"(running_|moving_)?var(iance)?",
    "slope": r"alpha|negative_slope",
}
"""By the last word of the name."""

_TABLE = re.compile(r"\w*emb(d|ed|eds|edding|eddings)?(_\w+)?|wte|wpe|shared", re.IGNORECASE)
_NORM = re.compile(r"\w*norm\w*|(\w+_)?(ln|bn)(\d*|_\w+)", re.IGNORECASE)
_FLAX_RECURRENT = re.compile(r"h[ifgorzn]|dense_h")


def layer_of(name: str) -> str:
    """The last word but one."""
    return split(split(name)[0][:-1])[1]


def roles_of(tensors: Sequence[Stored]) -> dict[str, str | None]:
    shapes = {tensor.name: tensor.shape for tensor in tensors}
    narrow = {split(t.name)[0] for t in tensors if t.dtype.startswith(("float8", "int8", "uint8"))}
    roles = {}
    for tensor in tensors:
        role = _role(tensor.name, shapes)
        if tensor.dtype == "e8m0" or (role == "scale" and split(tensor.name)[0] in narrow):
            role = "quantization"
        roles[tensor.name] = role
    return roles


def _role(name: str, shapes: Mapping[str, Shape]) -> str | None:
    (stem, word), layer = split(name), layer_of(name)
    if word == "kernel" and _FLAX_RECURRENT.fullmatch(layer):
        return "recurrent"
    if word != "weight":
        return next((role for role, words in _BY_WORD.items() if re.fullmatch(words, word)), None)
    # PyTorch calls nearly everything `weight`.
    shape, bias = shapes[name], shapes.get(stem + "bias")
    if bias == shape or (
        len(shape) < 2 and (_NORM.fullmatch(layer) or stem + "running_var" in shapes)
    ):
        return "scale"
    if len(shape) != 2 or bias:
        return "kernel" if len(shape) > 1 else None
    return "embedding" if _TABLE.fullmatch(layer) else None
