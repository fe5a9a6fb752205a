"""The adapter for models that run on JAX: Flax, Equinox, and Keras on that backend."""
