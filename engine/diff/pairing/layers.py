"""A model's tensors gathered into layers, in a form that is the same for every framework."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ...checkpoints.readers.stored import Stored
from ...names import split
from .slices import Slice

_SYNONYMS = {
    "query": r"w?q|queries|(to|w)_q|q_(proj|lin)|query(_proj|_dense)?",
    "key": r"w?k|keys|(to|w)_k|k_(proj|lin)|key(_proj|_dense)?",
    "value": r"w?v|values|(to|w)_v|v_(proj|lin)|value(_proj|_dense)?",
    "out": r"w?o|(o|out|output)_(proj|lin)|attention_output|to_out",
    "gate": "gate_proj",
    "up": "up_proj",
}
_NO_MEANING = {"", "params", "model", "module", "sequential", "functional", "layers", "layer"}


@dataclass(frozen=True, eq=False)
class Weights:
    """What one side brings to a pair: a tensor, a part of one, or several that act as one."""

    name: str
    sections: tuple[tuple[Slice, ...], ...]
    """Runs of units that may each have a start of their own, such as a cell's gates. Each is the
    sum of its slices, as PyTorch adds a cell's two biases."""
    titles: tuple[str, ...] = ()
    """What the sections are called, if there are several."""

    @classmethod
    def of(cls, whole: Slice) -> Self:
        return cls(whole.name, ((whole,),))

    @property
    def slices(self) -> list[Slice]:
        return [piece for section in self.sections for piece in section]

    @property
    def first(self) -> Slice:
        return self.sections[0][0]

    @property
    def shape(self) -> tuple[int, ...]:
        """As it would be stored in one tensor."""
        shape, count = list(self.first.shape), len(self.sections)
        if count > 1:
            shape[0 if self.first.units_first else -1] *= count
        return tuple(shape)

    @property
    def size(self) -> int:
        return self.first.size * len(self.sections)


@dataclass(frozen=True, eq=False)
class LayerWeights:
    """The parameters that belong together, such as a kernel and its bias."""

    path: str
    kind: str
    """matrix, cell or vector."""
    parts: Mapping[str, Weights]
    """By what they are for: weight, recurrent or bias. The first gives the layer its shape."""
    guessed: bool = False
    """Whether it was cut out of a fused layer on the strength of shapes alone."""

    @property
    def main(self) -> Weights:
        return next(iter(self.parts.values()))

    @property
    def units(self) -> int:
        return self.main.first.units * len(self.main.sections)

    @property
    def inputs(self) -> int:
        return self.main.first.inputs

    @cached_property
    def words(self) -> tuple[str, ...]:
        return words_of(self.path)

    @cached_property
    def pattern(self) -> tuple[str, ...]:
        """Its name without numbers, which count differently from one framework to the next."""
        return tuple(word for word in self.words if not word.isdecimal())

    @cached_property
    def signature(self) -> Hashable:
        """Its shape, in terms that no layout changes."""
        return self.kind, self.inputs, self.units, len(self.main.sections)


def grouped(
    layers: Iterable[LayerWeights], key: Callable[[LayerWeights], Hashable]
) -> dict[Hashable, list[LayerWeights]]:
    groups: dict[Hashable, list[LayerWeights]] = {}
    for layer in layers:
        groups.setdefault(key(layer), []).append(layer)
    groups.pop(None, None)
    return groups


def words_of(path: str) -> tuple[str, ...]:
    """What a name says, whatever its separators and its case. Numbers are words of their own."""
    words = []
    for step in re.split(r"[./\[\]]", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path).lower()):
        common = (word for word, others in _SYNONYMS.items() if re.fullmatch(others, step))
        words += re.findall(r"\d+|[^\W\d_]+", next(common, step))
    return tuple(word for word in words if word not in _NO_MEANING)


def layers_of(entries: Sequence[tuple[str, Slice]]) -> list[LayerWeights]:
    """Each entry is a slice with the name that tells its place. The order of first use stays."""
    taken: dict[str, dict[str, Slice]] = {}
    for name, piece in entries:
        stem, word = split(name)
        what = "bias" if piece.tensor.role == "bias" or word in ("b", "bias") else "weight"
        path = stem + re.sub(
            r"(^|_)(weight|kernel|embeddings?|scale|gamma|bias|beta|w|b)$", "", word
        )
        if what in taken.get(path, ()):
            path = name
        taken.setdefault(path, {})[what] = piece
    _place_biases(taken)
    return [_layer(path.rstrip("./"), pieces) for path, pieces in taken.items()]


