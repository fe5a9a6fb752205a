"""A module of Flax's linen. initx initializes an unbound one, and its fix acts on `variables`."""

from typing import Any

import jax
from flax import linen
from flax.core import unfreeze

from ...adapter import Setup
from ...common.numpy_code import Dialect
from ...user_errors import as_input_error
from ..inputs import JaxInputs, is_array
from ..model import Arrays, PureModel, compiled, filled, flax_initializers, named, run, tree_loop

_APPLYING = [
    'params = jax.tree.map_with_path(changed, variables["params"])',
    'variables = {**variables, "params": params}',
]


def pure(model: Any, inputs: JaxInputs, setup: Setup) -> PureModel:
    mode = inputs.mode(model.__call__, setup.mode == "train")
    bound = model.scope is not None
    module, variables = model.unbind() if bound else (model, None)

    def init(key: jax.Array, arrays: list[Any]) -> Any:
        given = inputs.holding(arrays)
        return module.init(key, *given.args, **given.kwargs, **mode)

    if variables is None:
        with as_input_error(lambda: f"in init on input {inputs}"):
            variables = compiled(init)(jax.random.key(setup.seed % 2**32), inputs.arrays)
    variables = unfreeze(variables)
    boxed = variables.get("params", {})
    params = _plain(boxed)
    rest = {kind: _plain(tree) for kind, tree in variables.items() if kind != "params"}

    def apply(parameters: Arrays, state: Arrays, given: JaxInputs, seed: jax.Array) -> Any:
        held = {"params": filled(params, parameters), **filled(rest, state)}
        rngs = {"params": jax.random.key(seed)}  # which every other stream falls back on
        return module.apply(held, *given.args, **given.kwargs, **mode, rngs=rngs, mutable=True)[0]

    def changed(code: str) -> Arrays:
        if bound:
            return named(_plain(run(code, "model", model).variables["params"]))
        copy = jax.tree.map(lambda leaf: leaf, variables)
        return named(_plain(run(code, "variables", copy, model=model)["params"]))

    applying = _APPLYING
    if bound:
        applying = ["model, variables = model.unbind()", *applying, "model = model.bind(variables)"]
    # A partitioned parameter lies in a box, which adds to its path.
    paths = dict(zip(named(params), named(boxed), strict=True))
    loop = tree_loop(named(boxed), [], applying)
    return PureModel(
        "flax.linen",
        named(params),
        {name: leaf for name, leaf in named(rest).items() if is_array(leaf)},
        apply,
        Dialect(
            lambda statements: loop({paths[name]: line for name, line in statements.items()}),
            flax_initializers("nn"),
            "model" if bound else "variables",
        ),
        changed,
    )


def _plain(tree: Any) -> Any:
    def is_box(leaf: object) -> bool:
        return isinstance(leaf, linen.meta.AxisMetadata)

    return jax.tree.map(lambda x: x.value if is_box(x) else x, tree, is_leaf=is_box)
