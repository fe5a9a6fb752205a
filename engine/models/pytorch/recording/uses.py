"""The parameters that a call puts to work, each in its role."""

from collections.abc import Iterator, Mapping

from torch import Tensor

from ...trace import Use
from .. import functions
from ..values import array_of, measurable, moments, storage_of
from .flow import Invocation


def signal_of(call: Invocation) -> Tensor | None:
    """The first operand that depends on the model's input."""
    pairs = zip(call.operands, call.origins, strict=True)
    return next((operand for operand, origin in pairs if origin.signal), None)


def uses_of(call: Invocation, parameters: Mapping[str, Tensor]) -> Iterator[Use]:
    if not any(origin.parameters for origin in call.origins):
        return
    name, seen = call.name, signal_of(call)
    pairs = list(zip(call.operands, call.origins, strict=True))
    if functions.is_layer(name):
        pairs = pairs[1:]  # the data, even if it is made of parameters
    elif seen is None:
        return
    made_of = [(operand, origin.parameters) for operand, origin in pairs if origin.parameters]
    for position, (operand, sources) in enumerate(made_of):
        role = functions.role(name, operand, position)
        if role is None or not measurable(operand):
            continue
        zero = role != "shift" and not (operand.detach()[(0,) * operand.ndim] or operand.any())
        for source in sorted(sources):
            parameter = parameters[source]
            direct = storage_of(operand) == storage_of(parameter) or (
                len(sources) == 1 and operand.dtype != parameter.dtype
            )
            if role == "matrix":
                fan_in = functions.fan_in(name, operand, seen, call.result)
                layout = functions.layout(name, parameter, operand, seen)
                computed = None if direct else moments(array_of(operand))
                yield Use(source, role, direct, zero, fan_in, layout, computed)
            else:
                yield Use(source, role, direct, zero)
