"""Why a signal or a gradient grows or shrinks, and what to change.

Each suspect gives its explanation, or nothing if it is not to blame.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from ..errors import quoted
from ..network.operations import EPSILON
from ..network.profile import LINEAR, Profile
from ..numbers import decades, factor, short
from ..results.run import Figures
from .anatomy import Anatomy, InCode, Makeup, Matrix
from .drift import WARNING_DECADES

FAR_DECADES = 0.7
"""No common scheme is this far from the scale that is needed."""

SCHEME_OF_GAIN = {"1": "lecun_normal", "1.41": "he_normal"}
"""The scheme that draws at each gain, which is written to three digits."""

_MATCHED_DECADES = 0.003  # within which a gain counts as the needed one
_FEW = 8  # a norm over fewer values distorts them


def unscaled_input(figures: Figures, ids: bool = False) -> str:
    """What is wrong with the input, if anything is. The size of token ids means nothing."""
    if ids:
        return ""
    mean, std, rms = (float(figures[f"activation_{key}"][0]) for key in ("mean", "std", "rms"))
    if abs(mean) > 3 * std > 0:
        return f"The input's mean is {short(mean)} and its std {short(std)}; standardize it."
    return "" if 0.2 < rms < 5 else f"The input's size is {short(rms)}; scale it to about 1."


@dataclass(frozen=True, eq=False)
class Case:
    """Some layers, across which one pass changes by some signed decades."""

    anatomy: Anatomy
    figures: Figures
    span: range
    change: float
    forward: bool = True

    @property
    def grows(self) -> bool:
        return self.change > 0

    @cached_property
    def layers(self) -> list[Makeup]:
        return [self.anatomy.layers[index] for index in self.span]

    @cached_property
    def matrices(self) -> list[tuple[int, Matrix]]:
        """The matrices with their layers, the one that does most for the change first.

        Those behind a norm count only if there are no others.
        """
        found = [(i, matrix) for i in self.span for matrix in self.anatomy.layers[i].matrices]
        found = [pair for pair in found if not pair[1].normed] or found
        return sorted(found, key=lambda pair: -self.share(pair[1]))

    @property
    def typical(self) -> Matrix | None:
        return self.matrices[len(self.matrices) // 2][1] if self.matrices else None

    @cached_property
    def culprit(self) -> tuple[int, Matrix] | None:
        """The one matrix that is decades off, while the others are not."""
        shares = [max(0, self.share(matrix)) for _, matrix in self.matrices if not matrix.normed]
        return self.matrices[0] if shares and shares[0] > max(1, sum(shares[1:])) else None

    @cached_property
    def sums(self) -> list[tuple[int, str, float]]:
        """The sums over many terms, with their layers, if they explain more than the weights do."""
        found = [(i, *summed) for i in self.span if (summed := self.anatomy.layers[i].summed)]
        part = sum(math.log10(gain) for *_, gain in found)
        by_weights = sum(matrix.mismatch for _, matrix in self.matrices if not matrix.normed)
        return found if self.grows and part > max(min(self.change, 4) / 4, by_weights) else []

    @property
    def activation(self) -> Profile:
        """The first of the layers' own."""
        return next((layer.activation for layer in self.layers if layer.activation), LINEAR)

    @property
    def unscaled_input(self) -> str:
        return unscaled_input(self.figures, self.anatomy.ids)

    def share(self, matrix: Matrix) -> float:
        """The decades by which a matrix is off in the direction of the change."""
        return matrix.mismatch if self.grows else -matrix.mismatch

    def count(self, fact: str) -> int:
        return int(self.anatomy.column(fact)[self.span].sum())

    def mostly(self, part: float) -> bool:
        """Whether this many signed decades account for the change."""
        return abs(self.change - part) < min(abs(self.change) / 2, WARNING_DECADES)

    def redraw(self, matrix: Matrix) -> str:
        """A matrix's variance beside the one that it needs, as fractions of the fan-in."""
        activation, gain = matrix.activation, f"{matrix.needed_gain:.3g}"
        needer = activation.name + f" with dropout {matrix.dropout:g}" * bool(matrix.dropout)
        given, needed = (
            f"{g * g:.3g}/{matrix.fan_in:g}" for g in (matrix.gain, matrix.needed_gain)
        )
        scheme = SCHEME_OF_GAIN.get(gain, f"a std of {gain}/√fan_in")
        tune = "" if activation.homogeneous else self.anatomy.hint("gain")
        return f"{matrix.label} gives {given}, {needer} needs {needed}. Use {scheme}{tune}."


