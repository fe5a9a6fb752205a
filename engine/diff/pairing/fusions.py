"""A layer that stands for several of the other model's, as one does for query, key and value."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from ...names import split
from .layers import LayerWeights, Weights, grouped

_FUSIONS = (("query", "key", "value"), ("key", "value"), ("gate", "up"))
_PLAIN = ((), ("dense",), ("linear",))
"""Names that a framework gives to any layer."""
_FUSED_NAME = re.compile(r"kv|key_value|in_proj|c_attn|gate_up", re.IGNORECASE)


def unfused(layers: list[LayerWeights], others: list[LayerWeights]) -> list[LayerWeights]:
    """The layers, with each such one cut into the parts that `others` have."""
    ours, theirs = _without_namesakes(layers, others), _without_namesakes(others, layers)
    own, foreign = (Counter(layer.signature for layer in side) for side in (ours, theirs))
    spare, missing = own - foreign, foreign - own
    spare |= _called_fused(ours) - _called_fused(theirs)
    separate = {_fused_signature(run) for run, named in _runs(ours) if named}
    runs: dict[Hashable, list[tuple[list[LayerWeights], bool]]] = {}
    for run, named in _runs(theirs):
        fused, needed = _fused_signature(run), Counter(layer.signature for layer in run)
        if spare[fused] > 0 and (fused not in separate if named else needed <= missing):
            spare[fused] -= 1
            missing -= needed
            runs.setdefault(fused, []).append((run, named))
    pieces = {}
    for signature, group in grouped(ours, lambda layer: layer.signature).items():
        found = runs.get(signature, [])
        chosen = set(sorted(group, key=lambda x: not _FUSED_NAME.search(x.path))[: len(found)])
        for layer, (run, named) in zip(filter(chosen.__contains__, group), found, strict=True):
            pieces[layer] = _cut(layer, run, named)
    return [piece for layer in layers for piece in pieces.get(layer, [layer])]


def _without_namesakes(
    layers: Sequence[LayerWeights], others: Sequence[LayerWeights]
) -> list[LayerWeights]:
    """A layer whose name and shape the other side has too is stored alike in both."""
    known = {(other.pattern, other.signature) for other in others if other.pattern not in _PLAIN}
    return [layer for layer in layers if (layer.pattern, layer.signature) not in known]


def _called_fused(layers: Sequence[LayerWeights]) -> Counter[Hashable]:
    return Counter(layer.signature for layer in layers if _FUSED_NAME.search(layer.path))


def _fused_signature(run: Sequence[LayerWeights]) -> Hashable:
    return "matrix", run[0].inputs, sum(layer.units for layer in run), 1


def _runs(layers: Sequence[LayerWeights]) -> Iterator[tuple[list[LayerWeights], bool]]:
    """Layers side by side that could be stored as one, and whether their names say so."""
    matrices = [layer for layer in layers if layer.kind == "matrix"]
    siblings = grouped(matrices, lambda layer: (split(layer.path)[0], layer.inputs))
    for group in siblings.values():
        for fusion in _FUSIONS:
            by_word = [[x for x in group if x.pattern[-1:] == (word,)] for word in fusion]
            if all(by_word):
                yield from ((list(run), True) for run in zip(*by_word, strict=False))
                group = [x for x in group if not any(x in named for named in by_word)]
        for count in (3, 2):
            runs = zip(*(group[start::count] for start in range(count)), strict=False)
            yield from ((list(run), False) for run in runs)


def _cut(layer: LayerWeights, run: Sequence[LayerWeights], named: bool) -> list[LayerWeights]:
    pieces, start = [], 0
    for other in run:
        cuts = {what: w.first.cut(start, start + other.units) for what, w in layer.parts.items()}
        parts = {what: Weights.of(cut) for what, cut in cuts.items() if cut}
        if len(parts) < len(cuts):
            return [layer]
        path = split(layer.path)[0] + split(other.path)[1]
        pieces.append(replace(layer, path=path, parts=parts, guessed=not named))
        start += other.units
    return pieces
