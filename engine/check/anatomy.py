"""A traced model as the judge sees it."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from ..diagnosis.anatomy import Anatomy, Makeup, Matrix, Series
from ..diagnosis.decades import NOTABLE_DECADES, RESIZED_DECADES
from ..diagnosis.symptoms import DEAD_UNITS
from ..models.trace import Layer, Use
from ..models.wiring import Wiring
from ..names import named
from ..network.precision import FORMATS
from ..network.profile import LINEAR, Profile
from ..numbers import decades
from ..weights.matching import SIGMAS
from ..weights.tensors import Tensor


def anatomy_of(wiring: Wiring, trained: Collection[str]) -> Anatomy:
    trace = wiring.trace
    learning: set[int] = set()
    for layer in trace.layers:
        own = any(trace.parameters[use.name].trainable for use in layer.uses)
        if own or not learning.isdisjoint(layer.parents):
            learning.add(layer.index)
    return Anatomy(
        [_makeup(wiring, layer, trained, layer.index in learning) for layer in trace.layers],
        np.array([wiring.main.get(layer, layer).index for layer in trace.layers]),
        list(_series(wiring)),
        trace.dtype if trace.dtype in FORMATS else "float32",  # float8 is only stored
        [layer.name for layer in trace.layers],
        not wiring.children[trace.layers[0]],  # ids lead to a layer only by way of a table
        trace.largest_input,
        nan_sources=trace.nan_sources,
    )


def matrices(wiring: Wiring, layer: Layer) -> dict[Use, Matrix]:
    """A computed weight, as under weight normalization, counts once: by its smallest source."""
    parameters, found = wiring.trace.parameters, {}
    uses = (use for use in layer.using("matrix") if use.fan_in > 0 and (use.direct or use.computed))
    by_size = sorted(uses, key=lambda use: -wiring.trace.values(use.name).size)
    for use in {use.computed or use: use for use in by_size}.values():
        tensor = parameters[use.name].tensor
        mean, std, _ = use.computed or (tensor.values.mean, tensor.values.std, 0)
        label = named(use.name) + "".join(f" ({scheme})" for scheme in _likeliest(tensor))
        size = use.fan_in * layer.width if use.computed else tensor.values.size
        activation, dropout = _before(wiring, layer)
        found[use] = Matrix(
            f"the weight that {named(use.name)} goes into" if use.computed else label,
            use.fan_in,
            mean if abs(mean) * math.sqrt(size) > SIGMAS * std else 0.0,
            std,
            activation,
            dropout,
            max((wiring.trace.values(bias.name).rms for bias in layer.using("shift")), default=0),
            normed=wiring.rescaled(layer),
            name=use.name,
        )
    return found


def _likeliest(tensor: Tensor) -> list[str]:
    """The first scheme that could have drawn it, if it belongs to a framework of its layout."""
    ours = tensor.kernel.layout == "torch"
    return [name for name in tensor.schemes if ours or not name.startswith("torch.")][:1]


def _before(wiring: Wiring, layer: Layer) -> tuple[Profile, float]:
    """The activation and the dropout that a layer's weights have to make up for.

    A first layer has none before it, and He's rule gives it the gain of a rectifier after it.
    """
    dropout = 0.0
    for earlier in wiring.behind(layer):
        dropout = dropout or (earlier.dropout if earlier.dropout < 1 else 0.0)
        if earlier.activation:
            return earlier.activation, dropout
        if earlier.weights or earlier.merges or (earlier.normalizes and not earlier.stale):
            break
    after = (later.activation for later in (layer, *wiring.fed(layer, through_norms=True)))
    return next((f for f in after if f and f.lopsided and not f.offset), LINEAR), dropout


def _makeup(wiring: Wiring, layer: Layer, trained: Collection[str], learns: bool) -> Makeup:
    source = layer if layer.uses else wiring.nearest_weights(layer)
    place = "body" if layer in wiring.body else "head" if layer in wiring.trunk else "branch"
    norms = int(layer.normalizes and not layer.stale)
    # A scale that only a sum reads sets its term's share, which may well be small.
    only_summed = layer.normalizes and {x.merges for x in wiring.fed(layer)} == {True}
    scales = [
        (use.name, wiring.trace.values(use.name).rms)
        for use in layer.using("scale")
        if use.direct and layer.normalizes and not only_summed
    ]
    return Makeup(
        layer.size or 1,
        layer.width or 1,
        place,
        tuple(matrices(wiring, layer).values()) if layer.signal else (),
        layer.activation,
        int(layer.merges),
        norms,
        post_norm=bool(norms) and place == "body",
        norm_count=layer.norm_count,
        norm_scale=scales[0] if scales else None,
        negative_bias=_negative_bias(wiring, layer),
        normed=bool(layer.weights) and wiring.rescaled(layer),
        stale=layer.stale,
        masked=layer.masked,
        trained=bool(source and any(use.name in trained for use in source.uses)),
        even_entropy=layer.softmax.even_entropy if layer.softmax else math.nan,
        unscaled_terms=_unscaled_terms(wiring, layer),
        loud_input=_loud_input(wiring, source) if layer.softmax and source else 0.0,
        summed=layer.summed,
        learns=learns,
    )


def _negative_bias(wiring: Wiring, layer: Layer) -> tuple[str, float] | None:
    """The bias before a ReLU, if it silences most units and lies below any default's ±1/√fan_in.

    Once a signal has vanished, even a default bias decides which units are on.
    """
    if not (layer.gate and layer.figures["dead_fraction"] > DEAD_UNITS):
        return None
    source = next((x for x in wiring.back_from(layer) if x.uses), layer)
    defaults = (use.fan_in**-0.5 for use in source.using("matrix") if use.fan_in > 0)
    least = max([layer.figures["preactivation_std"] / 2, *defaults])
    means = ((use.name, wiring.trace.values(use.name).mean) for use in source.using("shift"))
    return next((bias for bias in means if bias[1] < -least), None)


def _unscaled_terms(wiring: Wiring, layer: Layer) -> int:
    """A sum of d products has √d times their size, unless something divides it by that.

    The query and the key are the layer's parents, unless it makes them itself with its weights.
    """
    if not (layer.softmax and layer.softmax.terms > 1) or layer.weights:
        return 0
    if not (sizes := [parent.figures["activation_rms"] for parent in wiring.parents(layer)][:2]):
        return 0
    raw = math.sqrt(layer.softmax.terms) * sizes[0] * sizes[-1]
    # Scores that have been divided are √d times smaller, so the line is drawn halfway.
    return layer.softmax.terms if layer.softmax.score_std > raw / layer.softmax.terms**0.25 else 0


def _loud_input(wiring: Wiring, scorer: Layer) -> float:
    """What a layer's sound weights multiply, if it is far larger than the last ones left it."""
    maker = next((x.figures["activation_rms"] for x in wiring.behind(scorer) if x.uses), 1.0)
    sound = all(matrix.mismatch < NOTABLE_DECADES for matrix in matrices(wiring, scorer).values())
    loud = decades(scorer.seen_rms, max(1, maker)) > RESIZED_DECADES
    return scorer.seen_rms if sound and loud else 0.0


