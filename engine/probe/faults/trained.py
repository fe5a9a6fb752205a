"""Which of a model's parameters have been trained. Those are neither judged nor touched."""

import math

from ...checkpoints.tensors import garbage, mostly_trained
from ..trace import Layer, Parameter, Trace
from .loss import LOUD_HEAD_GAIN, WARNING_NATS


def trained_parameters(trace: Trace) -> frozenset[str]:
    """In a model that shows signs of training, all but those that are plainly fresh."""
    parameters = trace.parameters
    fresh = {name for name, parameter in parameters.items() if _is_blank(parameter)}
    for layer in trace.layers:
        if layer.weights and all(_is_drawn(trace, layer, use.name) for use in layer.weights):
            fresh |= {use.name for use in layer.uses}
    norms = [x for x in trace.layers if x.normalizes and len(x.uses) == 2 and not x.weights]
    moved = [layer for layer in norms if _has_moved(trace, layer)]
    matrices = [name for name, parameter in parameters.items() if parameter.tensor.matrix]
    # A low loss is not enough: a tied head that is to give back its input has one from the start.
    loss, unknown = trace.cross_entropy, sum(name not in fresh for name in matrices)
    skilled = loss and not loss.estimated and loss.value < 0.6 * math.log(loss.classes) - 0.2
    if (
        (skilled and 2 * unknown > len(matrices))
        or 2 * len(moved) > len(norms)
        or mostly_trained(parameter.tensor for parameter in parameters.values())
    ):
        return frozenset(parameters.keys() - fresh)
    evident = {name for name in matrices if parameters[name].tensor.trained} - fresh
    return frozenset(evident | {use.name for layer in moved for use in layer.uses})


def _has_moved(trace: Trace, norm: Layer) -> bool:
    """Whether a norm's scale has left one, and its shift zero, as only training makes them both."""
    scale, shift = (trace.values(use.name) for use in norm.uses)
    plausible = all(1e-8 < values.std < values.peak < 1e3 for values in (scale, shift))
    return plausible and abs(scale.mean) > scale.std


def _is_blank(parameter: Parameter) -> bool:
    """A few nans among trained values leave the rest worth keeping."""
    tensor, values = parameter.tensor, parameter.tensor.values
    if values.size > values.finite > 0.99 * values.size:
        return False
    return (values.constant and values.size > 1) or tensor.repeats or bool(garbage(tensor, False))


def _is_drawn(trace: Trace, layer: Layer, name: str) -> bool:
    """Whether a weight fits a known scheme, or is a head far too sure, beside a fresh bias."""
    parameter, loss = trace.parameters[name], trace.cross_entropy
    tensor, root = parameter.tensor, math.sqrt(parameter.tensor.kernel.fan_in)
    head = trace.first_uses[name][0] is layer and loss and loss.layer == layer.index
    wrong = loss and not loss.estimated and loss.excess > WARNING_NATS
    loud = tensor.values.std * root > LOUD_HEAD_GAIN
    # Fine-tuning hardly moves a matrix, but it leaves a bias neither zero nor as PyTorch draws it.
    biases = (trace.values(use.name) for use in layer.using("shift"))
    fresh_bias = all(bias.constant or 0.2 < bias.peak * root <= 1.001 for bias in biases)
    drawn = (fresh_bias and (tensor.schemes or (head and wrong))) or (head and loud)
    return _is_blank(parameter) or (not tensor.trained and bool(drawn))
