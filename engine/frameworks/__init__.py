"""The way between Keras, PyTorch and JAX: true fans, layer defaults and code to paste."""
