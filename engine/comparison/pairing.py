"""Which layer of one model is which of the other: by name, else by shape and order."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby

from ..checkpoints.readers.stored import Stored
from ..checkpoints.roles import split
from .cells import cells_in
from .layers import LayerWeights, Weights, layers_of, unstacked
from .unnamed import working_names

_FUSIONS = (("query", "key", "value"), ("key", "value"))
_USUAL_ORDER = ("query", "key", "value", "out", "forward", "backward")


@dataclass(frozen=True, eq=False)
class Match:
    a: LayerWeights
    b: LayerWeights
    by: str
    """name, shape (each is the only one of it), order, or guess."""


@dataclass(frozen=True)
class Pairing:
    matches: tuple[Match, ...]
    """In the order of A."""
    left: tuple[list[LayerWeights], list[LayerWeights]]
    """The layers of A, and those of B, that have no partner."""


def pair(a: Sequence[Stored], b: Sequence[Stored], ordered: bool) -> Pairing:
    """`ordered` says whether both are in the order of use or of definition, and not by alphabet."""
    ours, theirs = _layers(a, b), _layers(b, a)
    ours, theirs = _unfused(ours, theirs), _unfused(theirs, ours)
    pairer = _Pairer(ours, theirs, ordered)
    # From the surest evidence to the weakest. Each step sees only what the earlier ones left.
    for shape in (_strict, _loose):
        pairer.by_name(shape)
        for last in (None, 2, 1):
            pairer.in_order(partial(_kin, shape, last))
    for shape in (_strict, _loose):
        pairer.in_order(shape)
    for shape in (_strict, _loose):
        pairer.by_neighbours(shape)
    matches = tuple(pairer.matches[layer] for layer in ours if layer in pairer.matches)
    return Pairing(matches, (pairer.free(ours), pairer.free(theirs)))


def _layers(tensors: Sequence[Stored], others: Sequence[Stored]) -> list[LayerWeights]:
    names = dict(zip((t.name for t in tensors), working_names(tensors), strict=True))
    entries = [(names.get(name, name), piece) for name, piece in unstacked(tensors, others)]
    cells = list(cells_in(entries))
    in_cells = {name for members, _ in cells for name in members}
    layers = layers_of([entry for entry in entries if entry[0] not in in_cells])
    places = {(piece.tensor.name, _block(piece.index)): i for i, (_, piece) in enumerate(entries)}

    def place(layer: LayerWeights) -> int:
        first = layer.main.first
        return places.get((first.tensor.name, _block(first.index)), 0)

    return _by_convention(sorted([*layers, *(cell for _, cell in cells)], key=place))


def _by_convention(layers: Sequence[LayerWeights]) -> list[LayerWeights]:
    """Puts the parts of one attention, and the directions of one cell, in their usual order."""

    def family(layer: LayerWeights) -> tuple[str, ...]:
        return tuple("" if word in _USUAL_ORDER else word for word in layer.words)

    def rank(layer: LayerWeights) -> list[int]:
        return [_USUAL_ORDER.index(word) for word in layer.words if word in _USUAL_ORDER]

    return [layer for _, run in groupby(layers, family) for layer in sorted(run, key=rank)]


def _block(index: Sequence[object]) -> object:
    return index[0] if index and isinstance(index[0], int) else None


def _strict(layer: LayerWeights) -> Hashable:
    return layer.kind, layer.inputs, layer.units, len(layer.main.sections)


def _loose(layer: LayerWeights) -> Hashable:
    """The same for a transposed kernel: a table, a depthwise filter, a transposed convolution."""
    return layer.kind, tuple(sorted(size for size in layer.main.shape if size > 1))


def _pattern(layer: LayerWeights) -> tuple[str, ...]:
    """Its name without numbers, which count differently from one framework to the next."""
    return tuple(word for word in layer.words if not word.isdecimal())


def _kin(shape: Callable[[LayerWeights], Hashable], last: int | None, x: LayerWeights) -> Hashable:
    """Its shape with the `last` words of its name; None if the name has no words."""
    words = _pattern(x)
    return (shape(x), words[-last:] if last else words) if words else None


def _grouped(
    layers: Iterable[LayerWeights], key: Callable[[LayerWeights], Hashable]
) -> dict[Hashable, list[LayerWeights]]:
    groups: dict[Hashable, list[LayerWeights]] = {}
    for layer in layers:
        groups.setdefault(key(layer), []).append(layer)
    groups.pop(None, None)
    return groups


class _Pairer:
    def __init__(self, a: list[LayerWeights], b: list[LayerWeights], ordered: bool) -> None:
        self._a, self._b, self._ordered = a, b, ordered
        self.matches: dict[LayerWeights, Match] = {}

    def free(self, layers: Iterable[LayerWeights]) -> list[LayerWeights]:
        return [layer for layer in layers if layer not in self.matches]

    def _groups(
        self, key: Callable[[LayerWeights], Hashable]
    ) -> Iterator[tuple[list[LayerWeights], list[LayerWeights]]]:
        ours, theirs = _grouped(self.free(self._a), key), _grouped(self.free(self._b), key)
        return ((ours[shared], theirs[shared]) for shared in ours if shared in theirs)

    def _join(self, a: LayerWeights, b: LayerWeights, by: str) -> None:
        if a.units != b.units and "bias" in a.parts and "bias" in b.parts:
            if a.parts["bias"].size != b.parts["bias"].size:
                return  # 64 → 10 is not 10 → 64 transposed
        elif _strict(a) != _strict(b) and by != "name" and _is_dense(a) and _is_dense(b):
            by = "guess"
        guessed = (a.guessed or b.guessed) and by != "name"
        self.matches[a] = self.matches[b] = Match(a, b, "guess" if guessed else by)

    def by_name(self, shape: Callable[[LayerWeights], Hashable]) -> None:
        """Among layers whose names differ only in numbers, if one side has none but the other's.

        Otherwise equal names may be chance: `2` is the second layer in one Sequential, and with
        no activations between them the third in another.
        """
        for ours, theirs in self._groups(lambda layer: (shape(layer), _pattern(layer))):
            a, b = ({layer.words: layer for layer in side} for side in (ours, theirs))
            distinct = len(a) == len(ours) and len(b) == len(theirs)
            shared = [words for words in a if words in b]
            nested = distinct and len(shared) == min(len(a), len(b))
            if nested and (
                len(a) == len(b) or (_pattern(ours[0]) and self._uneven(shape, ours[0]))
            ):
                for words in shared:
                    self._join(a[words], b[words], "name")

    def _uneven(self, shape: Callable[[LayerWeights], Hashable], like: LayerWeights) -> bool:
        """Whether one side has more of this shape, so that order alone cannot pair them."""
        a, b = (
            sum(shape(x) == shape(like) for x in self.free(side)) for side in (self._a, self._b)
        )
        return a != b

    def in_order(self, key: Callable[[LayerWeights], Hashable]) -> None:
        """The first with the first and so on, where both sides have equally many of a kind."""
        for ours, theirs in self._groups(key):
            if len(ours) != len(theirs):
                continue
            # An alphabet is the true order only for names that differ in nothing but numbers.
            numbered = all(len({_pattern(x) for x in side}) == 1 for side in (ours, theirs))
            by = "order" if self._ordered or numbered else "guess"
            for a, b in zip(ours, theirs, strict=True):
                named = bool(_pattern(a)) and _pattern(a)[-1:] == _pattern(b)[-1:]
                self._join(a, b, by if len(ours) > 1 else "name" if named else "shape")

    def by_neighbours(self, shape: Callable[[LayerWeights], Hashable]) -> None:
        """Where one side has more of a kind, those that lie among the same layers."""
        if not any(self._groups(shape)):
            return
        a, b = ([self.matches.get(x) or shape(x) for x in side] for side in (self._a, self._b))
        for i, j, count in SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks():
            for ours, theirs in zip(self._a[i : i + count], self._b[j : j + count], strict=True):
                if ours not in self.matches:
                    self._join(ours, theirs, "guess")


def _is_dense(layer: LayerWeights) -> bool:
    return layer.main.first.tensor.role == "kernel" and len(layer.main.shape) == 2


def _unfused(layers: list[LayerWeights], others: list[LayerWeights]) -> list[LayerWeights]:
    """Cuts up each layer that stands for several of the others, as one for query, key and value."""
    spare = Counter(map(_strict, layers))
    spare.subtract(map(_strict, others))
    missing = Counter(map(_strict, others)) - Counter(map(_strict, layers))
    runs: dict[Hashable, list[tuple[list[LayerWeights], bool]]] = {}
    for run, named in _runs(others):
        needed = Counter(map(_strict, run))
        fused = ("matrix", run[0].inputs, sum(layer.units for layer in run), 1)
        if spare[fused] > 0 and (named or needed <= missing):
            spare[fused] -= 1
            missing -= needed
            runs.setdefault(fused, []).append((run, named))
    pieces = {}
    for shape, group in _grouped(layers, _strict).items():
        found = runs.get(shape, [])
        likeliest = sorted(group, key=lambda x: not re.search("kv|in_proj|c_attn", x.path.lower()))
        chosen = set(likeliest[: len(found)])
        for layer, (run, named) in zip(filter(chosen.__contains__, group), found, strict=True):
            pieces[layer] = _cut(layer, run, named)
    return [piece for layer in layers for piece in pieces.get(layer, [layer])]


def _runs(layers: Sequence[LayerWeights]) -> Iterator[tuple[list[LayerWeights], bool]]:
    """Layers side by side that could be stored as one, and whether their names say so."""
    matrices = [layer for layer in layers if layer.kind == "matrix"]
    siblings = _grouped(matrices, lambda layer: (split(layer.path)[0], layer.inputs))
    for group in siblings.values():
        for fusion in _FUSIONS:
            by_word = [[x for x in group if _pattern(x)[-1:] == (word,)] for word in fusion]
            if all(by_word):
                yield from ((list(run), True) for run in zip(*by_word, strict=False))
                break
        else:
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
