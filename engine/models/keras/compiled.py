"""The loss and the optimizer of a compiled Keras model."""

from collections.abc import Callable
from typing import Any

import keras

from ...errors import InputError, quoted


class CompiledLoss:
    """What `fit` lowers, with its penalties on weights and activations."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.scope: Any = None
        """That of the pass, which holds the weights and collects the penalties."""

    def __call__(self, outputs: Any, targets: Any = None, weights: Any = None) -> Any:
        with self.scope:
            return self._model.compute_loss(None, targets, outputs, weights)


def scope_of(loss: object, values: Any, **options: Any) -> Any:
    """A scope for a pass that changes nothing, and that a compiled loss can enter again."""
    scope = keras.StatelessScope(values, collect_losses=True, **options)
    if isinstance(loss, CompiledLoss):
        loss.scope = scope
    return scope


def scoring_of(model: Any, loss: Callable[..., Any] | None) -> Callable[[Any, Any], Any] | None:
    """A loss as a function of two NumPy arrays alone, if it can be one."""
    compiled = isinstance(loss, CompiledLoss)
    if loss is None or (compiled and not (isinstance(model.loss, str) or callable(model.loss))):
        return None
    function = keras.losses.get(model.loss) if compiled else loss

    def scoring(outputs: Any, targets: Any) -> Any:
        pair = [keras.ops.convert_to_tensor(x) for x in (outputs, targets)]
        if compiled and outputs.ndim == targets.ndim + 1 and outputs.shape[-1] == 1:
            pair[1] = pair[1][..., None]  # as Keras does
        return keras.ops.convert_to_numpy(function(*(pair[::-1] if compiled else pair)))

    scoring.__name__ = getattr(function, "name", None) or getattr(function, "__name__", "loss")
    return scoring


def read_optimizer(optimizer: Any) -> Any:
    """The optimizer that takes the steps, from inside any that only scales the loss."""
    if not isinstance(optimizer, keras.optimizers.Optimizer):
        raise InputError(f"the optimizer must be Keras's, not {quoted(type(optimizer).__name__)}")
    return getattr(optimizer, "inner_optimizer", optimizer)


def copy_of(optimizer: Any, model: Any) -> Any:
    """One that has taken no step, and takes one for every batch."""
    config = optimizer.get_config() | {"gradient_accumulation_steps": None}
    other = type(optimizer).from_config(config)
    other.build(model.trainable_variables)
    return other


def fixed_rate(optimizer: Any) -> float | None:
    rate = optimizer.get_config()["learning_rate"]
    return rate if isinstance(rate, float) else None
