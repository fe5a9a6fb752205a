"""What else goes wrong in a pass, beside a drift: the float range, zeros, and stuck units."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..names import named
from ..network.precision import FORMATS
from ..numbers import decades, short
from ..results.findings import Cause, Finding
from ..results.run import Figures
from . import suspects
from .anatomy import Anatomy
from .case import Case, Claim
from .causes import explained
from .decades import ERROR_DECADES

SATURATED = 0.5
DEAD_UNITS = 0.75
COLLAPSED = 1e-6
ATTENTION_ENTROPY = 0.25
"""The least entropy of a softmax, as a share of that of an even one. Scores of std 5 give that."""
ALIKE_TOKENS = 0.99

_STUCK_IF_TRAINED = 0.99
_ENTROPY_IF_TRAINED = 1e-3
"""Training makes units sparse and attention sharp, so there only the extreme counts."""

_FEWEST_UNITS, _FEWEST_EXAMPLES = 8, 4
"""With fewer units, or fewer values for each, chance alone silences most."""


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


def _among(case: Case, otherwise: Cause, *possible: Callable[[Case], Claim | None]) -> Cause:
    """For a symptom that only some suspects can cause, the one with the largest claim."""
    claims = (claim for suspect in possible if (claim := suspect(case)) and claim.decades >= 0)
    return max(claims, key=lambda claim: claim.decades, default=Claim(0, otherwise)).cause


def _out_of_range(case: Case, code: str, layer: int, effect: str) -> Finding:
    anatomy = case.anatomy
    if layer == 0 and case.forward:
        cause = Cause("The input itself is out of range.", "Scale it to about 1.", in_code=True)
        return anatomy.finding(code, "error", layer, effect, cause)
    remark = "" if anatomy.dtype == "float64" else "A wider format only delays it."
    if anatomy.dtype == "float16":
        remark = "bfloat16 has float32's range."
        remark = (
            remark if case.forward or case.grows else f"Scaling the loss up helps, and {remark}"
        )
    return anatomy.finding(code, "error", layer, effect, explained(case).cause).remarking(remark)


def overflow(anatomy: Anatomy, figures: Figures, forward: bool) -> Iterator[Finding]:
    tensor, code = ("activation", "overflow") if forward else ("gradient", "gradient_overflow")
    sizes, largest = figures[f"{tensor}_rms"], FORMATS[anatomy.dtype].largest
    spoilt = np.isinf(sizes) | (not forward and np.isinf(figures["weight_gradient_std"]))
    if (layer := first(spoilt & ~anatomy.column("masked"), forward)) is None:
        return
    span = range(1, layer + 1) if forward else range(layer + 1, len(sizes))
    before = sizes[anatomy.parents[layer]] if forward else np.nanmax(sizes[span], initial=0)
    case = Case(anatomy, figures, span, math.log10(largest), forward)
    effect = f"The {tensor}s turn to inf or nan at {anatomy.where(layer)}"
    inherited = not forward and np.isinf(figures["activation_rms"][anatomy.body]).any()
    if inherited or max(before, case.typical.gain if case.typical else 0) > 10**ERROR_DECADES:
        limit = f"past {anatomy.dtype}'s largest value, {short(largest)}"
        yield _out_of_range(case, code, layer, f"{effect}, {limit}.")
        return
    source = anatomy.nan_sources.get(tensor)
    reason = (
        f"{named(source) if source else 'An operation'} makes the first inf or nan, from values "
        "of ordinary size."
    )
    remedy = "Look for a division by zero, or for a log, a root or a norm taken at or below zero."
    if anatomy.dtype == "float16":
        remedy += " Use an epsilon above 6e-8, below which float16 has only zero."
    cause = Cause(reason, remedy, in_code=True)
    finding = anatomy.finding(code, "error", layer, f"{effect}.", cause)
    yield replace(finding, name=source or finding.name)


def zeros(anatomy: Anatomy, figures: Figures, forward: bool, drifted: bool) -> Iterator[Finding]:
    """The trunk's layer from which nothing gets on. `drifted` says that its drift is an error."""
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
        if forward and not drifted and (layer := lost(spreads)):
            effect = f"Every activation at {anatomy.where(layer)} has the same value."
            cause = explained(_up_to(anatomy, figures, layer, -ERROR_DECADES)).cause
            yield anatomy.finding("vanishing", "error", layer, effect, cause)
        return
    layer, source = (step, int(parents[step])) if forward else (int(parents[step]), step)
    span = range(1, step + 1) if forward else range(step, len(sizes))
    limits = FORMATS[anatomy.dtype]
    case = Case(anatomy, figures, span, math.log10(limits.smallest_normal), forward)
    weight = math.hypot(case.typical.mean, case.typical.std) if case.typical else 1.0
    if step == 0 or (weight > 0 and min(sizes[source], 1) * weight < limits.smallest_normal):
        effect = (
            f"The {tensor}s are all zeros at {anatomy.where(layer)}, below {anatomy.dtype}'s "
            f"smallest value, {short(limits.smallest)}."
        )
        yield _out_of_range(case, f"{prefix}underflow", layer, effect)
    elif forward:
        effect = f"Every activation at {anatomy.where(layer)} is zero."
        yield anatomy.finding("dead", "error", layer, effect, _silenced(case, layer))
    elif not drifted:
        effect = f"The gradient is all zeros at {anatomy.where(layer)} and before it."
        flat = Cause(
            "A function on the way has no slope there.",
            "Look for a step function, or for units that are all at zero or at a limit.",
        )
        cause = _among(case, flat, suspects.negative_bias, suspects.odd_weights)
        yield anatomy.finding("gradient_vanishing", "error", layer, effect, cause)


