"""Which layers are at fault, as opposed to those that inherit a fault, and which rule each breaks.

Under µP no layer's output grows with the width, and a step changes each by the same amount at
every width (Yang et al. 2022, "Tensor Programs V"). So every slope that is judged should be 0.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from ..errors import InputError
from ..names import named
from ..numbers import counted
from ..results.findings import Cause
from ..results.scaling import WidthFinding
from .trends import Trend

GROWS = 0.3
"""The slope above which a figure counts as growing with the width."""
INPUT_DIES = -0.4
"""The least slope of an input layer's own update. Plain SGD gives −0.5, safely beyond it."""
DIES = -0.75
"""The same for later layers. Sound ones go as low as −0.5, since in ΔW·x only the part of x that
ΔW is aligned with adds up as the width. The rest adds up as its root."""
FADING_DIES = DIES - 0.5
"""The same for queries, keys and a head under SGD, whose first gradient fades as 1/√width in µP."""

_MENDS = {
    "rate_too_large": "{Scale} its learning rate by {power}.",
    "rate_too_small": "{Scale} its learning rate by {power}.",
    "hidden_rate": "{Scale} its learning rate by {power}: under Adam, a hidden matrix's rate "
    "should fall as 1/width.",
    "head_multiplier": "{Scale} its output by {power}: the head needs a multiplier of 1/width, "
    "with weights that start at one std for every width, or at zero.",
    "head_std": "{Scale} its starting std by {power}, or start it at zero: with its multiplier "
    "counted in, the head's std should fall as 1/width.",
    "attention_scale": "{Scale} them by {power}: attention should divide q·k by d, the size of a "
    "head, and not by √d.",
    "std_too_large": "{Scale} its starting std by {power}: a matrix's std should fall as "
    "1/√fan_in.",
    "std_too_small": "{Scale} its starting std by {power}: a matrix's std should follow its "
    "fan-in alone, and a table's should not change.",
    "sum": "{Scale} it by {power}: no rate explains that, so look for a sum over the width.",
    "overflow": "Try narrower widths or a lower rate, to see which rule is missing.",
}


@dataclass(frozen=True)
class Breach:
    """A layer that breaks a rule itself."""

    index: int
    rule: str
    power: float
    evidence: str


def breaches(widths: Sequence[int], layers: Sequence[Trend], sgd: bool) -> list[Breach]:
    """In the order of the layers. Attention's logits give way to the layer that holds them."""
    if not any(layer.step for layer in layers):
        raise InputError(
            "the steps changed no layer: no gradient reaches one, or the optimizer does not hold "
            "this model's parameters at a rate above 0"
        )
    found = list(_through_the_gradient(layers)) or dict.fromkeys(_in_order(widths, layers, sgd))
    return sorted(
        found, key=lambda b: b.index + (1.5 if layers[b.index].kind == "attention" else 0)
    )


def findings(
    layers: Sequence[Trend], found: Sequence[Breach], sgd: bool
) -> tuple[WidthFinding, ...]:
    """One for each rule, at the first layer that breaks it."""
    by_rule: dict[str, list[Breach]] = {}
    for breach in found:
        by_rule.setdefault(breach.rule, []).append(breach)
    return tuple(_finding(layers, alike, sgd) for alike in by_rule.values())


def _through_the_gradient(layers: Sequence[Trend]) -> Iterator[Breach]:
    """Under SGD a head without its multiplier sends every layer a gradient that is too large.

    The multiplier then counts twice in the head's own update: in the gradient, and in the output.
    """
    first = layers[0].slopes["own_update"]
    for index, layer in enumerate(layers):
        own = layer.slopes["own_update"]
        if layer.kind == "head" and layers[0].kind == "input" and GROWS < first < own - GROWS:
            yield Breach(index, "head_multiplier", own / 2, _evidence("own update", own))


def _in_order(widths: Sequence[int], layers: Sequence[Trend], sgd: bool) -> Iterator[Breach]:
    blamed = False
    shrunk: Breach | None = None  # a size that shrinks does no harm until a later layer shows it
    for index, layer in enumerate(layers):
        size, update = layer.slopes["size"], layer.slopes["update"]
        fading = layer.attends or (sgd and layer.kind == "head")
        least = FADING_DIES if fading else INPUT_DIES if layer.kind == "input" else DIES
        found = list(_its_own(index, layer, least, blamed, shrunk))
        if not (found or blamed) and update > GROWS:
            rule = {"head": "head_std", "attention": "attention_scale"}.get(layer.kind, "sum")
            found = [shrunk or Breach(index, rule, update, _evidence("update", update))]
        if not (found or blamed):
            found = list(_overflow(index, layer, widths))
        if not shrunk and size < -GROWS and layer.kind in ("input", "hidden"):
            shrunk = Breach(index, "std_too_small", size, _evidence("size at the start", size))
        blamed |= bool(found)
        yield from found


