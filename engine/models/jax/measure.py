"""One forward and one backward pass, as a Trace."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from ...arrays import Array
from ...kernel import Kernel
from ...results.statistics import moments
from ..common import outputs as common
from ..common.figures import Gauge
from ..common.kernels import array_of, audited, kernel_of, row_sizes
from ..common.lapses import Lapses
from ..common.nonlinearities import score_rows, softmax_of
from ..common.rounding import Gradient, only_rounding
from ..trace import (
    AMPLIFYING,
    FEWEST_STEPS,
    MOST_STEPS,
    CrossEntropy,
    Layer,
    Parameter,
    Recurrence,
    Trace,
    Use,
)
from .inputs import is_real
from .model import Arrays
from .program import Pass, Program
from .recording.graph import Part, Value
from .recording.layers import Site

_WEIGHTS = ("matrix", "table")


@np.errstate(all="ignore")  # overflow is a result here, not an accident
def measure(program: Program, parameters: Arrays, seed: int, histograms: bool = False) -> Trace:
    own, starts, pushes = program.objective.losses, program.starts, pushes_of(program, seed)
    done = program.run(parameters, seed, pushes)
    first = program.inputs.first
    gauge, kernels = Gauge(len(first) if first.ndim else 1, histograms), kernels_of(program)
    leaves = {name: array_of(leaf) for name, leaf in parameters.items()}
    values = {part.name: leaves[part.leaf][part.block] for part in kernels}

    layers, lapses = list[Layer](), Lapses()
    for site in program.sites:
        layer = replace(site.layer, figures=defaultdict(lambda: math.nan), histograms={})
        layer.uses = list(_uses(site, done, values, kernels))
        layers.append(layer)
        lapses.attempt("a layer", layer.name, _take_figures, program, site, done, gauge, layers)

    cross_entropy = lapses.attempt("the cross-entropy", "", _cross_entropy, program, done)
    heads = {use.name for use in layers[cross_entropy.layer].weights} if cross_entropy else set()
    listed = heads | {use.name for layer in layers for use in layer.using("table")}
    gradients = _gradients(program, done, kernels)
    rounding = _only_rounding(program, parameters, seed, pushes, gradients)
    audits = {
        part.name: Parameter(
            audited(part.name, kernel, str(parameters[part.leaf].dtype), values[part.name]),
            part.leaf in done.parameters,
            gradients[part].moments if part in gradients else None,
            part in rounding,
            row_sizes(values[part.name], kernel) if part.name in listed else None,
            aliases=(part.leaf,) if part.block else (),
        )
        for part, kernel in kernels.items()
    }
    real = [
        array_of(x) for x in replace(program.inputs, targets=()).arrays if is_real(x) and x.size
    ]
    state = {name: x for name, x in program.model.state.items() if is_real(x) and x.size}
    trace = Trace(
        tuple(layers),
        frozenset(index for start in starts for index in program.reading.behind(start)),
        audits,
        tuple(audited(n, Kernel(x.shape), str(x.dtype), array_of(x)) for n, x in state.items()),
        float(done.loss) if own else None,
        cross_entropy,
        min((str(site.value.dtype) for site in program.sites[1:]), key=_is_wide),
        max((moments(x).std for x in real), default=0.0),
        program.objective,
        lapses.attempt("a recurrence", "", tuple, _recurrences(program, parameters, seed)) or (),
        notes=lapses.notes,
    )
    gauge.weights(trace, values.__getitem__)
    return trace


def pushes_of(program: Program, seed: int) -> list[Array]:
    """The gradients that the backward pass starts from."""
    if program.objective.losses:
        return [np.full(start.shape, 1 / start.size) for start in program.starts]
    return common.projections([start.shape for start in program.starts], seed)


def _is_wide(dtype: str) -> bool:
    return dtype in ("float32", "float64")


def kernels_of(program: Program) -> dict[Part, Kernel]:
    """Every parameter in the order of its first use, a stacked one block by block."""
    found: dict[Part, Kernel] = {}
    applied = [x for site in program.sites for x in site.applied]
    matrices = {x.part: x for x in reversed(applied) if x.role == "matrix"}
    tables = {x.part for x in applied if x.role == "table"}
    depths = {x.part.leaf: len(x.part.block) for x in applied}
    every = (
        Part(name, block)
        for name, leaf in program.model.parameters.items()
        for block in np.ndindex(leaf.shape[: depths.get(name, 0)])
    )
    for part in dict.fromkeys([*(x.part for x in applied), *every]):
        shape = tuple(program.model.parameters[part.leaf].shape[len(part.block) :])
        if part in tables:  # its rows are its units
            found[part] = Kernel(shape, "torch")
        else:
            axes = matrices[part].axes(shape) if part in matrices else None
            found[part] = kernel_of(shape, axes, program.model.layout)
    return found


def _uses(
    site: Site, done: Pass, values: Mapping[str, Array], kernels: Mapping[Part, Kernel]
) -> Iterator[Use]:
    for use, x in zip(site.layer.uses, site.applied, strict=True):
        fetched = x.operand.place and not use.direct
        operand = done.value(x.operand) if fetched else values[use.name]
        zero = use.role != "shift" and not (operand.flat[0] or operand.any())
        computed = moments(operand) if use.role == "matrix" and fetched else None
        yield replace(use, zero=zero, layout=kernels[x.part].layout, computed=computed)


def _take_figures(
    program: Program, site: Site, done: Pass, gauge: Gauge, layers: list[Layer]
) -> None:
    layer, value = layers[-1], site.value

    def source(value: Value | None) -> Layer | Array | None:
        if value and (earlier := program.reading.site_of(value)):
            return layers[earlier.layer.index]
        return done.value(value.unmoved()) if value and value.unmoved().place else None

    if site.scores and site.scores.value.place:
        scores = np.moveaxis(done.value(site.scores.value), site.scores.axis, -1)
        layer.softmax = softmax_of(score_rows(scores), site.terms)
    gauge.activation(layer, in_order(done.value(value), value))
    if value in program.reached and value.real:
        gauge.gradient(layer, done.gradient(value))
    if (before := source(site.preactivation)) is not None:
        gauge.preactivation(layer, before)
    if (seen := source(site.seen)) is not None:
        gauge.seen(layer, seen)
    if site.summed and all(x.place for x in site.summed):
        terms, total = (moments(done.value(x)).rms for x in site.summed)
        if total > AMPLIFYING * terms > 0:
            layer.summed = f"the sum before {layer.name}", total / terms


def in_order(values: Array, value: Value) -> Array:
    """The values as `batch, …positions, channels`, wherever a vmap or a kernel put those."""
    moves = {axis: to for axis, to in ((value.channel, -1), (value.batch, 0)) if axis is not None}
    return np.moveaxis(values, list(moves), list(moves.values())) if values.ndim > 1 else values


def _cross_entropy(program: Program, done: Pass) -> CrossEntropy | None:
    if not (logits := program.logits):
        return None
    rows = np.moveaxis(done.value(logits.value), logits.axis, -1)
    if logits.labelled:
        # The label is the class whose logit the loss most wants raised. Padding has no gradient.
        slopes = np.moveaxis(done.gradient(logits.value), logits.axis, -1)
        if (counted := slopes.min(-1) < 0).any():
            right = np.take_along_axis(rows, slopes.argmin(-1)[..., None], -1)[..., 0]
            losses = (common.log_sum_exp(rows) - right)[counted | slopes.any(-1)]
            return CrossEntropy(float(losses.mean()), rows.shape[-1], logits.layer)
    return common.estimated(common.some_rows(rows), logits.layer, logits.guessed)


def _gradients(program: Program, done: Pass, parts: Iterable[Part]) -> dict[Part, Gradient]:
    whole = {
        name: array_of(gradient)
        for name, gradient in done.parameters.items()
        if program.leaves[name] in program.reached and gradient.size
    }
    return {x: Gradient.of(whole[x.leaf][x.block]) for x in parts if x.leaf in whole}


def _only_rounding(
    program: Program,
    parameters: Arrays,
    seed: int,
    pushes: list[Array],
    gradients: Mapping[Part, Gradient],
) -> set[Part]:
    """The weights whose gradient would be zero in exact arithmetic."""
    weights = {x.part for site in program.sites for x in site.applied if x.role in _WEIGHTS}
    first = {part: gradient for part, gradient in gradients.items() if part in weights}

    def again(parts: list[Part], factor: float) -> dict[Part, Gradient]:
        done = program.run(parameters, seed, [factor * push for push in pushes])
        return _gradients(program, done, parts)

    formats = (site.value.dtype for site in program.sites if site.value.real)
    return only_rounding(first, max(float(jnp.finfo(x).eps) for x in formats), again)  # type: ignore[no-untyped-call]


def _recurrences(program: Program, parameters: Arrays, seed: int) -> Iterator[Recurrence]:
    for loop in program.loops:
        done = program.run(parameters, seed, loop=loop)
        steps = [done.gradient(step) for step in loop.steps]
        if len(steps) == 1:
            steps = list(steps[0][:: -1 if loop.reverse else 1])
        # Padding at the end has no gradient, nor have weights that each step applies afresh.
        sizes = np.trim_zeros([moments(step).rms for step in reversed(steps)], "f")[:MOST_STEPS]
        if len(sizes) >= FEWEST_STEPS:
            yield Recurrence.of(loop.matrices, sizes)
