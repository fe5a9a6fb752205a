"""What else goes wrong in a pass, beside a drift: the float range, zeros, and stuck units."""

import math
from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..network.precision import FORMATS
from ..numbers import short
from ..results.findings import Finding
from ..results.run import Figures
from .anatomy import Anatomy, InCode
from .causes import Case, cause, negative_bias, odd_weights, uncentred, wrong_scale

SATURATED = 0.5
DEAD_UNITS = 0.75
COLLAPSED = 1e-6
ATTENTION_ENTROPY = 0.25
"""The least entropy of a softmax, as a share of that of an even one. Scores of std 5 give that."""
ALIKE_TOKENS = 0.99

_STUCK_IF_TRAINED = 0.99
_ENTROPY_IF_TRAINED = 1e-3
"""Training makes units sparse and attention sharp, so there only the extreme counts."""


def first(condition: Array, forward: bool = True) -> int | None:
    """The first layer of a pass at which a condition holds."""
    layers = np.flatnonzero(condition)
    return int(layers[0 if forward else -1]) if len(layers) else None


def _limits(anatomy: Anatomy, if_fresh: float, if_trained: float) -> Array:
    """A limit for each layer. A trained head has none, as it may be sure of its answers."""
    trained = np.where(anatomy.column("place") == "head", np.nan, if_trained)
    return np.where(anatomy.column("trained"), trained, if_fresh)


def _up_to(anatomy: Anatomy, figures: Figures, layer: int, change: float) -> Case:
    return Case(anatomy, figures, range(1, layer + 1), change)


def _out_of_range(case: Case, layer: int) -> str:
    if layer == 0 and case.forward:
        return "The input itself is out of range; scale it to about 1."
    wider = {"float16": "bfloat16 has float32's range.", "float64": ""}
    delay = wider.get(case.anatomy.dtype, "A wider format only delays it.")
    if case.anatomy.dtype == "float16" and not (case.forward or case.grows):
        delay = f"Scale the loss up; {delay}"
    return f"{cause(case)} {delay}".strip()


def overflow(anatomy: Anatomy, figures: Figures, forward: bool) -> Iterator[Finding]:
    tensor, code = ("activation", "overflow") if forward else ("gradient", "gradient_overflow")
    sizes = figures[f"{tensor}_rms"]
    spoilt = np.isinf(sizes) | (not forward and np.isinf(figures["weight_gradient_std"]))
    if (layer := first(spoilt & ~anatomy.column("masked"), forward)) is None:
        return
    span = range(1, layer + 1) if forward else range(layer + 1, len(sizes))
    before = sizes[anatomy.parents[layer]] if forward else np.nanmax(sizes[span], initial=0)
    case = Case(anatomy, figures, span, math.inf, forward)
    what = f"The {tensor}s turn to inf or nan at {anatomy.where(layer)}"
    inherited = not forward and np.isinf(figures["activation_rms"][anatomy.body]).any()
    if before > 100 or inherited or (case.typical and case.typical.gain > 100):
        limit = f"past {anatomy.dtype}'s largest value, {short(FORMATS[anatomy.dtype].largest)}"
        yield anatomy.finding(code, "error", layer, f"{what}, {limit}.", _out_of_range(case, layer))
    else:
        why = "Look for a division by zero, or for a log, a root or a norm taken at or below zero."
        yield anatomy.finding(
            code, "error", layer, f"{what}, from values of ordinary size.", InCode(why)
        )


def zeros(anatomy: Anatomy, figures: Figures, forward: bool, told: bool) -> Iterator[Finding]:
    """The trunk's layer from which nothing gets on. `told` says that its drift is an error."""
    tensor, prefix = ("activation", "") if forward else ("gradient", "gradient_")
    sizes, parents = figures[f"{tensor}_rms"], anatomy.parents
    watched = anatomy.body | (
        forward & (anatomy.column("place") == "head") & anatomy.column("gate")
    )

    def lost(values: Array) -> int | None:
        before, after = (values[parents], values) if forward else (values, values[parents])
        return first(watched & (before > 0) & (after == 0), forward)

    if (step := 0 if forward and sizes[0] == 0 and not anatomy.ids else lost(sizes)) is None:
        spreads = np.where(anatomy.column("size") > 1, figures[f"{tensor}_std"], sizes)
        if forward and not told and (layer := lost(spreads)):
            what = f"Every activation at {anatomy.where(layer)} has the same value."
            why = cause(_up_to(anatomy, figures, layer, -math.inf))
            yield anatomy.finding("vanishing", "error", layer, what, why)
        return
    layer, source = (step, int(parents[step])) if forward else (int(parents[step]), step)
    span = range(1, step + 1) if forward else range(step, len(sizes))
    case, limits = Case(anatomy, figures, span, -math.inf, forward), FORMATS[anatomy.dtype]
    weight = math.hypot(case.typical.mean, case.typical.std) if case.typical else 1.0
    if step == 0 or (weight > 0 and min(sizes[source], 1) * weight < limits.smallest_normal):
        what = (
            f"The {tensor}s underflow {anatomy.dtype}, whose smallest value is "
            f"{short(limits.smallest)}, and are all zeros at {anatomy.where(layer)}."
        )
        yield anatomy.finding(
            f"{prefix}underflow", "error", layer, what, _out_of_range(case, layer)
        )
    elif forward:
        what = f"Every activation at {anatomy.where(layer)} is zero."
        yield anatomy.finding("dead", "error", layer, what, _silenced(case, layer))
    elif not told:
        what = f"The gradient is all zeros at {anatomy.where(layer)} and before it."
        why = "A unit that is at zero or at a limit passes nothing back, nor does a step function."
        yield anatomy.finding("gradient_vanishing", "error", layer, what, odd_weights(case) or why)


