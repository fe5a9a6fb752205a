"""How one side of a pair starts: its values, section by section, and their schemes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from ..arrays import Array, Shape
from ..checkpoints.readers.stored import Stored
from ..kernel import Kernel
from ..schemes.distributions import Constant
from ..weights.dtypes import rounding_of
from ..weights.known import Fit, known_schemes
from .fitting import fit
from .pairing.layers import LayerWeights, Weights
from .pairing.slices import Slice
from .samples import Sample, difference

ValuesOf = Callable[[Stored], Array]
"""Reads a whole tensor."""

_AT_ONE_TAP = {"identity": "dirac", "orthogonal": "delta orthogonal"}


@dataclass(frozen=True, eq=False)
class StartingValues:
    """One part of a layer, such as its kernel or its bias, with what its values show."""

    layer: LayerWeights
    what: str
    """Which of the layer's parts it is."""
    read: ValuesOf
    cuts: int = 1
    """Into how many sections a part is cut that has none of its own."""

    @cached_property
    def weights(self) -> Weights:
        weights = self.layer.parts[self.what]
        if self.cuts == 1:
            return weights
        pieces = weights.first.split(self.cuts)
        width = pieces[0].units
        titles = (f"part for units {i * width}:{(i + 1) * width}" for i in range(len(pieces)))
        return replace(weights, sections=tuple((x,) for x in pieces), titles=tuple(titles))

    def _sample(self, sections: Sequence[Sequence[Slice]]) -> Sample:
        """Side by side, the sum of each section's slices."""
        with np.errstate(all="ignore"):
            sums = [reduce(np.add, map(self._matrix, section)) for section in sections]
        matrix = np.hstack(sums) if len(sums) > 1 else sums[0]
        return Sample(matrix, rounding_of(self._dtype), self._of_kernel)

    @property
    def _of_kernel(self) -> bool:
        return len(self.weights.first.tensor.shape) > 1

    @property
    def _dtype(self) -> str:
        """The narrowest."""
        return max((piece.tensor.dtype for piece in self.weights.slices), key=rounding_of)

    def _matrix(self, piece: Slice) -> Array:
        matrix = piece.matrix(self.read(piece.tensor))
        if self.padding is None:
            return matrix
        return np.delete(matrix, self.padding, axis=int(piece.units_first))

    @cached_property
    def padding(self) -> int | None:
        """The one row of a table that was set to zero after the draw, if there is one."""
        piece = self.weights.first
        table = piece.tensor.role in ("embedding", None) and len(piece.tensor.shape) == 2
        if not (table and piece.shape == piece.tensor.shape and piece.shape[0] > 2):
            return None
        rows = np.flatnonzero(~self.read(piece.tensor).any(axis=1))
        return int(rows[0]) if len(rows) == 1 else None

    @cached_property
    def whole(self) -> Sample:
        return self._sample(self.weights.sections)

    @cached_property
    def sections(self) -> list[Sample]:
        sections = self.weights.sections
        return [self._sample([s]) for s in sections] if len(sections) > 1 else [self.whole]

    @cached_property
    def orthogonal(self) -> bool | None:
        """Whether it is as a whole, or in each section, or as a part of what it was cut from."""
        if not self.weights.first.is_matrix:
            return False
        by_section = {section.orthogonal for section in self.sections}
        each = False if False in by_section else None if None in by_section else True
        answers = {self.whole.orthogonal, each}
        if True not in answers and (fused := self.weights.first.fused):
            answers.add(self._sample([[fused]]).orthogonal)
        return True if True in answers else None if None in answers else False

    @cached_property
    def tap(self) -> Shape | None:
        """The one position of a convolution's window that is not all zeros, if there is one."""
        piece = self.weights.first
        if math.prod(piece.window) < 2 or len(self.weights.slices) > 1:
            return None
        channels = (0, 1) if piece.units_first else (-2, -1)
        live = np.argwhere(piece.within(self.read(piece.tensor)).any(axis=channels))
        return tuple(live[0].tolist()) if len(live) == 1 else None

    @cached_property
    def fits(self) -> list[list[Fit]]:
        """For each section, the scheme of each of its terms."""
        sections = self.weights.sections
        if self.tap:
            centre = self._sample([[self.weights.first.tap(self.tap)]])
            return [[self._fit(centre, bool(centre.orthogonal))]]
        orthogonal = bool(self.orthogonal)
        if len(self.weights.slices) == 1:
            return [[self._fit(self.whole, orthogonal)]]
        apart = [[self._sample([[piece]]) for piece in section] for section in sections]
        even = all(
            len(terms) == len(apart[0]) and not any(map(difference, terms, apart[0]))
            for terms in apart[1:]
        )
        if even:
            together = (
                self._sample([[s[term]] for s in sections]) for term in range(len(apart[0]))
            )
            fits = [self._fit(sample, orthogonal) for sample in together]
            # An identity for each gate is none as a whole.
            if not (orthogonal and 2 * np.count_nonzero(self.whole.matrix) < self.whole.size):
                return [fits] * len(sections)
        return [[self._fit(term, bool(term.orthogonal)) for term in terms] for terms in apart]

    def _fit(self, sample: Sample, orthogonal: bool) -> Fit:
        layer, drawn = self.layer, self.weights.first.fused or self.weights.first
        kernels = []
        if layer.kind != "vector" and self.what != "bias" and len(drawn.shape) > 1:
            kernels = [Kernel(drawn.shape, "torch" if drawn.units_first else "keras")]
            if len(drawn.shape) == 3 and not drawn.units_first:  # an axis may be that of heads
                kernels.insert(0, Kernel((drawn.inputs, drawn.units)))
        fan_in = layer.main.first.units if layer.kind == "cell" else layer.inputs
        has_default = layer.kind != "vector" and drawn.tensor.role != "embedding"
        torch = drawn.tensor.layout == "torch"
        known = known_schemes(tuple(kernels), fan_in if has_default else 0, torch)
        return fit(sample, known, orthogonal, self._dtype)

    def scheme_of(self, section: int) -> str:
        fits = [fit for fit in self.fits[section] if fit.distribution != Constant(0)]
        names = [fit.scheme for fit in fits] or ["zeros"]
        return f"{names[0]} twice" if names[1:] == names[:1] else " + ".join(names)

    @property
    def scheme(self) -> str:
        """That of most sections, and then those of the others."""
        if self.tap:
            scheme = self.scheme_of(0)
            return _AT_ONE_TAP.get(scheme, f"{scheme} at one tap")
        schemes = [self.scheme_of(section) for section in range(len(self.fits))]
        usual = max(schemes, key=schemes.count)
        titled = zip(self.weights.titles, schemes, strict=False)
        others = (f"{title.removeprefix('part for ')} {x}" for title, x in titled if x != usual)
        return ", ".join([usual, *others])