def cause(case: Case) -> str:
    explanations = (suspect(case) for suspect in _SUSPECTS)
    why = next(filter(None, explanations), "") or (
        "The weights' scale does not explain it, so look at the biases, zero padding, very narrow "
        f"layers, and sums or constant factors in the forward pass{case.anatomy.hint('gain')}."
    )
    stale = (
        "In eval mode batch norm uses its stored statistics, which at initialization normalize "
        "nothing; check in train mode too. "
    )
    return stale + why if case.count("stale") else why


def odd_weights(case: Case) -> str:
    """Weights that are not random around zero, to which no rule of variance applies."""
    if (matrix := case.typical) is None:
        return ""
    if matrix.gain == 0:
        return "Zero weights pass neither signal nor gradient. Draw them at random."
    if matrix.copied == 1:
        return "Each matrix only copies its input, and mixes nothing. Draw them at random."
    if matrix.copied:
        return f"Each matrix only multiplies its input by {short(matrix.copied)}. Use a gain of 1."
    if abs(matrix.mean) * math.sqrt(matrix.fan_in) > matrix.std:
        return (
            f"The weights' mean of {short(matrix.mean)} adds up over {matrix.fan_in:g} inputs, to "
            f"a factor of {short(matrix.mean * matrix.fan_in)}. Centre them on zero."
        )
    return ""


def negative_bias(case: Case) -> str:
    bias = next((layer.negative_bias for layer in case.layers if layer.negative_bias), None)
    if case.grows or not bias:
        return ""
    return f"The bias {quoted(bias[0], 200)} has a mean of {short(bias[1])}. Start it at zero."


def wrong_scale(case: Case) -> str:
    matrix = case.typical
    if not matrix or matrix.normed or case.share(matrix) <= _MATCHED_DECADES:
        return ""
    size, verb = ("large", "grows") if case.grows else ("small", "shrinks")
    effect = ""
    if matrix.activation.homogeneous:
        effect = f", so the variance {verb} {factor(2 * matrix.mismatch)} a layer"
    elif matrix.activation.limits and case.grows and not case.forward:
        effect = f", though {matrix.activation.name}'s bound hides it going forward"
    return f"The weights are too {size}{effect}: {case.redraw(matrix)}"


def _input(case: Case) -> str:
    """The first layer turns a mean into spread. A norm, a bound or a bias sets its own scale."""
    std, rms = (float(case.figures[f"activation_{key}"][0]) for key in ("std", "rms"))
    stream = case.count("merges") > 1 and not case.count("post_norm")  # it keeps the input's scale
    parts = math.nan if stream else decades(1, std), decades(rms, std) if case.forward else math.nan
    return InCode(case.unscaled_input * (case.span.start <= 2 and any(map(case.mostly, parts))))


def _culprit(case: Case) -> str:
    if not case.culprit:
        return ""
    layer, matrix = case.culprit
    size = f"{factor(matrix.mismatch)} the size that they need"
    return f"The weights of {case.anatomy.where(layer)} are {size}: {case.redraw(matrix)}"


def _sums(case: Case) -> str:
    if not case.sums:
        return ""
    _, name, gain = case.sums[0]
    others = f", and {len(case.sums) - 1} more do likewise" * (len(case.sums) > 1)
    return InCode(
        f"The sum {quoted(name, 200)} raises the signal "
        f"{factor(math.log10(gain))}{others}. "
        "Divide such a sum by its number of terms, or put a norm after it."
    )


def _norm_scales(case: Case) -> str:
    scales = [layer.norm_scale for layer in case.layers if layer.norm_scale]
    odd = [s for s in scales if decades(s[1], 1) * math.copysign(1, case.change) > FAR_DECADES]
    if not odd:
        return ""
    others = f", like {len(odd) - 1} more," * (len(odd) > 1)
    return (
        f"A norm's scale should start at one, but {quoted(odd[0][0], 200)}{others} has a size of "
        f"{short(odd[0][1])}."
    )


def _bias(case: Case) -> str:
    bias = case.typical.bias_std if case.typical and case.forward and case.grows else 0
    start = case.figures["activation_std"][case.span.start - 1]
    if not case.mostly(decades(bias * math.sqrt(len(case.matrices)), start)):
        return ""
    return f"Each layer adds biases of std {short(bias)}, which drown the input. Use smaller ones."


def _residual(case: Case) -> str:
    merges = sum(layer.merges for layer in case.layers if layer.place != "branch")
    if merges < 2:
        return ""
    scale = f"Scale each branch by 1/√{merges}, or start it at zero{case.anatomy.hint('branches')}."
    post_norm = case.count("post_norm") > 1
    if not case.grows:
        shrunk = f"Each norm after a sum scales down the skip connection too. {scale}"
        return shrunk if post_norm else ""
    if case.typical and case.typical.mismatch > 0.3:
        return f"The branches drown the stream: {case.redraw(case.typical)}"
    if post_norm:
        return ""
    if case.count("norms"):
        return f"Each block adds a term of fixed size, so the stream's std grows as √depth. {scale}"
    return (
        f"Each of {merges} residual branches adds to the stream in proportion to its size, so the "
        f"mean square grows {factor(2 * case.change / merges)} a branch. {scale}"
    )


