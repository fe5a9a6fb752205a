"""Which layer of one model is which of the other: by name, else by shape and order."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby

from ...checkpoints.readers.stored import Stored
from .cells import cells_in
from .fusions import unfused
from .layers import LayerWeights, grouped, layers_of, unstacked
from .unnamed import working_names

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
    ours, theirs = unfused(ours, theirs), unfused(theirs, ours)
    pairer = _Pairer(ours, theirs, ordered)
    # From the surest evidence to the weakest. Each step sees only what the earlier ones left.
    for shape in (_strict, _loose):
        pairer.by_name(shape)
        for last in (None, 2, 1):
            pairer.in_order(partial(_kin, shape, last))
    for shape in (_strict, _loose):
        pairer.in_order(shape)
    pairer.in_blocks()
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
    return layer.signature


def _loose(layer: LayerWeights) -> Hashable:
    """The same for a transposed kernel: a table, a depthwise filter, a transposed convolution."""
    return layer.kind, tuple(sorted(size for size in layer.main.shape if size > 1))


def _kin(shape: Callable[[LayerWeights], Hashable], last: int | None, x: LayerWeights) -> Hashable:
    """Its shape with the `last` words of its name; None if the name has no words."""
    words = x.pattern
    return (shape(x), words[-last:] if last else words) if words else None


class _Pairer:
    def __init__(self, a: list[LayerWeights], b: list[LayerWeights], ordered: bool) -> None:
        self._a, self._b, self._ordered = a, b, ordered
        self.matches: dict[LayerWeights, Match] = {}

    def free(self, layers: Iterable[LayerWeights]) -> list[LayerWeights]:
        return [layer for layer in layers if layer not in self.matches]

    def _groups(
        self, key: Callable[[LayerWeights], Hashable]
    ) -> Iterator[tuple[list[LayerWeights], list[LayerWeights]]]:
        ours, theirs = grouped(self.free(self._a), key), grouped(self.free(self._b), key)
        return ((ours[shared], theirs[shared]) for shared in ours if shared in theirs)

    def _join(self, a: LayerWeights, b: LayerWeights, by: str) -> None:
        if a.units != b.units and "bias" in a.parts and "bias" in b.parts:
            if a.parts["bias"].size != b.parts["bias"].size:
                return  # 64 → 10 is not 10 → 64 transposed
        elif _strict(a) != _strict(b) and by != "name" and _is_dense(a) and _is_dense(b):
            by = "guess"
        self.matches[a] = self.matches[b] = Match(a, b, "guess" if a.guessed or b.guessed else by)

    def by_name(self, shape: Callable[[LayerWeights], Hashable]) -> None:
        """Pairs equal names, if all of one side's that differ only in numbers are the other's too.

        Otherwise equal names may be chance: `2` is the second layer in one Sequential, and with
        no activations between them the third in another.
        """
        for ours, theirs in self._groups(lambda layer: (shape(layer), layer.pattern)):
            a, b = ({layer.words: layer for layer in side} for side in (ours, theirs))
            distinct = len(a) == len(ours) and len(b) == len(theirs)
            shared = [words for words in a if words in b]
            nested = distinct and len(shared) == min(len(a), len(b))
            if nested and (len(a) == len(b) or (ours[0].pattern and self._uneven(shape, ours[0]))):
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
            numbered = all(len({x.pattern for x in side}) == 1 for side in (ours, theirs))
            by = "order" if self._ordered or numbered else "guess"
            for a, b in zip(ours, theirs, strict=True):
                named = bool(a.pattern) and a.pattern[-1:] == b.pattern[-1:]
                self._join(a, b, by if len(ours) > 1 else "name" if named else "shape")

    def in_blocks(self) -> None:
        """Pairs the layers of repeated blocks, where a stem or a pooler of their shape is extra."""
        repeated = {
            layer
            for side in (self._a, self._b)
            for namesakes in grouped(side, lambda layer: layer.pattern).values()
            for layer in (namesakes if len(namesakes) > 1 else [])
        }
        for ours, theirs in self._groups(lambda x: x.signature if x in repeated else None):
            for a, b in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
                self._join(a, b, "guess")

    def by_neighbours(self, shape: Callable[[LayerWeights], Hashable]) -> None:
        """Where one side has more of a kind, pairs those that lie among the same layers."""
        if not any(self._groups(shape)):
            return
        a, b = ([self.matches.get(x) or shape(x) for x in side] for side in (self._a, self._b))
        for i, j, count in SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks():
            for ours, theirs in zip(self._a[i : i + count], self._b[j : j + count], strict=True):
                if ours not in self.matches:
                    self._join(ours, theirs, "guess")


def _is_dense(layer: LayerWeights) -> bool:
    return layer.main.first.tensor.role == "kernel" and len(layer.main.shape) == 2
