"""The names and the layout of a JAX pytree, which both msgpack and Orbax store."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from .stored import Opened, Stored

_OPTAX = {
    frozenset(fields.split())
    for fields in (
        *("count", "count mu", "count nu", "count mu nu", "count mu nu nu_max", "count ema"),
        *("trace", "nu", "sum_of_squares", "e_g e_x", "step_sizes prev_updates", "m v n g t"),
        *("count v v_row v_col", "count mu ns_coeffs", "count count_m2 m1 m2 nu"),
        "count params updates diff_params_memory diff_updates_memory weights_memory",
        "learning_rate grad info",
        "count exp_avg exp_avg_sq grad_sum estim_lr numerator_weighted",
        "count exp_avg exp_avg_sq grad_sum estim_lr numerator_weighted params0",
        *("b1 weight_sum step_count max_lr z", "mini_step gradient_step acc_grads"),
        *("count hyperparams", "notfinite_count last_finite total_notfinite", ""),
    )
}
"""The fields of optax's states. Only a whole set proves one, since a layer may be called `mu`."""
_INNER = {
    *("inner_state", "inner_states", "inner_opt_state", "base_optimizer_state"),
    *("hyperparams_states", "skip_state"),
}
"""The fields that hold another state, which may be empty and so leave no trace."""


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
    states = tuple(path for path, own in fields.items() if own - _INNER in _OPTAX)
    return [
        leaf
        for leaf in leaves
        if not (f"{leaf.name}/".startswith(states) and opened.skips(["optimizer"]))
    ]


def laid_out(leaves: Sequence[Stored]) -> list[Stored]:
    """Flax's `kernel` is laid out as in Keras, and Equinox's `weight` as in PyTorch."""
    words = {leaf.name.rpartition("/")[2] for leaf in leaves}
    layout = "torch" if "weight" in words and "kernel" not in words else "keras"
    return [replace(leaf, layout=layout) for leaf in leaves]
