"""What JAX's primitives do. initx goes by these, and never by a module's class."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ....arrays import Shape

ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "elu", "celu", "selu", "gelu", "silu", "mish", "hard_silu"),
    *("softplus", "squareplus", "hard_tanh", "log_sigmoid", "soft_sign", "sigmoid", "hard_sigmoid"),
}
"""The functions of jax.nn, whose name a run of primitives takes."""

COPIES = {"convert_element_type", "copy", "copy_p", "name", "sharding_constraint", "device_put"}
RESHAPES = COPIES | {"reshape", "transpose", "broadcast_in_dim", "squeeze", "expand_dims"}
MOVES = RESHAPES | {"slice", "dynamic_slice", "split", "concatenate", "rev", "pad", "unstack"}
"""The primitives that pass values on as they are."""

PRODUCTS = {"dot_general", "conv_general_dilated", "ragged_dot_general"}
SUMS = {"reduce_sum", "psum", "psum_invariant"}
ADDITIONS = {"add", "add_any"}

POINTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "sign", "exp", "exp2", "expm1", "log", "log1p")},
    **{name: getattr(np, name) for name in ("sqrt", "square", "sin", "cos", "tanh", "add")},
    "add_any": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "integer_pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "atan": np.arctan,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "clamp": lambda low, x, high: np.clip(x, low, high),
    "select_n": lambda which, *cases: np.choose(np.asarray(which, int), cases),
}
"""The primitives that work value by value, each with a NumPy twin that needs no compiling."""


@np.errstate(all="ignore")
def computed(name: str, params: Mapping[str, Any], operands: Sequence[Any]) -> Any:
    exponent = [params["y"]] if name == "integer_pow" else []
    wide = (np.asarray(operand, np.float64) for operand in operands)
    return np.asarray(POINTWISE[name](*wide, *exponent), np.float64)


def scanned(params: Mapping[str, Any], operands: list[Any]) -> tuple[list[Any], ...]:
    """A scan's constants, its first carry, and what it takes a slice of at each step."""
    if "ft_in" in params:  # from JAX 0.11
        return tuple(map(list, params["ft_in"].update(operands).unpack()))
    consts, carried = params["num_consts"], params["num_consts"] + params["num_carry"]
    return operands[:consts], operands[consts:carried], operands[carried:]


def moved(
    name: str,
    params: Mapping[str, Any],
    shapes: Sequence[Shape],
    result: Shape,
    position: int,
    axis: int,
) -> int | None:
    """Where an axis of the operand at `position` lies in the result; None if it is gone."""
    shape = shapes[position]
    match name:
        case "transpose":
            return int(params["permutation"].index(axis))
        case "broadcast_in_dim":
            return int(params["broadcast_dimensions"][axis])
        case "reshape":
            before = math.prod(shape[:axis])
            starts = [a for a in range(len(result)) if math.prod(result[:a]) == before]
            return max(starts, key=lambda a: (result[a] == shape[axis], result[a]), default=None)
        case "dot_general":
            summed, shared = params["dimension_numbers"]
            if axis in shared[position]:
                return int(shared[position].index(axis))
            free = [
                (side, a)
                for side in (0, 1)
                for a in range(len(shapes[side]))
                if a not in (*summed[side], *shared[side])
            ]
            found = (position, axis)
            return len(shared[0]) + free.index(found) if found in free else None
        case "conv_general_dilated":
            given, kernel, out = params["dimension_numbers"]
            if position:
                return out[1] if axis == kernel[0] else None
            return None if axis == given[1] else int(out[given.index(axis)])
        case "gather" if position:
            kept = [a for a in range(len(result)) if a not in params["dimension_numbers"][0]]
            return kept[axis] if axis < len(kept) else None
    if len(shape) == len(result):
        return axis
    dropped = params.get("axes", params.get("dimensions"))
    if dropped is None or axis in dropped or len(shape) - len(dropped) != len(result):
        return None
    return axis - sum(other < axis for other in dropped)