def _silenced(case: Case, layer: int) -> Cause:
    makeup = case.anatomy.layers[layer]
    by_chance = Cause(
        "With depth all inputs come to look alike, and at a width of "
        f"{makeup.width} all units can be off at once.",
        "Use a wider layer or leaky_relu, and look for a negative bias.",
    )
    if not makeup.gate:
        reason = "Its input never reaches the threshold at which it passes anything."
        by_chance = Cause(reason, "Scale the weights before it up.")
    elif makeup.width == 1:
        reason = "A rectifier on a single output can be off for every input, and then stays off."
        by_chance = Cause(reason, "Use softplus, or start its bias above zero.")
    return _among(case, by_chance, suspects.negative_bias, suspects.odd_weights)


def _alive(anatomy: Anatomy, figures: Figures) -> Array:
    """On the way to underflow, units round to zero and to each other, which is no second fault."""
    return np.asarray(figures["activation_rms"] > FORMATS[anatomy.dtype].smallest_normal)


def _input_collapse(anatomy: Anatomy, figures: Figures) -> Iterator[Finding]:
    watched = anatomy.body & _alive(anatomy, figures)
    variation = np.where(watched, figures["input_variation"], np.nan)
    # Equal examples differ by rounding or, after a lookup, not at all.
    varied = np.logical_or.accumulate(variation > COLLAPSED * 10**ERROR_DECADES)
    if layer := first(varied & (variation < COLLAPSED)):
        effect = (
            f"From {anatomy.where(layer)} the output no longer depends on the input, and its std "
            "comes from biases and constants."
        )
        cause = explained(_up_to(anatomy, figures, layer, math.log10(COLLAPSED))).cause
        yield anatomy.finding("input_collapse", "error", layer, effect, cause)


