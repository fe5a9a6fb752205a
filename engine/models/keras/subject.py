"""A Keras model with its inputs, as initx asks for it."""

from importlib import import_module
from typing import Any

import keras

from ...errors import InputError
from ..adapter import Setup, Subject
from ..building import OTHER_BACKEND
from ..common.seeds import seeded


def subject(model: Any, given: object, setup: Setup) -> Subject:
    backend = keras.backend.backend()
    if backend not in ("jax", "torch"):
        raise InputError(f"check cannot follow Keras on the backend {backend}; {OTHER_BACKEND}")
    if _is_one_argument(model, given):
        given = (given,)
    with seeded(setup.seed):
        found: Subject = import_module(f".on_{backend}", __package__).subject(model, given, setup)
    return found


def _is_one_argument(model: Any, given: object) -> bool:
    """Keras takes a model's several inputs as one list or tuple."""
    several = isinstance(model, keras.Function) and len(model.inputs) > 1
    return isinstance(given, list) or (several and isinstance(given, tuple) and len(given) > 1)
