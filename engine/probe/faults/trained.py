"""Which of a model's parameters have been trained. Those are neither judged nor touched."""

import math

from ...checkpoints.tensors import garbage, mostly_trained
from ..trace import Layer, Parameter, Trace

_HEAD_GAIN = 2.0
"""A trained head is seldom this large, and one that was drawn by mistake usually is."""


def trained_parameters(trace: Trace) -> frozenset[str]:
    """In a model that shows signs of training, all but those that are plainly fresh."""
    parameters = trace.parameters
    if not _shows_training(trace):
        return frozenset(
            name for name, p in parameters.items() if p.tensor.trained and not _is_blank(p)
        )
    fresh = {name for name, p in parameters.items() if _is_blank(p)}
    for layer in trace.layers:
        if layer.weights and all(_is_drawn(trace, layer, use.name) for use in layer.weights):
            fresh |= {use.name for use in layer.uses}
    return frozenset(parameters.keys() - fresh)


def _shows_training(trace: Trace) -> bool:
    """By its matrices, by norms that have all left one and zero, or by a loss far below chance."""
    loss = trace.cross_entropy
    if loss and not loss.estimated and loss.value < 0.6 * math.log(loss.classes) - 0.2:
        return True
    norms = [
        all(values.std > 0 for values in (scale, shift)) and abs(scale.mean) > scale.std
        for layer in trace.layers
        if layer.normalizes and len(layer.uses) == 2 and not layer.weights
        for scale, shift in [[trace.parameters[use.name].tensor.values for use in layer.uses]]
    ]
    tensors = (parameter.tensor for parameter in trace.parameters.values())
    return 2 * sum(norms) > len(norms) or mostly_trained(tensors)


def _is_blank(parameter: Parameter) -> bool:
    """A few nans among trained values leave the rest worth keeping."""
    tensor, values = parameter.tensor, parameter.tensor.values
    if values.size > values.finite > 0.99 * values.size:
        return False
    return (values.constant and values.size > 1) or tensor.repeats or bool(garbage(tensor, False))


def _is_drawn(trace: Trace, layer: Layer, name: str) -> bool:
    parameter = trace.parameters[name]
    tensor = parameter.tensor
    head = trace.cross_entropy and trace.cross_entropy.layer == layer.index
    own = trace.first_uses[name][0] is layer
    loud = head and own and tensor.values.std * math.sqrt(tensor.kernel.fan_in) > _HEAD_GAIN
    return _is_blank(parameter) or (not tensor.trained and bool(tensor.schemes or loud))
