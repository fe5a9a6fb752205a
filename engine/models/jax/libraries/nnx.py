"""A module of Flax's nnx."""

from typing import Any

import jax
from flax import nnx

from ...adapter import Setup
from ...common.numpy_code import Dialect
from ..inputs import JaxInputs, is_array, is_key
from ..model import Arrays, PureModel, flax_initializers, named, run, tree_loop

_APPLYING = [
    "params = nnx.to_pure_dict(nnx.state(model, nnx.Param))",
    "nnx.update(model, jax.tree.map_with_path(changed, params))",
]


def pure(model: Any, inputs: JaxInputs, setup: Setup) -> PureModel:
    training, own = setup.mode == "train", nnx.clone(model)
    own.train() if training else own.eval()
    graph, *states = nnx.split(own, nnx.Param, ...)
    params, rest = states
    mode = inputs.mode(model.__call__, training)
    wants_rngs = "rngs" in inputs.unfilled(model.__call__)

    def apply(parameters: Arrays, state: Arrays, given: JaxInputs, seed: jax.Array) -> Any:
        state = {name: _reseeded(x, seed) if is_key(x) else x for name, x in state.items()}
        copy = nnx.merge(graph, _filled(params, parameters), _filled(rest, state), copy=True)
        rngs = {"rngs": nnx.Rngs(jax.random.key(seed))} if wants_rngs else {}
        return copy(*given.args, **given.kwargs, **mode, **rngs)

    def changed(code: str) -> Arrays:
        return _named(nnx.state(run(code, "model", nnx.clone(model)), nnx.Param))

    return PureModel(
        "flax.nnx",
        _named(params),
        {name: leaf for name, leaf in _named(rest).items() if is_array(leaf)},
        apply,
        Dialect(
            tree_loop(_named(params), ["from flax import nnx"], _APPLYING), flax_initializers("nnx")
        ),
        changed,
    )


def _named(state: Any) -> dict[str, Any]:
    return named(nnx.to_pure_dict(state))


def _filled(state: Any, arrays: Arrays) -> Any:
    leaves = [arrays.get(name, leaf) for name, leaf in _named(state).items()]
    return jax.tree.unflatten(jax.tree.structure(state), leaves)


def _reseeded(keys: jax.Array, seed: jax.Array) -> jax.Array:
    """A scanned stack has a key for each block."""
    return jax.vmap(jax.random.fold_in, (0, None))(keys.ravel(), seed).reshape(keys.shape)
