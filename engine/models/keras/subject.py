"""A Keras model with its inputs, as initx asks for it."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import keras

from ...errors import InputError
from ..adapter import Setup, Subject
from ..building import OTHER_BACKEND
from ..common.seeds import seeded
from ..step import Step
from .compiled import CompiledLoss, read_optimizer


def subject(model: Any, given: object, setup: Setup) -> Subject:
    backend = keras.backend.backend()
    if backend not in ("jax", "torch"):
        raise InputError(f"check cannot follow Keras on the backend {backend}; {OTHER_BACKEND}")
    step = setup.step
    if step.batches and getattr(model, "compiled", False):
        loss = CompiledLoss(model) if model.loss else None
        step = Step(step.batches, step.loss or loss, step.optimizer or model.optimizer)

    def arranged(batch: Any) -> object:
        inputs, targets = step.split(batch)
        inputs = (inputs,) if _is_one_argument(model, inputs) else inputs
        return (inputs, *targets) if targets else inputs

    optimizer = None if step.optimizer is None else read_optimizer(step.optimizer)
    batches = step.batches and map(arranged, step.batches)
    given, setup = arranged(given), replace(setup, step=Step(batches, step.loss, optimizer))
    with seeded(setup.seed):
        found: Subject = import_module(f".on_{backend}", __package__).subject(model, given, setup)
    return found


def _is_one_argument(model: Any, given: object) -> bool:
    """Keras takes a model's several inputs as one list or tuple."""
    several = isinstance(model, keras.Function) and len(model.inputs) > 1
    return isinstance(given, list) or (several and isinstance(given, tuple) and len(given) > 1)