def _dead_units(anatomy: Anatomy, figures: Figures) -> Iterator[Finding]:
    dead, width = figures["dead_fraction"], anatomy.column("width")
    telling = (width >= _FEWEST_UNITS) & (anatomy.column("size") >= _FEWEST_EXAMPLES * width)
    telling &= _alive(anatomy, figures) & (figures["preactivation_std"] > 0)
    if layer := first(telling & (dead > _limits(anatomy, DEAD_UNITS, _STUCK_IF_TRAINED))):
        effect = (
            f"{dead[layer]:.0%} of the units at {anatomy.where(layer)} are zero on the whole batch."
        )
        cause = _silenced(_up_to(anatomy, figures, layer, -1), layer)
        yield anatomy.finding("dead_units", "warning", layer, effect, cause)


def _saturated(anatomy: Anatomy, figures: Figures) -> Iterator[Finding]:
    share = figures["saturated_fraction"]
    if not (layer := first(share > _limits(anatomy, SATURATED, _STUCK_IF_TRAINED))):
        return
    std, severity = figures["preactivation_std"][layer], "warning"
    effect = (
        f"At {anatomy.where(layer)}, {share[layer]:.0%} of the values are within 1% of their "
        f"limits, where the slope is near zero. Their input has a std of {short(std)}."
    )
    loud = Cause(
        "Its input is too large.", "Scale the weights before it down, or put a norm there."
    )
    possible = suspects.odd_weights, _loud_input, suspects.sigmoid, suspects.weight_scale
    cause = _among(_up_to(anatomy, figures, layer, 1), loud, *possible)
    if std < 1:
        severity = "warning" if anatomy.layers[layer].place == "body" else "note"
        cause = Cause("A bias holds the values at a limit.", "Zero it, unless it is a prior.")
    yield anatomy.finding("saturated", severity, layer, effect, cause)


def _loud_input(case: Case) -> Claim | None:
    cause = suspects.unscaled_input(case.figures, case.anatomy.ids)
    return Claim(decades(case.figures["activation_rms"][0], 1), cause) if cause else None


def _sharp_softmax(anatomy: Anatomy, figures: Figures) -> Iterator[Finding]:
    entropy = figures.get("attention_entropy", np.full(len(anatomy.layers), np.nan))
    even = anatomy.column("even_entropy")
    least = _limits(anatomy, ATTENTION_ENTROPY, _ENTROPY_IF_TRAINED) * even
    if not (layer := first((figures["activation_rms"] < math.inf) & (entropy < least))):
        return
    effect = (
        f"The softmax at {anatomy.where(layer)} picks about one entry, and passes next to no "
        f"gradient. Its entropy is {short(entropy[layer])} nats, where an even one has "
        f"{short(even[layer])}."
    )
    cause = Cause(
        "The weights that make a softmax's scores are too large.",
        "Draw them at a std of 1/√fan_in or less, behind a norm.",
    )
    if terms := anatomy.layers[layer].unscaled_terms:
        reason = "The attention scores lack the factor 1/√d."
        cause = Cause(reason, f"Divide them by √{terms}.", in_code=True)
    elif size := anatomy.layers[layer].loud_input:
        cause = Cause(
            f"A softmax's scores are made from an input of size {short(size)}.",
            "Put a norm there. If that input is an embedding times √d, draw it at a std of 1/√d.",
            in_code=True,
        )
    yield anatomy.finding("attention_saturated", "warning", layer, effect, cause)


def _token_collapse(anatomy: Anatomy, figures: Figures) -> Iterator[Finding]:
    cosine = figures.get("token_cosine", np.zeros(1))
    for severity, bound in (("error", 1 - COLLAPSED), ("warning", ALIKE_TOKENS)):
        if cosine[0] <= bound and (layer := first(cosine > bound)):
            effect = (
                f"From {anatomy.where(layer)} the tokens of a sequence are nearly one vector, "
                f"with a mean cosine of {cosine[layer]:.4f}."
            )
            cause = Cause(
                "Each attention averages the tokens, and only skip connections keep them apart.",
                f"Scale the branches down{anatomy.hint('branches')}.",
            )
            yield anatomy.finding("token_collapse", severity, layer, effect, cause)
            return


OF_UNITS = (_input_collapse, _dead_units, _saturated, _sharp_softmax, _token_collapse)