def _silenced(case: Case, layer: int) -> str:
    by_chance = (
        f"With depth all inputs come to look alike, and at a width of "
        f"{case.anatomy.layers[layer].width} all units can be off at once. If it is not that, look "
        "for a negative bias. A wider layer or leaky_relu helps."
    )
    return negative_bias(case) or odd_weights(case) or by_chance


def units(anatomy: Anatomy, figures: Figures) -> Iterator[Finding]:
    # On the way to underflow, units round to zero and to each other, which is told already.
    alive = figures["activation_rms"] > FORMATS[anatomy.dtype].smallest_normal
    variation = np.where(anatomy.body & alive, figures["input_variation"], np.nan)
    # Equal examples differ by rounding or, after a lookup, not at all.
    varied = np.logical_or.accumulate(variation > 100 * COLLAPSED)
    if layer := first(varied & (variation < COLLAPSED)):
        case = _up_to(anatomy, figures, layer, -math.inf)
        what = (
            f"From {anatomy.where(layer)} the output no longer depends on the input: across the "
            f"batch it varies by {short(variation[layer])} of its size, and its std comes from "
            "biases and constants."
        )
        yield anatomy.finding("input_collapse", "error", layer, what, cause(case))

    dead, width = figures["dead_fraction"], anatomy.column("width")
    # With few units, or few values for each, chance alone silences most.
    telling = alive & (width >= 8) & (anatomy.column("size") >= 4 * width)
    most = _limits(anatomy, DEAD_UNITS, _STUCK_IF_TRAINED)
    if layer := first(telling & (figures["preactivation_std"] > 0) & (dead > most)):
        what = (
            f"{dead[layer]:.0%} of the units at {anatomy.where(layer)} are zero on the whole batch."
        )
        why = _silenced(_up_to(anatomy, figures, layer, -1), layer)
        yield anatomy.finding("dead_units", "warning", layer, what, why)

    most = _limits(anatomy, SATURATED, _STUCK_IF_TRAINED)
    if layer := first(figures["saturated_fraction"] > most):
        case, std = _up_to(anatomy, figures, layer, 1), figures["preactivation_std"][layer]
        what = (
            f"{figures['saturated_fraction'][layer]:.0%} of the values at {anatomy.where(layer)} "
            "are within 1% of their limits, where the slope is near zero: their input has std "
            f"{short(std)}."
        )
        why = odd_weights(case) or case.unscaled_input or uncentred(case) or wrong_scale(case)
        why = why or "Scale the weights before it down, or put a norm there."
        severity = "warning"
        if std < 1:
            severity = "note" if anatomy.layers[layer].place != "body" else severity
            why = "A bias puts them there, which is sound only if it is a deliberate prior."
        yield anatomy.finding("saturated", severity, layer, what, why)


def attention(anatomy: Anatomy, figures: Figures) -> Iterator[Finding]:
    entropy = figures.get("attention_entropy", np.full(len(anatomy.layers), np.nan))
    even = anatomy.column("even_entropy")
    least = _limits(anatomy, ATTENTION_ENTROPY, _ENTROPY_IF_TRAINED) * even
    finite = figures["activation_rms"] < math.inf
    if layer := first(finite & (entropy < least)):
        what = (
            f"The softmax at {anatomy.where(layer)} picks about one entry and passes next to no "
            f"gradient: its entropy is {short(entropy[layer])} nats, where an even one has "
            f"{short(even[layer])}."
        )
        why = "Draw the weights that make its scores at a std of 1/√fan_in or less, behind a norm."
        if terms := anatomy.layers[layer].unscaled_terms:
            why = InCode(f"Its scores lack the factor 1/√d: divide them by √{terms}.")
        elif size := anatomy.layers[layer].loud_input:
            why = InCode(
                f"Its scores are made from an input of size {short(size)}: put a norm there, or if "
                "that is an embedding times √d, draw the embedding at a std of 1/√d."
            )
        yield anatomy.finding("attention_saturated", "warning", layer, what, why)
    cosine = figures.get("token_cosine", np.zeros(1))
    for severity, bound in (("error", 1 - COLLAPSED), ("warning", ALIKE_TOKENS)):
        if cosine[0] <= bound and (layer := first(cosine > bound)):
            what = (
                f"From {anatomy.where(layer)} the tokens of a sequence are one vector, or nearly: "
                f"their mean cosine is {cosine[layer]:.4f}."
            )
            why = (
                "Each attention averages the tokens, and only the skip connection keeps them "
                f"apart. Scale the branches down{anatomy.hint('branches')}."
            )
            yield anatomy.finding("token_collapse", severity, layer, what, why)
            return