def _its_own(
    index: int, layer: Trend, least: float, blamed: bool, shrunk: Breach | None
) -> Iterator[Breach]:
    """`blamed` says whether an earlier layer is at fault, and so answers for a growing input."""
    kind, size, own = layer.kind, layer.slopes["size"], layer.slopes["own_update"]
    if kind == "attention":
        yield from _attention(index, layer)
        return
    if size > GROWS and kind not in ("hidden", "head") and (blamed or (shrunk and kind == "norm")):
        return  # without a matrix, it only passes on what an earlier layer did
    inherited = layer.slopes["seen"] if blamed and layer.slopes["seen"] > 0 else 0
    by_update, by_size = _evidence("own update", own), _evidence("size at the start", size)
    grows = own - inherited > GROWS
    if size - inherited > GROWS and not (kind == "head" and grows):
        rule = {"head": "head_std", "output": "sum"}.get(kind, "std_too_large")
        yield Breach(index, rule, size - inherited + (0.5 if kind == "head" else 0), by_size)
    if grows:
        rule = {"hidden": "hidden_rate", "head": "head_multiplier"}.get(kind, "rate_too_large")
        yield Breach(index, rule, own - inherited, by_update)
    elif own < least:
        explained = shrunk and own - shrunk.power > least
        yield shrunk if shrunk and explained else Breach(index, "rate_too_small", own, by_update)


def _attention(index: int, layer: Trend) -> Iterator[Breach]:
    """Training aligns q with k, and then q·k grows as d. At the start it grows only as √d.

    A few steps show little of that, so the multiplier decides. Logits that shrink at the start
    have their 1/d in some other way, as when q and k are normalized.
    """
    terms, size = layer.slopes["fan_in"], layer.slopes["size"]
    power = terms + layer.slopes["multiplier"]
    if power > GROWS and not size < -terms / 4:  # logits that start at zero have no slope
        evidence = f"logits will grow as width^{power:.2f} once training aligns queries with keys"
        yield Breach(index, "attention_scale", power, evidence)


def _overflow(index: int, layer: Trend, widths: Sequence[int]) -> Iterator[Breach]:
    pairs = zip(widths, layer.figures["size"], layer.figures["update"], strict=True)
    width = next((width for width, *figures in pairs if math.inf in figures), None)
    if width == widths[0]:
        raise InputError(
            f"{named(layer.name)} is inf or nan even at width {width:,}; lower the learning rate, "
            "or mend the start first"
        )
    if width:
        yield Breach(index, "overflow", math.inf, f"output overflows at width {width:,}")


def _evidence(figure: str, power: float) -> str:
    return f"{figure} {'grows' if power > 0 else 'shrinks'} as width^{power:.2f}"


def _finding(layers: Sequence[Trend], alike: Sequence[Breach], sgd: bool) -> WidthFinding:
    breach, others = alike[0], len(alike) - 1
    name, grows = layers[breach.index].name, breach.power > 0
    # Rules go by half powers. The slope of ΔW·x may fall short of its power by as much as a half.
    off = abs(median(one.power for one in alike))
    off = max(off, 1) if off > 0.55 and breach.rule in ("hidden_rate", "head_multiplier") else off
    power = max(1, round(2 * off)) / 2 if math.isfinite(off) else None
    # That a hidden rate falls as 1/width is Adam's rule alone.
    rule = "rate_too_large" if sgd and breach.rule == "hidden_rate" else breach.rule
    mend = _MENDS[rule].format(
        Scale="Divide" if grows else "Multiply",
        power={0.5: "√width", 1: "the width"}.get(power or 0, f"width^{power or 0:g}"),
    )
    return WidthFinding(
        "grows_with_width" if grows else "shrinks_with_width",
        "error",
        breach.index,
        "",
        Cause(f"At {named(name)}, the {breach.evidence}.", mend),
        name,
        (f"The same goes for {counted(others, 'later layer')}.",) if others else (),
        rule=breach.rule,
        power=power and math.copysign(power, breach.power),
    )
