"""A Keras model with its default initializers, and the original of torch_lstm.py:

initx diff examples/keras_lstm.py:build examples/torch_lstm.py:build
"""

import os

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras
import numpy as np


def build() -> tuple[keras.Model, np.ndarray]:
    model = keras.Sequential(
        [
            keras.Input((20,), dtype="int32"),
            keras.layers.Embedding(5000, 128, name="tokens"),
            keras.layers.LSTM(256, name="lstm"),
            keras.layers.Dense(100, name="head"),
        ]
    )
    return model, np.random.default_rng(0).integers(5000, size=(8, 20))