def _place_biases(layers: dict[str, dict[str, Slice]]) -> None:
    """Finds the layer of a bias whose name is not that of its kernel."""
    for path in [path for path, pieces in layers.items() if "weight" not in pieces]:
        stem, bias = split(path)[0], layers[path]["bias"]
        owners = [layers.get(f"{stem}{letter}_proj") for letter in "qkv"]
        if not (path.endswith("in_proj") and all(owners)):
            owners = [layers.get(f"{stem}pointwise")]
        if all(owner and "bias" not in owner for owner in owners):
            for owner, piece in zip(filter(None, owners), bias.split(len(owners)), strict=False):
                owner["bias"] = piece
            del layers[path]


def _layer(path: str, pieces: dict[str, Slice]) -> LayerWeights:
    weight, bias = pieces.get("weight"), pieces.get("bias")
    matrix = weight is not None and (_is_kernel(weight) or bool(bias and bias.size < weight.size))
    if weight and matrix:
        by_heads = words_of(path)[-1:] in (("query",), ("key",), ("value",))
        if bias and bias.size == weight.inputs != weight.units and len(weight.shape) == 2:
            # It is stored the other way round, as GPT-2's are.
            weight = replace(weight, units=bias.size, units_first=not weight.units_first)
        elif bias:
            weight = weight.with_units(bias.size)
        elif by_heads and len(weight.shape) == 3 and not weight.units_first:
            weight = weight.with_units(weight.size // weight.shape[0])
    elif weight:
        weight = replace(weight, units=weight.size, units_first=False)
    bias = bias and replace(bias, units=bias.size, units_first=False)
    parts = {
        what: Weights.of(piece) for what, piece in (("weight", weight), ("bias", bias)) if piece
    }
    return LayerWeights(path, "matrix" if matrix else "vector", parts)


def _is_kernel(weight: Slice) -> bool:
    """A kernel with one output has the shape of a scale, but not a scale's name or role."""
    role = weight.tensor.role
    unnamed = role is None and len(weight.shape) > 1 and weight.tensor.name.endswith("weight")
    return weight.is_matrix or unnamed or role in ("kernel", "recurrent", "embedding")


def unstacked(tensors: Sequence[Stored], others: Sequence[Stored]) -> Iterator[tuple[str, Slice]]:
    """Each tensor with its name, but a scanned stack block by block if `others` are separate."""
    sizes, below = Counter(other.size for other in others), _by_prefix(tensors)
    stacks = {prefix for prefix, members in below.items() if _is_stack(members, sizes)}
    done: set[str] = set()
    for tensor in tensors:
        if tensor.name in done:
            continue
        prefix = next((p for p in _prefixes(tensor.name) if p in stacks), None)
        if prefix is None:
            yield tensor.name, Slice.of(tensor)
            continue
        done.update(member.name for member in below[prefix])
        for block in range(tensor.shape[0]):
            for member in below[prefix]:
                name = f"{prefix}{block}/{member.name.removeprefix(prefix)}"
                yield name, Slice.of(member, block)


def _prefixes(name: str) -> list[str]:
    return ["", *(name[: match.end()] for match in re.finditer(r"[./]", name))]


def _by_prefix(tensors: Sequence[Stored]) -> dict[str, list[Stored]]:
    below: dict[str, list[Stored]] = {}
    for tensor in tensors:
        for prefix in _prefixes(tensor.name):
            below.setdefault(prefix, []).append(tensor)
    return below


def _is_stack(members: Sequence[Stored], sizes: Counter[int]) -> bool:
    """Whether all have one first axis, and the other side has its blocks and not the whole."""
    lead = members[0].shape[:1]
    if not all(len(member.shape) > 1 and member.shape[:1] == lead for member in members):
        return False
    kernels = [member.size for member in members if len(member.shape) > 2]
    return any(size not in sizes and sizes[size // lead[0]] >= lead[0] for size in kernels)
