"""The way between Keras, PyTorch and JAX: true fans, layer defaults and code to paste."""

TITLES = {"keras": "Keras", "torch": "PyTorch", "jax": "JAX"}