def _norm(case: Case) -> str:
    norms, matrix = case.count("norms"), case.typical
    if not (matrix and 2 * norms >= len(case.matrices)):
        return ""
    if matrix.gain < 10 * math.sqrt(EPSILON):
        return (
            "The variance that reaches a norm is near or below its epsilon, so it cannot restore "
            f"the scale: {case.redraw(matrix)}"
        )
    if (count := min(layer.norm_count for layer in case.layers)) < _FEW:
        return (
            f"A norm over only {count:g} values leaves little of them but their order. Use a "
            "larger batch for batch norm, and a wider layer for the others."
        )
    activation = case.activation
    name, skip = activation.name, f"Add scaled skip connections{case.anatomy.hint('branches')}."
    if case.forward or not case.grows:
        return _finite_size(case) or (
            f"Behind a norm the weights' size does not matter, and {name} passes too little. {skip}"
        )
    how = f"At a norm's unit scale {name} passes more of the gradient than of the signal"
    if activation.lopsided:
        how = f"Each norm takes out the mean that {name} makes, and scales up the gradient too"
    elif not matrix.normed and matrix.mismatch > FAR_DECADES:  # it acts before the norm
        return ""
    return _finite_size(case) or InCode(f"{how}, whatever the weights' size. {skip}")


def _finite_size(case: Case) -> str:
    """A change that mean-field theory does not have, once the network has no borders."""
    anatomy, tensor = case.anatomy, "activation" if case.forward else "gradient"
    start, end = (case.span.start - 1, case.span.stop - 1)[:: 1 if case.forward else -1]
    predicted = case.figures[f"predicted_{tensor}_std"]
    sizes = anatomy.column("size")
    by_norm = 0 if case.forward else decades(sizes[end], sizes[start]) / 2
    wide = borderless = decades(predicted[end], predicted[start]) + by_norm
    if anatomy.borderless and not math.isnan(wide):
        borderless = decades(*anatomy.borderless(tensor)[[end, start]]) + by_norm
    if not abs(borderless) < min(WARNING_DECADES, abs(case.change) / 2):
        return ""
    reasons, carried = [], 0.0
    if (padding := wide - borderless) * math.copysign(1, case.change) > 0.1:
        drain = f"drains {-padding:.1f} decades at the border"
        reasons.append(f"zero padding, which {drain}{case.anatomy.hint('padding')}")
    if anatomy.mse and case.grows and not case.forward:
        # The output's share of the gradient's mean square comes back once for each layer.
        output = float(case.figures["activation_rms"][-1])
        carried = math.log10(1 + len(case.span) * (output / math.hypot(output, 1)) ** 2) / 2
    if carried > 0.3:
        reasons.append(
            "the mse loss: its gradient carries the output, which each layer's weights add to "
            f"again{case.anatomy.hint('mse')}"
        )
    if not reasons or abs(case.change - wide - carried) > 0.3:
        reasons.append(
            f"narrow width: at {min(layer.width for layer in case.layers)} units, chance moves "
            f"each layer a bit and {len(case.span)} layers add it up{case.anatomy.hint('width')}"
        )
    return f"The weights' scale is right, and the cause is {' and '.join(reasons)}."


def uncentred(case: Case) -> str:
    activation = case.activation
    if not (activation.limits and activation.offset):
        return ""
    return (
        f"The slope of {activation.name} is at most {activation.slope:.2g} and its output is not "
        "centred, so only weights that saturate it pass the gradient. Use tanh or ReLU, or give "
        f"each unit weights that sum to zero, with a gain of {activation.gain:.2g}."
    )


def _activation(case: Case) -> str:
    """An activation whose slope depends on the signal's size, unless the weights are far off."""
    matrix = case.typical
    activation = matrix.activation if matrix else LINEAR
    if not matrix or case.share(matrix) > 0.1 or activation.homogeneous:
        return ""
    if activation.holds:
        bent = f"At this scale {activation.name} is not linear, so it needs a gain of its own"
        return wrong_scale(case) or f"{bent}{case.anatomy.hint('gain')}."
    return (
        f"The slope of {activation.name} changes with the signal's size, so no gain alone holds a "
        f"deep stack. Add biases, a norm or skip connections{case.anatomy.hint('gain')}."
    )


_SUSPECTS = (
    *(negative_bias, odd_weights, _input, _culprit, _sums, _norm_scales, _bias, _residual, _norm),
    *(_finite_size, uncentred, _activation, wrong_scale),
)
