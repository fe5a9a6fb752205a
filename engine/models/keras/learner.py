"""A Keras model with its own optimizer, for the learner of the backend that it runs on."""

from typing import Any

import keras

from ...errors import InputError, quoted
from ..adapter import Setup
from ..updates import Learner
from .subject import subject
from .variables import Variables


def learner(model: Any, inputs: object, optimizer: Any, setup: Setup) -> Learner:
    if not isinstance(optimizer, keras.optimizers.Optimizer | None):
        raise InputError(f"the optimizer must be Keras's, not {quoted(type(optimizer).__name__)}")
    found = subject(model, inputs, setup)
    if optimizer and not optimizer.built:
        optimizer.build(model.trainable_variables)
    return (_on_jax if keras.backend.backend() == "jax" else _on_torch)(found, model, optimizer)


def _on_torch(found: Any, model: Any, optimizer: Any) -> Learner:
    from ..pytorch.learner.steps import TorchLearner

    def update() -> None:
        reached = [weight for weight in model.trainable_variables if weight.value.grad is not None]
        optimizer.apply([weight.value.grad for weight in reached], reached)

    if optimizer is None:
        return TorchLearner(found.mirrored, found.settings)
    own = {"optimizer": type(optimizer).__name__, "lr": None}
    return TorchLearner(found.mirrored, found.settings | own, [update])


def _on_jax(found: Any, model: Any, optimizer: Any) -> Learner:
    from ..jax.learner import JaxLearner, stateful
    from ..jax.model import Arrays

    if optimizer is None:
        return JaxLearner(found)
    names = {id(weight): name for name, weight in Variables(model).parameters.items()}
    order = [names[id(weight)] for weight in model.trainable_variables]

    def step(parameters: Arrays, gradients: Arrays, state: Any) -> tuple[Arrays, Any]:
        listed = ([arrays[name] for name in order] for arrays in (gradients, parameters))
        moved, state = optimizer.stateless_apply(state, *listed)
        return dict(zip(order, moved, strict=True)), state

    update = stateful(step, lambda parameters: [v.value for v in optimizer.variables])
    return JaxLearner(found, type(optimizer).__name__, update)
