"""Twelve convolutions with Keras's default initializer, which is too small for a ReLU:

KERAS_BACKEND=jax initx check examples/keras_convnet.py:build --input-shape 8x16x16x3
"""

import keras
from keras import layers


def build() -> keras.Model:
    model = keras.Sequential([keras.Input((16, 16, 3))], name="convnet")
    for index in range(12):
        model.add(layers.Conv2D(16, 3, padding="same", activation="relu", name=f"conv{index + 1}"))
    model.add(layers.GlobalAveragePooling2D())
    model.add(layers.Dense(10, activation="softmax", name="head"))
    return model
