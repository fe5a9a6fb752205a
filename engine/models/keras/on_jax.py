"""A Keras model on the JAX backend, as a pure function."""

from dataclasses import replace
from typing import Any

import keras

from ..adapter import Setup
from ..jax.inputs import JaxInputs, read_inputs
from ..jax.model import Arrays, PureModel
from ..jax.optimizers import OwnOptimizer
from ..jax.subject import JaxSubject, subject_of_pure
from .compiled import copy_of, fixed_rate, scope_of, scoring_of
from .variables import Variables, built, children, is_seed


def subject(model: Any, given: object, setup: Setup) -> JaxSubject:
    inputs = read_inputs(given, setup, model.call)
    own = pure(built(model, inputs.args, inputs.kwargs), inputs, setup)
    found = subject_of_pure(own, inputs, setup, model.call)
    optimizer = setup.step.optimizer and _optimizer(model, setup.step.optimizer)
    return replace(found, optimizer=optimizer, scoring=scoring_of(model, inputs.loss))


def _optimizer(model: Any, optimizer: Any) -> OwnOptimizer:
    names = {id(weight): name for name, weight in Variables(model).parameters.items()}
    order = [names[id(weight)] for weight in model.trainable_variables]
    own = copy_of(optimizer, model)

    def step(parameters: Arrays, gradients: Arrays, state: Any) -> tuple[Arrays, Any]:
        listed = ([arrays[name] for name in order] for arrays in (gradients, parameters))
        moved, state = own.stateless_apply(state, *listed)
        return dict(zip(order, moved, strict=True)), state

    first = [variable.value for variable in own.variables]
    return OwnOptimizer(type(own).__name__, lambda _: first, step, fixed_rate(own))


def pure(model: Any, inputs: JaxInputs, setup: Setup) -> PureModel:
    variables = Variables(model)
    names = {id(weight): name for name, (weight, _) in variables.owned.items()}
    # What is no weight is the seed of a dropout, or a metric.
    held = {names.get(id(v), f"#{n}"): v for n, v in enumerate(model.variables)}
    seeds = {name for name, v in held.items() if is_seed(v)}
    mode = {"training": setup.mode == "train"}

    def apply(parameters: Arrays, state: Arrays, given: JaxInputs, seed: Any) -> Any:
        values = {**parameters, **{n: x + seed if n in seeds else x for n, x in state.items()}}
        with scope_of(given.loss, [(v, values[name]) for name, v in held.items()]):
            return model(*given.args, **{**mode, **given.kwargs})

    return PureModel(
        "keras",
        {name: weight.value for name, weight in variables.parameters.items()},
        # Copies, since `fit` gives the arrays up to each of its steps.
        {n: keras.ops.copy(v.value) for n, v in held.items() if n not in variables.parameters},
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
