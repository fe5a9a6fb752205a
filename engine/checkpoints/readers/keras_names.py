"""What Keras calls a layer's variables. Its files only number them."""

import re
from collections.abc import Sequence

from .stored import Stored

_CELL = ("kernel", "recurrent_kernel", "bias")
_MOVING = ("moving_mean", "moving_variance")

_BY_CLASS = {
    r"dense|einsum_dense|(depthwise_)?conv\dd(_transpose)?|\w+_dense": ("kernel", "bias"),
    r"separable_conv\dd": ("depthwise_kernel", "pointwise_kernel", "bias"),
    r"(reversible_|position_)?embedding": ("embeddings",),
    r"(\w+_)?cell": _CELL,
    r"batch_normalization": ("gamma", "beta", *_MOVING),
    r"(layer|group)_normalization": ("gamma", "beta"),
    r"rms_normalization": ("scale",),
    r"normalization": ("mean", "variance", "count"),
    r"p_re_lu": ("alpha",),
}


def variable_names(hints: Sequence[str], variables: Sequence[Stored]) -> Sequence[str]:
    """Their names if the layer's class shows, and otherwise their numbers.

    Each of `hints` may be the class in snake case: the group's name, which in a subclassed model
    is an attribute's instead, and the layer's name, unless the user chose one.
    """
    numbers = [variable.name for variable in variables]
    if numbers != [str(place) for place in range(len(numbers))]:  # a shard read alone
        return numbers
    for hint in hints:
        for pattern, names in _BY_CLASS.items():
            if re.fullmatch(rf"({pattern})(_\d+)?", hint) and (fitted := _fit(names, variables)):
                return fitted
    shapes = [variable.shape for variable in variables]
    if len(shapes) == 2 and len(shapes[0]) > 1 and shapes[1] == shapes[0][-1:]:
        return "kernel", "bias"
    if len(shapes) == 4 and len(set(shapes)) == len(shapes[0]) == 1:
        return "gamma", "beta", *_MOVING
    return numbers


def _fit(names: tuple[str, ...], variables: Sequence[Stored]) -> tuple[str, ...] | None:
    """The names of those that are there. A layer may lack its bias, and a norm its gamma."""
    missing = len(names) - len(variables)
    if not (missing >= 0 and variables[0].real):  # quantized, or another class after all
        return None
    if names[0] != "gamma":
        return names[: len(variables)]
    if missing == 1:  # only the values tell which: gamma starts at 1 and beta at 0
        return ("gamma" if variables[0].values().mean() > 0.5 else "beta", *names[2:])
    return names[missing:]
