"""The names and the layout of a JAX pytree, which both msgpack and Orbax store."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from .stored import Opened, Stored

_OPTAX = {
    *("count", "mu", "nu", "nu_max", "trace", "ema", "sum_of_squares", "e_g", "e_x"),
    *("v", "v_row", "v_col", "mini_step", "gradient_step", "inner_opt_state", "acc_grads"),
    *("inner_state", "inner_states", "hyperparams", "hyperparams_states", "skip_state"),
}
"""The fields of optax's states."""
_LAYERS = {"mu", "v"}
"""Those that also name layers, and so prove nothing alone."""


def leaf_name(keys: Sequence[str]) -> str:
    """NNX keeps each array in a variable's `value`, which is no part of its name."""
    return "/".join(keys).removesuffix("/value")


def without_optax(leaves: Sequence[Stored], opened: Opened) -> list[Stored]:
    """In `(params, state)` no key says that a state is one. Its fields, in a tuple, do."""
    fields = defaultdict(set)
    for leaf in leaves:
        keys = leaf.name.split("/")
        for place, key in enumerate(keys[:-1], 1):
            if key.isdecimal():
                fields["/".join(keys[:place]) + "/"].add(keys[place])
    states = tuple(path for path, own in fields.items() if own <= _OPTAX and own - _LAYERS)
    return [x for x in leaves if not (x.name.startswith(states) and opened.skips(["optimizer"]))]


def laid_out(leaves: Sequence[Stored]) -> list[Stored]:
    """Flax's `kernel` is laid out as in Keras, and Equinox's `weight` as in PyTorch."""
    words = {leaf.name.rpartition("/")[2] for leaf in leaves}
    layout = "torch" if "weight" in words and "kernel" not in words else "keras"
    return [replace(leaf, layout=layout) for leaf in leaves]
