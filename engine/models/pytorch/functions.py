"""What PyTorch's functions do. initx goes by these, and never by a module's class."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from .values import tensors_in

ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "threshold", "elu", "celu", "selu", "gelu", "silu"),
    *("mish", "hardswish", "softplus", "hardtanh", "log_sigmoid", "sin", "tanh", "softsign"),
    *("sigmoid", "hardsigmoid"),
}
"""The activations that count as a layer wherever they are called."""

_QUERIES = {"size", "dim", "numel", "stride", "is_floating_point", "is_contiguous", "__len__"}
_VIEWS = {"T", "mT", "H", "mH", "data", "real", "imag"}

COPIES = {"to", "float", "double", "half", "bfloat16", "cuda", "type_as", "contiguous", "clone"}
ADDITIONS = {"add", "radd", "iadd"}
CROSS_ENTROPIES = {"cross_entropy", "nll_loss"}
BINARY = {"sigmoid", "log_sigmoid", "softplus", "binary_cross_entropy_with_logits"}
"""The functions that take each value for the logit of a yes or a no."""
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
PERMUTATIONS = {"permute", "transpose", "movedim", "moveaxis", "swapaxes", "swapdims", "get"}
"""The functions that reorder axes. The last is how `.mT` is called."""
CHANNELS_SECOND = ("conv", "batch_norm", "group_norm", "instance_norm")
CHANNELS_LAST = ("linear", "embedding", "multi_head", "scaled_dot_product", *RECURRENT)
"""How the names of the functions begin whose results have their channels there."""

_SCALINGS = {"mul", "rmul", "imul", "div", "truediv", "true_divide", "multiply", "lerp"}
_SHIFTS = ADDITIONS | {"sub", "rsub", "isub", "cat", "concat", "stack", "where", "setitem"}
PRODUCTS = {"matmul", "mm", "addmm", "bmm", "baddbmm", "einsum", "tensordot", "grouped_mm"}
_LAYERS = ("linear", "bilinear", "conv", "lstm", "gru", "rnn_", "multi_head_attention")
_SPREADS = {"rsqrt", "sqrt", "var", "std", "var_mean", "std_mean", "normalize"}
_CASTS = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_REPLACEMENTS = ("normal_", "uniform_", "zero_", "fill_", "copy_", "constant_", "orthogonal_")
_IN_PLACE = {f"__{name}__" for name in ("iadd", "isub", "imul", "itruediv", "ipow", "setitem")}


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", ""))


def is_query(function: Any, name: str) -> bool:
    """Whether a call only asks about a tensor, as `size()` and most attributes do."""
    return name in _QUERIES or (name == "__get__" and name_of(function.__self__) not in _VIEWS)


def read(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    """The tensors whose values, and not only whose shape or type, go into the result."""
    if name.endswith("_like") or name.startswith("new_"):
        return []
    return tensors_in(args[:1] if name in _CASTS else [*args, *kwargs.values()])


def written(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    """The tensors that a call changes in place."""
    if (
        name in _IN_PLACE
        or (name.endswith("_") and not name.endswith("__"))
        or kwargs.get("inplace")
    ):
        return tensors_in([*args, *kwargs.values()][:1])
    if name.startswith("embedding") and kwargs.get("max_norm") is not None:
        return tensors_in(args[1:2])
    return tensors_in(kwargs["out"]) if "out" in kwargs else []


def replaces(name: str) -> bool:
    """Whether a call that works in place takes nothing from the values that it overwrites."""
    return name == "__setitem__" or (
        name.endswith(_REPLACEMENTS) and "masked" not in name and "index" not in name
    )


def allocates(name: str) -> bool:
    """Whether a call hands out memory without writing to it."""
    return "empty" in name


def normalizes(name: str) -> bool:
    return name.endswith("norm") or name in _SPREADS


def is_layer(name: str) -> bool:
    """Whether the call is a layer even when it gets no signal, as a table of positions does."""
    return name.startswith((*_LAYERS, "embedding"))


def role(name: str, operand: Tensor, position: int) -> str | None:
    """What a parameter does as the `position`-th of those in a call; None for anything else."""
    if name.startswith("embedding") or name in ("getitem", "index_select"):
        return "table"
    if name.endswith("_norm"):
        return "shift" if position else "scale"
    if name in _SCALINGS:
        return "scale"
    if name in _SHIFTS:
        return "shift"
    if name in PRODUCTS or name.startswith(_LAYERS):
        return "matrix" if operand.ndim > 1 else "shift" if position or name == "addmm" else None
    return None


def fan_in(name: str, matrix: Tensor, seen: Tensor | None, result: Tensor) -> float:
    """How many inputs meet in one output, whatever the matrix's layout."""
    if name.startswith("conv_transpose") and seen is not None:
        # Each input value reaches matrix[0].numel() outputs.
        return seen.numel() * matrix[0].numel() / max(result.numel(), 1)
    if name in PRODUCTS and seen is not None and seen.ndim and seen.shape[-1] in matrix.shape:
        return seen.shape[-1]
    return math.prod(matrix.shape[1:])


def layout(name: str, parameter: Tensor, operand: Tensor, seen: Tensor | None) -> str:
    """`x @ W` stores its inputs first, as Keras does."""
    multiplied = name in PRODUCTS and seen is not None and operand.ndim == 2
    return "keras" if multiplied and operand.stride() == parameter.stride() else "torch"