def side_by_side(a: StartingValues, b: StartingValues) -> tuple[StartingValues, StartingValues]:
    """Both cut into the same sections, where they may be several layers stored as one.

    That is a query, key and value, or a bias with a constant part, as in a cell written by hand.
    """
    if max(len(a.weights.slices), len(b.weights.slices)) > 1:
        return a, b
    if all(x.layer.kind == "matrix" and x.layer.units == 3 * x.layer.inputs for x in (a, b)):
        counts: Sequence[int] = [3]
    elif a.weights.first.is_matrix:
        counts = []
    else:
        counts = [n for n in (4, 3, 2, 6) if any(_has_constant_parts(x.whole, n) for x in (a, b))]
    for count in counts:
        cut = replace(a, cuts=count), replace(b, cuts=count)
        if all(len(start.weights.sections) == count for start in cut):
            return cut
    return a, b


def _has_constant_parts(sample: Sample, count: int) -> bool:
    """Whether its values turn constant, or stop being so, only between `count` equal parts."""
    if sample.size % count or sample.size < 2 * count or sample.constant:
        return False
    parts = sample.matrix.reshape(count, -1)
    repeats = (parts[:, 1:] == parts[:, :-1]).mean(axis=1)
    return bool((repeats == 1).any() and ((repeats == 1) | (repeats < 0.2)).all())
