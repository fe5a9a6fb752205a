"""What went wrong in a run, and from which layer. `causes.py` says why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..experiments.experiment import Experiment
from ..network.precision import FORMATS
from ..numbers import factor, short
from ..results.run import Figures
from ..schemes.distributions import Constant
from ..schemes.scheme import Scheme
from .drift import ERROR_DECADES, WARNING_DECADES, Pass, first

SATURATED = 0.5
DEAD_UNITS = 0.75
COLLAPSED = 1e-6
ATTENTION_ENTROPY = 0.1
"""As a share of the entropy of uniform attention."""
ALIKE_TOKENS = 0.99


@dataclass(frozen=True)
class Symptom:
    code: str
    severity: str
    layer: int
    what: str
    along: Pass | None = None
    """The pass that drifts, for a symptom that is a drift."""


def passes(experiment: Experiment, figures: Figures) -> tuple[Pass, Pass]:
    single = 1 in (math.prod(experiment.input_shape), math.prod(experiment.output_shape))
    return Pass.of("activation", figures, single), Pass.of("gradient", figures, single)


def symptoms(experiment: Experiment, scheme: Scheme, figures: Figures) -> Iterator[Symptom]:
    forward, backward = passes(experiment, figures)
    # Under mse an overflowed output is the gradient's start, which is no second fault.
    inherited = experiment.loss == "mse" and forward.rms[-1] == math.inf
    yield from _symmetry(experiment, scheme)
    for along in (forward,) if inherited else (forward, backward):
        drift = list(_drift(experiment, along))
        yield from drift
        yield from _overflow(experiment, along)
        yield from _zeros(experiment, scheme, along, any(s.severity == "error" for s in drift))
    yield from _variance_overflow(experiment, forward)
    yield from _double_penalty(experiment, forward, backward)
    yield from _units(experiment, figures)
    if experiment.network.transformer and experiment.network.positions[0] > 1:
        yield from _attention(experiment, figures)


def _symmetry(experiment: Experiment, scheme: Scheme) -> Iterator[Symptom]:
    """Units stay alike unless a bias, dropout or a skip connection from the input parts them."""
    network = experiment.network
    recipe = scheme.recipe(network.kernel)
    parted = recipe.bias or network.dropout
    skipped = network.residual != "none" and not (network.projects or network.transformer)
    if isinstance(recipe.weights, Constant) and network.width > 1 and not (parted or skipped):
        what = f"every weight is {recipe.weights.value:g}, so from layer 1 all units are the same"
        what += " inside each branch" * network.transformer
        yield Symptom("symmetric", "error", 1, what)


def _drift(experiment: Experiment, along: Pass) -> Iterator[Symptom]:
    network, size, grows = experiment.network, abs(along.drift), along.drift > 0
    # A normalized stream grows as the root of the number of branches, and that is no error.
    branches = network.depth * (2 if network.transformer else 1)
    excused = math.log10(1 + branches) / 2 if network.normalized_stream and grows else 0
    # Nor is what the first kernel's shape does to the input's gradient, which no weight gets.
    felt = np.append(along.decades[:-1], along.decades[-1] - along.reshaped(network.kernel))
    if (felt * np.sign(along.drift)).max() - excused > ERROR_DECADES:
        code = ("" if along.forward else "gradient_") + ("exploding" if grows else "vanishing")
        severity, threshold = "error", ERROR_DECADES
    elif size > WARNING_DECADES:
        code, severity, threshold = "drifting", "warning", WARNING_DECADES
    else:
        return
    crossing = along.layer(first(along.decades * np.sign(along.drift) > threshold) or 0)
    start, end = along.origin, along.furthest
    change = abs(along.drift - along.decades[start])
    what = (
        f"the {along.tensor} std {'gains' if grows else 'loses'} "
        f"{change:.{0 if change >= 10 else 1}f} decades from layer {along.layer(start)} to "
        f"{along.layer(end)} ({factor(along.rate)} a layer, to {short(along.std[end])}), "
        f"{10**threshold}× off by layer {crossing}"
    )
    yield Symptom(code, severity, crossing, what, along)


def _overflow(experiment: Experiment, along: Pass) -> Iterator[Symptom]:
    if (step := first(along.rms == math.inf)) is not None:
        largest = short(FORMATS[experiment.dtype].largest)
        what = (
            f"{along.tensor}s pass {experiment.dtype}'s largest value, {largest}, at layer "
            f"{along.layer(step)} and turn to inf or nan"
        )
        code = "overflow" if along.forward else "gradient_overflow"
        yield Symptom(code, "error", along.layer(step), what)


def _zeros(experiment: Experiment, scheme: Scheme, along: Pass, told: bool) -> Iterator[Symptom]:
    """`told` says that this pass already has an error for its drift."""
    if (step := first(along.std == 0)) is None:
        return
    layer, smallest = along.layer(step), FORMATS[experiment.dtype].smallest
    weight = scheme.recipe(experiment.network.kernel).weights.rms
    # The terms of this layer's sums were within a few of the format's last steps above zero.
    before = float(along.rms[step - 1]) if step else 0.0
    underflows = step == 0 or (weight > 0 and min(before * weight, weight) < 16 * smallest)
    if along.rms[step] > 0:
        # A std can round to zero some layers before its tensor does.
        if (later := first(along.rms == 0)) is not None and before < 1e6 * smallest:
            layer, underflows = along.layer(later), True
        else:
            if not told:
                code = "vanishing" if along.forward else "gradient_vanishing"
                what = f"every {along.tensor} at layer {layer} has the same value"
                yield Symptom(code, "error", layer, what)
            return
    if underflows:
        what = (
            f"{along.tensor}s fall below {experiment.dtype}'s smallest value, {short(smallest)}, "
            f"and are all zeros at layer {layer}"
        )
        yield Symptom("underflow" if along.forward else "gradient_underflow", "error", layer, what)
    elif along.forward:
        yield Symptom("dead", "error", layer, f"every activation at layer {layer} is zero")
    elif not told:
        what = f"the gradient is all zeros at layer {layer} and before it"
        yield Symptom("gradient_vanishing", "error", layer, what)


def _variance_overflow(experiment: Experiment, forward: Pass) -> Iterator[Symptom]:
    sums = np.finfo(FORMATS[experiment.dtype].arithmetic)
    largest_rms = math.sqrt(float(sums.max) / math.prod(experiment.output_shape))
    layer = first(forward.rms > largest_rms)
    if layer is not None and forward.rms[layer] < math.inf:
        what = (
            f"the sum of the squared activations passes {sums.dtype} at layer {layer}, so a plain "
            "np.std or an mse loss turns inf there, while the values themselves are still finite"
        )
        yield Symptom("variance_overflow", "warning", layer, what)


def _double_penalty(experiment: Experiment, forward: Pass, backward: Pass) -> Iterator[Symptom]:
    output, depth = float(forward.std[-1]), experiment.network.depth
    if experiment.loss != "mse" or not output > 10**ERROR_DECADES:
        return
    lead = "the mse gradient is (output − target) / batch, so the"
    if output == math.inf:
        what = f"{lead} overflowed output makes every gradient inf or nan"
        yield Symptom("double_penalty", "note", depth, what)
    elif backward.drift > WARNING_DECADES or math.inf in backward.std:
        what = (
            f"{lead} exploded output starts the backward pass at {short(backward.std[0])}, not "
            f"near {short(1 / experiment.batch)}, and the same weights then grow it again"
        )
        yield Symptom("double_penalty", "note", depth, what)


def _units(experiment: Experiment, figures: Figures) -> Iterator[Symptom]:
    # On the way to underflow, units round to zero and to each other; that is told already.
    alive = figures["activation_rms"] > FORMATS[experiment.dtype].smallest_normal
    variation = figures["input_variation"]
    if variation[0] >= COLLAPSED and (layer := first(alive & (variation < COLLAPSED))):
        what = (
            f"from layer {layer} the output no longer depends on the input: across the batch it "
            f"varies by {short(variation[layer])} of its size"
        )
        yield Symptom("input_collapse", "error", layer, what)
    saturated = figures["saturated_fraction"]
    if layer := first(saturated > SATURATED):
        what = (
            f"{saturated[layer]:.0%} of the values at layer {layer} are within 1% of "
            f"{experiment.network.activation.name}'s limits, where its slope is near zero"
        )
        yield Symptom("saturated", "warning", layer, what)
    dead = figures["dead_fraction"]
    if (step := first(alive[1:] & (dead[1:] > DEAD_UNITS))) is not None:
        what = f"{dead[step + 1]:.0%} of the units at layer {step + 1} are zero on the whole batch"
        yield Symptom("dead_units", "warning", step + 1, what)


def _attention(experiment: Experiment, figures: Figures) -> Iterator[Symptom]:
    tokens = experiment.network.positions[0]
    uniform = math.lgamma(tokens + 1) / tokens  # the t-th token spreads over t tokens: mean ln t
    entropy, cosine = figures["attention_entropy"], figures["token_cosine"]
    finite = figures["activation_rms"] < math.inf
    if layer := first(finite & (entropy < ATTENTION_ENTROPY * uniform)):
        what = (
            f"at layer {layer} each token attends to about one other: the entropy is "
            f"{short(entropy[layer])} nats, where even attention has {short(uniform)}"
        )
        yield Symptom("attention_saturated", "warning", layer, what)
    for severity, bound in (("error", 1 - COLLAPSED), ("warning", ALIKE_TOKENS)):
        if cosine[0] <= bound and (layer := first(cosine > bound)):
            what = (
                f"from layer {layer} the tokens of a sequence are "
                f"{'one and the same' if severity == 'error' else 'nearly one'} vector: their "
                f"mean cosine is {cosine[layer]:.4f}"
            )
            yield Symptom("token_collapse", severity, layer, what)
            return
