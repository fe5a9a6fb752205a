"""Why a real model's signal drifts, and what to change."""

import math
from collections import Counter
from statistics import median

from ..checkpoints.tensors import named, some
from ..diagnosis.case import on_input
from ..numbers import factor, short
from .gains import UNCENTRED, Gain, gains, odd_scales
from .trace import Layer
from .wiring import Wiring

_MATCHED = 0.03  # decades, within which a gain counts as the needed one


def culprit(wiring: Wiring, span: range, grows: bool) -> Gain | None:
    """The one matrix that is decades off while the others between are not."""
    found = sorted(_between(wiring, span), key=lambda gain: _off(gain, grows), reverse=True)
    others = sum(max(0, _off(gain, grows)) for gain in found[1:])
    # A layer that drifts all by itself is recurrent, and applies its matrix again and again.
    least = 0.3 if len({gain.layer for gain in found}) == 1 < len(found) else 1
    return found[0] if found and _off(found[0], grows) > max(least, others) else None


def unscaled_input(wiring: Wiring) -> str:
    """A sentence, if the input is far from standard. Token ids have no scale."""
    first = wiring.trace.layers[0]
    if any(child.using("table") for child in wiring.children[first]):
        return ""
    advice = on_input(*(first.figures[f"activation_{key}"] for key in ("mean", "std", "rms")))
    return advice and f"{advice[0].upper()}{advice[1:]}."


def cause(wiring: Wiring, span: range, grows: bool, forward: bool) -> str:
    """Sentences on the layers with these indexes."""
    layers = [wiring.trace.layers[index] for index in span]
    found = _between(wiring, span)
    if lone := culprit(wiring, span, grows):
        return f"The cause is {named(lone.use.name)}, which has {_scale(lone)}. {_remedy(lone)}"
    if odd := [s for s in odd_scales(wiring, layers) if (s.values.rms > 1) == grows]:
        return (
            f"A norm's scale should start at one, but {some(scale.name for scale in odd)} "
            f"{'has' if len(odd) == 1 else 'have'} a size of about {short(odd[0].values.rms)}."
        )
    stale = ""
    if any(layer.stale for layer in layers):
        stale = (
            "In eval mode batch norm uses its stored statistics, which at initialization "
            "normalize nothing; check in train mode too. "
        )
    if not grows and (squashed := [gain for gain in found if gain.activation in UNCENTRED]):
        return (
            f"{len(squashed)} of these layers follow a {squashed[0].activation}, whose slope is at "
            "most 1/4 and whose output is not centred. Use ReLU or tanh, or give each unit "
            f"weights that sum to zero, with a gain of {squashed[0].needed:g}."
        )
    off = median(_off(gain, grows) for gain in found) if found else 0
    merges = sum(layer.merges and layer in wiring.trunk for layer in layers)
    if grows and merges > 1 and off < 0.3:
        return (
            f"{stale}Each of {merges} residual branches adds to the stream in proportion to its "
            f"size. Scale each branch's last layer by 1/√{merges}, or start it at zero."
        )
    rates = [layer.dropout for layer in layers if 0 < layer.dropout < 1]
    if grows and len(rates) > 2 and -math.log10(1 - median(rates)) / 2 > max(off, _MATCHED):
        kept = 1 - median(rates)
        return (
            f"{stale}Each of {len(rates)} dropouts raises the mean square {1 / kept:.3g} times in "
            f"train mode. Multiply the weights' std by √{kept:.3g}."
        )
    if off > _MATCHED:
        typical = min(found, key=lambda gain: abs(_off(gain, grows) - off))
        return (
            f"{stale}The weights are too {'large' if grows else 'small'}: "
            f"{named(typical.use.name)}, typical of {len(found)}, has {_scale(typical)}. "
            + _remedy(typical)
        )
    return stale + _architecture(layers, grows, forward)


def _between(wiring: Wiring, span: range) -> list[Gain]:
    """Each matrix once, if its scale matters."""
    layers = (wiring.trace.layers[index] for index in span)
    found = gains(
        wiring, (layer for layer in layers if layer.signal and not wiring.rescaled(layer))
    )
    return list({gain.use.name: gain for gain in found if not math.isnan(gain.decades)}.values())


def _off(gain: Gain, grows: bool) -> float:
    return gain.decades if grows else -gain.decades


def _scale(gain: Gain) -> str:
    values, schemes = gain.tensor.values, gain.tensor.schemes
    size = (
        f"std {short(values.std)}"
        if values.std > abs(values.mean)
        else f"mean {short(values.mean)}"
    )
    drawn = f" (as from {schemes[0]})" if schemes else ""
    return (
        f"{size}{drawn}, {factor(gain.decades)} the {short(gain.needed_std)} that "
        f"{_after(gain)} needs at a fan-in of {gain.use.fan_in:g}"
    )


def _after(gain: Gain) -> str:
    return "its activation" if gain.activation == "other" else gain.activation or "a linear layer"


def _remedy(gain: Gain) -> str:
    return f"Draw with std {gain.needed:.3g}/√fan_in."


def _architecture(layers: list[Layer], grows: bool, forward: bool) -> str:
    norms = sum(layer.normalizes and not layer.stale for layer in layers)
    if grows and not forward and norms > 2:
        return (
            f"The {norms} norms between amplify the gradient whatever the weights' scale. Add "
            "skip connections, or use fewer such layers."
        )
    used = Counter(layer.activation for layer in layers if layer.activation not in (None, "other"))
    suspects = "".join(f"{name}, " for name, _ in used.most_common(1))
    return (
        f"The matrices' scale does not explain it, so look at {suspects}the biases, "
        "zero padding, very narrow layers, and sums or constant factors in the forward pass."
    )
