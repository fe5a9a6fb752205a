"""What can make a signal or a gradient grow or shrink. Each suspect works out by how much."""

import math
from collections.abc import Callable

from ..names import named
from ..network.operations import EPSILON
from ..numbers import counted, decades, factor, short
from ..results.findings import Cause
from ..results.run import Figures
from .anatomy import Matrix
from .case import Case, Claim
from .decades import FAR_DECADES, RESIZED_DECADES

SCHEME_OF_GAIN = {"1": "lecun_normal", "1.41": "he_normal"}
"""The scheme that draws at each gain, which is written to three digits."""


def unscaled_input(figures: Figures, ids: bool = False) -> Cause | None:
    """What is wrong with the input, if anything is. The size of token ids means nothing."""
    if ids:
        return None
    mean, std, rms = (float(figures[f"activation_{key}"][0]) for key in ("mean", "std", "rms"))
    if decades(rms, std) > FAR_DECADES:
        evidence = f"The input's mean is {short(mean)} and its std {short(std)}."
        return Cause("The input is not centred.", "Standardize it.", evidence, in_code=True)
    if abs(decades(rms, 1)) < FAR_DECADES:
        return None
    reason = f"The input is too {'large' if rms > 1 else 'small'}, with a size of {short(rms)}."
    return Cause(reason, "Scale it to about 1.", in_code=True)


def input_scale(case: Case) -> Claim | None:
    """The first layer turns a mean into spread. A norm, a bound or a bias sets its own scale."""
    earlier = case.anatomy.layers[: case.span.start]
    cause = unscaled_input(case.figures, case.anatomy.ids)
    if not cause or sum(bool(layer.matrices) for layer in earlier) > 1:
        return None
    std, rms = (float(case.figures[f"activation_{key}"][0]) for key in ("std", "rms"))
    parts = [decades(rms, std)] if case.forward and case.span.start == 1 else []
    if not (case.merges > 1 and not case.count("post_norm")):  # a stream keeps the input's scale
        parts.append(decades(1, std))
    return Claim(max(map(case.along, parts), default=0), cause)


def negative_bias(case: Case) -> Claim | None:
    bias = next((layer.negative_bias for layer in case.layers if layer.negative_bias), None)
    if case.grows or not bias:
        return None
    name, mean = bias
    reason = f"The bias {named(name)} has a mean of {short(mean)}, which keeps its units off."
    return Claim(math.inf, Cause(reason, "Start it at zero.", blamed=name))


