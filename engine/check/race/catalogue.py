"""A scheme of the catalogue as a start for a whole model."""

import math
from dataclasses import replace

from ...errors import InputError
from ...kernel import Kernel
from ...models.plan import Change, Draw, Fill, Orthogonalize, Plan, Regions, throughout
from ...models.regions import Index, Region
from ...models.trace import Trace
from ...schemes.distributions import Constant, Normal
from ...schemes.rules import Recipe
from ...schemes.scheme import Scheme
from ...schemes.structured import DeltaOrthogonal, Identity, Mirrored, Orthogonal, Structured
from ..repair.restarts import Restarts


def plan_of(scheme: Scheme, trace: Trace, restarts: Restarts) -> Plan:
    """It fills each matrix that it can, and that one's bias. Tables and norms stay."""
    changes, refusal = dict[str, Change](), InputError("the model has no matrix to draw")
    mirrored = restarts.mirrored_throughout(scheme.gain) if scheme.entry.topic == "mirrored" else {}
    for name, (layer, use) in trace.first_uses.items():
        kernel = trace.parameters[name].tensor.kernel
        if use.role == "matrix" and len(kernel.shape) > 1:
            try:
                recipe = scheme.recipe(replace(kernel, reads_input=restarts.reads_input(layer)))
                changes[name] = mirrored.get(name) or _change(recipe, kernel, scheme)
            except InputError as error:
                refusal = error
                continue
            for bias in (bias.name for bias in layer.using("shift") if bias.direct):
                shape = trace.parameters[bias].tensor.kernel.shape
                changes[bias] = throughout(shape, recipe.bias) if recipe.bias else Fill(0)
    if not changes:
        raise refusal
    return Plan(f"Draw each weight by {scheme.label}", changes)


def _change(recipe: Recipe, kernel: Kernel, scheme: Scheme) -> Change:
    weights = recipe.weights
    if isinstance(weights, Structured) and type(kernel) is not Kernel:
        raise InputError(f"{scheme.name} cannot fill a {kernel} kernel, whose axes are merged")
    match weights:
        case Constant(value):
            return Fill(value)
        case Normal(0, std):
            by_fan_in = (
                recipe.scaling and recipe.scaling.mode == "fan_in" and type(kernel) is Kernel
            )
            return Draw(std, std * math.sqrt(kernel.fan_in) if by_fan_in else None)
        case Orthogonal() | Mirrored():  # where units cannot be paired, the first stands in
            return Orthogonalize(weights.gain)
        case DeltaOrthogonal():
            return Orthogonalize(weights.gain, at_centre=True)
        case Identity() if kernel.window:
            return _dirac(weights, kernel)
        case Identity():
            return throughout(kernel.shape, replace(weights, shape=kernel.shape))
    return throughout(kernel.shape, weights)


def _dirac(weights: Identity, kernel: Kernel) -> Regions:
    zeros, width = throughout(kernel.shape, Constant(0)).regions, kernel.outputs // weights.groups
    taps = []
    for group in range(weights.groups):
        parts: Index = (
            *weights.centre,
            range(kernel.inputs),
            range(group * width, (group + 1) * width),
        )
        index = tuple(parts[kernel.keras_axes.index(axis)] for axis in range(len(parts)))
        identity = Identity(Region(index, ()).shape, weights.gain)
        taps.append(Region(index, (identity,)))
    return Regions([*zeros, *taps])
