"""Why a signal or a gradient grows or shrinks: the suspect that explains most of it."""

import math
from dataclasses import replace

from ..errors import listed
from ..numbers import counted, decades
from ..results.findings import Cause
from .case import Case, Claim
from .decades import NOTABLE_DECADES, WARNING_DECADES
from .suspects import SUSPECTS, weight_scale

_FEW_VALUES = 8
"""A norm over fewer values distorts them."""


def explained(case: Case) -> Claim:
    """The largest claim. What no suspect accounts for is one too."""
    claims = [claim for suspect in SUSPECTS if (claim := suspect(case)) and claim.decades > 0]
    rest = abs(case.change) - sum(claim.decades for claim in claims)
    best = max(claims, key=lambda claim: claim.decades, default=None)
    if not best or best.decades < rest:
        best = Claim(rest, _of_the_rest(case))
    return best._replace(cause=replace(best.cause, explains=min(best.decades, abs(case.change))))


def _of_the_rest(case: Case) -> Cause:
    """The causes whose size has no formula."""
    matrix, hint = case.typical, case.anatomy.hint("gain")
    normed = matrix and 2 * case.count("norms") >= len(case.matrices)
    if normed and (count := min(layer.norm_count for layer in case.layers)) < _FEW_VALUES:
        return Cause(
            f"A norm over only {counted(int(count), 'value')} leaves little but their order.",
            "Use a larger batch for batch norm, and a wider layer for the others.",
            in_code=True,
        )
    if cause := _finite_size(case):
        return cause
    if normed:
        return _norms(case)
    if matrix and not matrix.activation.homogeneous:
        # A bent activation multiplies the harm of weights that are off.
        if case.along(matrix.mismatch) > NOTABLE_DECADES and (claim := weight_scale(case)):
            return claim.cause
        reason = f"The slope of {matrix.activation.name} changes with the signal's size, so"
        if matrix.activation.holds:
            return Cause(f"{reason} it needs a gain of its own.", f"Try another gain{hint}.")
        remedy = f"Add biases, a norm or skip connections{hint}."
        return Cause(f"{reason} no gain alone holds a deep stack.", remedy)
    return Cause(
        "The weights' scale does not explain most of it.",
        "Look at the biases, zero padding, very narrow layers, and sums or constant factors in "
        f"the forward pass{hint}.",
    )


def _norms(case: Case) -> Cause:
    name = case.activation.name
    remedy = f"Add scaled skip connections{case.anatomy.hint('branches')}."
    if case.forward or not case.grows:
        return Cause(f"At the scale that each norm sets, {name} passes too little.", remedy)
    how = f"At the scale that each norm sets, {name} passes more of the gradient than of the signal"
    if case.activation.lopsided:
        how = f"Each norm takes out the mean that {name} makes, and so scales up the gradient"
    return Cause(f"{how}, whatever the weights' size.", remedy, in_code=True)


def _finite_size(case: Case) -> Cause | None:
    """A change that mean-field theory does not have, once the network has no borders."""
    anatomy, tensor = case.anatomy, "activation" if case.forward else "gradient"
    start, end = (case.span.start - 1, case.span.stop - 1)[:: 1 if case.forward else -1]
    predicted, sizes = case.figures[f"predicted_{tensor}_std"], anatomy.column("size")
    by_norm = 0 if case.forward else decades(sizes[end], sizes[start]) / 2
    wide = borderless = decades(predicted[end], predicted[start]) + by_norm
    if anatomy.borderless and not math.isnan(wide):
        borderless = decades(*anatomy.borderless(tensor)[[end, start]]) + by_norm
    if not abs(borderless) < min(WARNING_DECADES, abs(case.change) / 2):
        return None
    by_loss = 0.0
    if anatomy.mse and case.grows and not case.forward:
        # The output's share of the gradient's mean square comes back once for each layer.
        output = float(case.figures["activation_rms"][-1])
        by_loss = math.log10(1 + len(case.span) * (output / math.hypot(output, 1)) ** 2) / 2
    width = min(layer.width for layer in case.layers)
    parts = {
        "padding": (wide - borderless, "zero padding drains the signal at the border"),
        "mse": (by_loss, "the mse loss puts the output into the gradient, layer after layer"),
        "width": (
            case.change - wide - by_loss,
            f"the network is narrow: at {width} units chance moves each layer a little, and "
            f"{len(case.span)} layers add that up",
        ),
    }
    shares = {key: case.along(part) for key, (part, _) in parts.items()}
    least = min(NOTABLE_DECADES, max(shares.values()))
    found = sorted((key for key in parts if shares[key] >= least), key=lambda key: -shares[key])
    reason = f"The weights' scale is right, but {listed((parts[key][1] for key in found), 'and')}."
    return Cause(reason, " ".join(anatomy.hints[key] for key in found))