def odd_weights(case: Case) -> Claim | None:
    """Weights that are not random around zero, to which no rule of variance applies."""
    if not (odd := [matrix for _, matrix in case.matrices if _is_odd(matrix)]):
        return None
    matrix, remedy = odd[len(odd) // 2], "Draw them at random."
    if matrix.off_centre:
        each = decades(abs(matrix.mean) * matrix.fan_in, 1)
        return Claim(abs(each) * len(odd), off_centre(matrix))
    if matrix.copied == 1:
        reason, each = "The weights only copy their input, and mix nothing.", 0.0
    elif matrix.copied:
        reason = f"Each matrix only multiplies its input by {short(matrix.copied)}."
        remedy, each = "Use a gain of 1.", decades(abs(matrix.copied), 1)
    elif 2 * len(odd) > len(case.matrices):  # a few zeros are heads and ends of branches
        reason, each = "The weights are zero, and pass neither signal nor gradient.", math.inf
    else:
        return None
    return Claim(abs(each) * len(odd), Cause(reason, remedy, blamed=matrix.name))


def off_centre(matrix: Matrix) -> Cause:
    reason = (
        f"The weights have a mean of {short(matrix.mean)}, which adds up over {matrix.fan_in:g} "
        f"inputs to a factor of {short(matrix.mean * matrix.fan_in)}."
    )
    return Cause(reason, "Centre them on zero.", blamed=matrix.name)


def _is_odd(matrix: Matrix) -> bool:
    return bool(matrix.gain == 0 or matrix.copied or matrix.off_centre)


def _is_sigmoid(matrix: Matrix) -> bool:
    """Weights that are far too large are to blame before any activation."""
    activation = matrix.activation
    return bool(activation.limits and activation.offset) and matrix.mismatch < FAR_DECADES


def sigmoid(case: Case) -> Claim | None:
    """An S-curve that is not centred loses at any scale, so its weights are not to blame."""
    if not (found := [m for _, m in case.matrices if _is_sigmoid(m) and not _is_odd(m)]):
        return None
    activation = found[0].activation
    cause = Cause(
        f"The slope of {activation.name} is at most {activation.slope:.2g} and its output is not "
        "centred, so only weights that saturate it pass the gradient on.",
        f"Use tanh or ReLU, or give each unit weights that sum to zero, with a gain of "
        f"{activation.gain:.2g}.",
    )
    least = decades(1, abs(activation.slope))
    return Claim(sum(max(least, abs(matrix.mismatch)) for matrix in found), cause)


def weight_scale(case: Case) -> Claim | None:
    """All the matrices together, or the one that does more than the others do."""

    def mismatch(matrix: Matrix) -> float:
        return 0.0 if _is_odd(matrix) or _is_sigmoid(matrix) else matrix.mismatch

    off = [(i, m) for i, m in case.matrices if case.along(mismatch(m)) > 0 and not m.normed]
    if not off:
        return None
    # What branches of the right size add is the architecture's doing.
    claimed = case.along(case.effect_of(mismatch)) - max(0, case.along(_by_branches(case)))
    worst, *others = (case.along(matrix.mismatch) for _, matrix in off)
    layer, matrix = off[0] if worst > max(1, sum(others)) else (None, off[len(off) // 2][1])
    size = "large" if case.grows else "small"
    plain = (case.layers[-1].activation or matrix.activation).name == matrix.activation.name
    if layer is not None:
        where = case.anatomy.where(layer)
        reason = f"The weights of {where} are {factor(matrix.mismatch)} the size that they need."
    elif not plain:
        reason = f"The weights are too {size}."
    else:
        hidden = matrix.activation.limits and case.grows and not case.forward
        aside = ", whose bound hides it going forward" if hidden else ""
        reason = f"The weights are too {size} for {_needer(matrix)}{aside}."
    return Claim(claimed, _rescale(case, matrix, reason), layer)


def _needer(matrix: Matrix) -> str:
    dropout = f" with dropout {matrix.dropout:g}" if matrix.dropout else ""
    return matrix.activation.name + dropout


def _rescale(case: Case, matrix: Matrix, reason: str) -> Cause:
    """With a matrix's std beside the one that it needs."""
    gain = f"{matrix.needed_gain:.3g}"
    scheme = SCHEME_OF_GAIN.get(gain, f"a std of {gain}/√fan_in")
    tune = "" if matrix.activation.homogeneous else case.anatomy.hint("gain")
    variance, needed = matrix.needed_gain**2, matrix.needed_gain / math.sqrt(matrix.fan_in)
    evidence = (
        f"The std of {matrix.label} is {short(matrix.std)}, where {_needer(matrix)} needs "
        f"√({variance:.3g}/{matrix.fan_in:g}) = {short(needed)}."
    )
    return Cause(reason, f"Use {scheme}{tune}.", evidence, matrix.name)


def _by_branches(case: Case) -> float:
    """The signed decades that branches add, as far as their weights are not too large."""

    def at_most_right(matrix: Matrix) -> float:
        return min(0, matrix.mismatch)

    on_trunk = (m for x in case.layers if x.place != "branch" and not x.merges for m in x.matrices)
    multiplied = sum(at_most_right(matrix) for matrix in on_trunk if not matrix.normed)
    return case.effect_of(at_most_right) - multiplied if case.merges else 0.0


def branches(case: Case) -> Claim | None:
    merges, post_norms = case.merges, case.count("post_norm")
    if merges < 2 or case.grows == (post_norms > 1):
        return None
    claimed = _by_branches(case)
    if not case.grows:
        reason = "Each norm after a sum scales down the skip connection too."
        claimed = post_norms * math.log10(2) / 2
    elif case.count("norms"):
        reason = "Each branch adds a term of fixed size, so the stream grows as √depth."
    else:
        reason = f"Each of {merges} branches adds to the stream in proportion to its size."
    remedy = (
        f"Scale each branch by 1/√{merges}, or start it at zero{case.anatomy.hint('branches')}."
    )
    return Claim(claimed, Cause(reason, remedy))


def sums(case: Case) -> Claim | None:
    found = [(i, *summed) for i in case.span if (summed := case.anatomy.layers[i].summed)]
    if not found:
        return None
    layer, name, gain = found[0]
    cause = Cause(
        f"The sum {named(name)} makes the signal {factor(math.log10(gain))} as large.",
        "Divide such a sum by its number of terms, or put a norm after it.",
        f"There are {len(found)} such sums." if len(found) > 1 else "",
        in_code=True,
    )
    return Claim(case.along(sum(math.log10(gain) for *_, gain in found)), cause, layer)


def norm_scales(case: Case) -> Claim | None:
    scales = (layer.norm_scale for layer in case.layers if layer.norm_scale)
    odd = [(name, size) for name, size in scales if case.along(decades(size, 1)) > FAR_DECADES]
    if not odd:
        return None
    name, size = odd[0]
    cause = Cause(
        f"The scale {named(name)} has a size of {short(size)}.",
        "A norm's scale should start at one.",
        f"It is the first of {counted(len(odd), 'such scale')}." if len(odd) > 1 else "",
        name,
    )
    return Claim(sum(abs(decades(size, 1)) for _, size in odd), cause)


def biases(case: Case) -> Claim | None:
    """Large ones drown the signal, or push a bent activation to where it is flat."""
    if not (case.typical and (size := case.typical.bias)):
        return None
    reason = f"Each layer adds biases of size {short(size)}, which drown the input."
    cause = Cause(reason, "Use smaller ones, or start them at zero.")
    if decades(size, 1) > RESIZED_DECADES and not case.activation.homogeneous:
        return Claim(math.inf, cause)
    start = case.figures["activation_std"][case.span.start - 1]
    added = decades(size * math.sqrt(len(case.matrices)), start)
    return Claim(added, cause) if case.forward and case.grows else None


def epsilon(case: Case) -> Claim | None:
    """A norm divides by √(variance + ε), which is no longer the std where that is tiny."""
    if case.grows or not (normed := [matrix for _, matrix in case.matrices if matrix.normed]):
        return None
    lost = (decades(math.hypot(m.gain, math.sqrt(EPSILON)), m.gain) for m in normed if m.gain)
    reason = "The weights are so small that the norms after them cannot restore the scale."
    return Claim(sum(lost), _rescale(case, normed[len(normed) // 2], reason))


SUSPECTS: tuple[Callable[[Case], Claim | None], ...] = (
    *(negative_bias, odd_weights, input_scale, weight_scale, sigmoid, branches, sums),
    *(norm_scales, biases, epsilon),
)
