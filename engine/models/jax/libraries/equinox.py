"""A module of Equinox. It takes one example, so initx maps it over the batch."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax

from ...adapter import Setup
from ...common.numpy_code import Dialect
from ...user_errors import as_input_error
from ..inputs import JaxInputs, is_array, is_key
from ..model import Arrays, PureModel, filled, name_of, named, run, tree_loop

_APPLYING = [
    "weights, rest = eqx.partition(model, eqx.is_inexact_array)",
    "model = eqx.combine(jax.tree.map_with_path(changed, weights), rest)",
]


def separated(inputs: JaxInputs) -> tuple[JaxInputs, Any]:
    """The inputs without a State, which is no batch, and that State if there is one."""
    given = [x for x in (*inputs.args, *inputs.kwargs.values()) if _is_state(x)]
    args = tuple(x for x in inputs.args if not _is_state(x))
    kwargs = {name: x for name, x in inputs.kwargs.items() if not _is_state(x)}
    return JaxInputs(args, kwargs, inputs.notes), next(iter(given), None)


def pure(model: Any, inputs: JaxInputs, setup: Setup) -> PureModel:
    training = setup.mode == "train"
    own = eqx.nn.inference_mode(model, not training)
    inputs, memory = separated(inputs)
    open_ = inputs.unfilled(model.__call__)
    indices = jax.tree.leaves(model, is_leaf=_is_index)
    if memory is None and any(map(_is_index, indices)):
        with as_input_error(lambda: "without its State; return it too: (model, (inputs, state))"):
            memory = eqx.nn.State(model)
    mode = inputs.mode(model.__call__, training)
    state_name = next((name for name in open_ if "state" in name), next(iter(open_), "state"))

    def apply(parameters: Arrays, state: Arrays, given: JaxInputs, seed: jax.Array) -> Any:
        copy, (given, _) = filled(own, parameters), separated(given)
        extra = {} if memory is None else {state_name: filled({"state": memory}, state)["state"]}

        def call(arrays: list[Any], key: jax.Array) -> Any:
            each, keys = given.holding(arrays), {"key": key} if "key" in open_ else {}
            output = copy(*each.args, **each.kwargs, **mode, **extra, **keys)
            return jax.tree.map(lambda x: x if is_array(x) else None, output, is_leaf=_is_state)

        return _over_batch(call, given, jax.random.key(seed))

    leaves = named(eqx.filter(model, eqx.is_inexact_array))
    return PureModel(
        "equinox",
        _parameters(model),
        {name: leaf for name, leaf in named({"state": memory}).items() if is_array(leaf)},
        apply,
        Dialect(tree_loop(leaves, ["import equinox as eqx"], _APPLYING), None),
        lambda code: _parameters(run(code, "model", model)),
        layout="torch",
    )


def _over_batch(
    call: Callable[[list[Any], jax.Array], Any], given: JaxInputs, key: jax.Array
) -> Any:
    """Mapping comes first, since a square batch would pass for one example without an error."""
    if not given.first.ndim:
        return call(given.arrays, key)
    count = len(given.first)
    axes = [0 if x.shape[:1] == (count,) and not is_key(x) else None for x in given.arrays]
    try:
        mapped = jax.vmap(call, (axes, 0), axis_name="batch")
        output = mapped(given.arrays, jax.random.split(key, count))
    except Exception as error:
        try:
            return call(given.arrays, key)  # it maps itself
        except Exception:
            raise error from None
    return jax.tree.map_with_path(lambda p, x: x.mean() if name_of(p) == "loss" else x, output)


def _parameters(model: Any) -> dict[str, Any]:
    """The first values of a stateful layer's State are leaves too, but no parameters."""
    leaves = jax.tree.leaves_with_path(model, is_leaf=_is_index)
    return {name_of(path): leaf for path, leaf in leaves if eqx.is_inexact_array(leaf)}


def _is_state(value: object) -> bool:
    return isinstance(value, eqx.nn.State)


def _is_index(value: object) -> bool:
    return isinstance(value, eqx.nn.StateIndex)
