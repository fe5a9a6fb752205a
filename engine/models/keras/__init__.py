"""The adapter for Keras 3, which hands a model to that of the backend it runs on."""
