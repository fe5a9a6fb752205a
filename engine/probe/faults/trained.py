"""Which of a model's parameters have been trained. Those are neither judged nor touched."""

import math

from ...checkpoints.tensors import garbage, mostly_trained
from ..trace import Layer, Parameter, Trace
from .loss import WARNING_NATS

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
    """As a known scheme draws, or as a head that is far too sure of itself, beside a fresh bias."""
    parameter, loss = trace.parameters[name], trace.cross_entropy
    tensor, root = parameter.tensor, math.sqrt(parameter.tensor.kernel.fan_in)
    head = trace.first_uses[name][0] is layer and loss and loss.layer == layer.index
    wrong = loss and not loss.estimated and loss.excess > WARNING_NATS
    loud = tensor.values.std * root > _HEAD_GAIN
    # Fine-tuning hardly moves a matrix, but it leaves a bias neither zero nor as PyTorch draws it.
    biases = (trace.parameters[use.name].tensor.values for use in layer.using("shift"))
    fresh_bias = all(bias.constant or 0.2 < bias.peak * root <= 1.001 for bias in biases)
    drawn = (fresh_bias and (tensor.schemes or (head and wrong))) or (head and loud)
    return _is_blank(parameter) or (not tensor.trained and bool(drawn))