def _series(wiring: Wiring) -> Iterator[Series]:
    """Along each route, the layers of one kind: ReLU with ReLU, residual sum with residual sum."""
    ends = {layer: _activated(wiring, layer) for layer in wiring.trace.layers}
    largest: dict[str, int] = {}
    for layer in ends:
        largest |= {use.name: max(largest.get(use.name, 0), layer.size) for use in layer.weights}
    for route in wiring.routes:
        # Weights that serve several paths are judged on the one that gives them the most values.
        lesser = (x.size < largest[use.name] for x in route.layers for use in x.weights)
        if not route.trunk and any(lesser):
            continue
        alike: dict[object, list[int]] = {}
        for layer in route.layers:
            if any(layer.kind) and ends[layer] is layer:
                alike.setdefault(layer.kind, []).append(layer.index)
        for layers in alike.values():
            first = wiring.trace.layers[layers[0]]
            leading = (
                route.trunk
                and wiring.depth(first) < 2
                and not any(x.merges for x in wiring.behind(first))
            )
            yield Series(np.array(layers), route.trunk, leading)
    weighted = {ends[layer].index for layer in ends if layer.signal and layer.using("matrix")}
    yield Series(np.array(sorted(weighted), int), trunk=False, mixed=True)


def _activated(wiring: Wiring, layer: Layer) -> Layer:
    """The activation that alone reads a matrix or a norm, and so stands for it; else the layer."""
    fed = [] if layer.activation or layer.merges else wiring.fed(layer, through_norms=True)
    alone = len(fed) == 1 and fed[0].activation and not (fed[0].weights or fed[0].merges)
    return fed[0] if alone else layer
