"""A Keras model as named parameters, on any backend."""

from typing import Any

import keras

from ...errors import InputError
from ..adapter import Setup, subject_of
from ..common.numpy_listing import NumpyListing
from .variables import Variables


def listing(model: Any, given: object, setup: Setup) -> NumpyListing:
    if not all(layer.built for layer in Variables(model).layers.values()):
        if given is not None or setup.input_shape is not None or setup.data is not None:
            subject_of(model, given, setup)  # which builds it
        elif not model.built:
            raise InputError(
                "the Keras model has no weights yet: begin it with keras.Input, return "
                "(model, inputs), or give --input-shape"
            )
    variables = Variables(model)

    def changed(code: str) -> dict[str, Any]:
        return {name: keras.ops.convert_to_numpy(x) for name, x in variables.changed(code).items()}

    return NumpyListing(
        "keras", variables.parameters, "keras", True, variables.dialect, changed, setup.seed
    )
