"""A Keras model with its own optimizer, for the learner of the backend that it runs on."""

from dataclasses import replace
from typing import Any

import keras

from ..adapter import Setup
from ..step import Step
from ..updates import Learner
from .subject import subject


def learner(model: Any, inputs: object, optimizer: Any, setup: Setup) -> Learner:
    found: Any = subject(model, inputs, replace(setup, step=Step(optimizer=optimizer)))
    if keras.backend.backend() == "jax":
        from ..jax.learner import JaxLearner

        return JaxLearner(found)
    from ..pytorch.learner.steps import TorchLearner

    settings = found.settings | ({"lr": None} if optimizer else {})
    return TorchLearner(found.mirrored, settings, [x.step for x in found.mirrored.optimizers])
