"""A Keras model on the JAX backend, as a pure function."""

from typing import Any

import keras

from ..adapter import Setup
from ..jax.inputs import JaxInputs, read_inputs
from ..jax.model import Arrays, PureModel
from ..jax.subject import JaxSubject, subject_of_pure
from .variables import Variables, built, children, is_seed


def subject(model: Any, given: object, setup: Setup) -> JaxSubject:
    inputs = read_inputs(given, setup, model.call)
    return subject_of_pure(
        pure(built(model, inputs.args, inputs.kwargs), inputs, setup), inputs, setup
    )


def pure(model: Any, inputs: JaxInputs, setup: Setup) -> PureModel:
    variables = Variables(model)
    names = {id(weight): name for name, (weight, _) in variables.owned.items()}
    # What is no weight is the seed of a dropout, or a metric.
    held = {names.get(id(v), f"#{n}"): v for n, v in enumerate(model.variables)}
    seeds = {name for name, v in held.items() if is_seed(v)}
    mode = {"training": setup.mode == "train"}

    def apply(parameters: Arrays, state: Arrays, given: JaxInputs, seed: Any) -> Any:
        values = {**parameters, **{n: x + seed if n in seeds else x for n, x in state.items()}}
        with keras.StatelessScope([(v, values[name]) for name, v in held.items()]):
            return model(*given.args, **{**mode, **given.kwargs})

    return PureModel(
        "keras",
        {name: weight.value for name, weight in variables.parameters.items()},
        {name: v.value for name, v in held.items() if name not in variables.parameters},
        apply,
        variables.dialect,
        variables.changed,
        frozen=variables.frozen,
        scopes={
            f"{model.name}.{path}": path
            for path, layer in variables.layers.items()
            if isinstance(layer, keras.layers.RNN | keras.layers.PReLU)
            or not (layer.weights or children(layer))
        },
    )
