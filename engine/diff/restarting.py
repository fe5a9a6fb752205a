"""What to draw in B so that it starts as A does."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from ..checkpoints.readers.stored import Stored
from ..models.regions import Region
from ..numbers import rounded
from ..schemes.distributions import Constant, Distribution
from ..schemes.structured import Orthogonal, Structured
from .pairing.slices import Slice
from .samples import LEEWAY
from .starts import StartingValues

_ZEROS = Constant(0.0)
_APART = 3
"""In standard errors."""
_EXACT = LEEWAY / 4
"""A relative error that no comparison would see."""


def regions_for(
    a: StartingValues, b: StartingValues, padding: int | None
) -> Iterator[tuple[Stored, Region]]:
    """The parts of B's tensors, each with the distributions of its counterpart in A."""
    first, sections = b.weights.first, b.weights.sections
    drawn = [[fit.distribution for fit in fits] for fits in a.fits]
    if a.tap and first.window == a.weights.first.window:
        yield _region(first, [_ZEROS])
        yield _region(first.tap(a.tap), drawn[0])
    elif (
        first.fused
        and len(sections) > 1
        and isinstance(drawn[0][0], Orthogonal)
        and a.whole.orthogonal
        and not a.sections[0].orthogonal
    ):  # one orthogonal matrix across all gates
        yield _region(first.fused, drawn[0])
    else:
        for pieces, terms in zip(sections, drawn * len(sections), strict=False):
            for piece, share in zip(pieces, _shared(terms, len(pieces)), strict=True):
                yield _region(piece, share)
    if padding is not None:  # it gets no gradient, so whatever is drawn there stays
        yield first.tensor, Region((padding, first.index[1]), (_ZEROS,))


def _shared(terms: Sequence[Distribution], count: int) -> list[list[Distribution]]:
    """The terms of a sum, dealt out to `count` parameters that are added up."""
    terms = [term for term in terms if term != _ZEROS]
    return [list(terms[place::count]) or [_ZEROS] for place in range(count)]


def _region(piece: Slice, draws: Sequence[Distribution]) -> tuple[Stored, Region]:
    matrix = (piece.units, piece.inputs) if piece.units_first else (piece.inputs, piece.units)

    def fitted(draw: Distribution) -> Distribution:
        if not isinstance(draw, Structured):
            return draw
        reshaped = replace(draw, shape=matrix)
        return reshaped.scaled(draw.std / reshaped.std) if draw.random else reshaped

    return piece.tensor, piece.region(*map(fitted, draws))


def rounded_draws(measured: Iterable[tuple[Distribution, int]]) -> dict[Distribution, Distribution]:
    """Draws that were fitted to so many values each. Those that only chance parts become one.

    It gets the fewest digits that the values allow, so that the code says 0.0058, and once.
    """
    groups: list[list[_Estimate]] = []
    estimates = (_Estimate(draw, size) for draw, size in measured if draw.std and not draw.mean)
    for x in sorted(estimates, key=lambda x: (x.family, x.width)):
        first = groups[-1][0] if groups else None
        if not (
            first
            and first.family == x.family
            and x.width / first.width - 1 < _APART * (x.error + first.error)
        ):
            groups.append([])
        groups[-1].append(x)
    found: dict[Distribution, Distribution] = {}
    for group in groups:
        weights = [x.error**-2 for x in group]
        width, error = fmean([x.width for x in group], weights), max(sum(weights) ** -0.5, _EXACT)
        options = (rounded(width, digits) for digits in (1, 2, 3, 4))
        short = next(x for x in options if abs(x / width - 1) < 2 * error)
        found |= dict.fromkeys(
            (x.draw for x in group), group[0].draw.scaled(short / group[0].width)
        )
    return found


class _Estimate(NamedTuple):
    draw: Distribution
    size: int

    @property
    def family(self) -> tuple[str, float]:
        return self.draw.name, getattr(self.draw, "upper", 0)

    @property
    def width(self) -> float:
        """The number that its code shows."""
        return float(getattr(self.draw, "scale", None) or self.draw.bounds[1])

    @property
    def error(self) -> float:
        """Relative. Extremes show a bound far better than squares show a std."""
        bounded = self.draw.limit is not None
        return max(4 / self.size if bounded else (2 * self.size) ** -0.5, _EXACT / 4)


def condensed(
    tensor: Stored, regions: Iterable[Region], instead: Mapping[Distribution, Distribution]
) -> list[Region]:
    """Where regions tile a tensor, the commonest draw goes to all of it and the others on top."""
    regions = [replace(x, draws=tuple(instead.get(d, d) for d in x.draws)) for x in regions]
    usual = Counter(region.draws for region in regions).most_common(1)[0][0]
    tiled = sum(region.size for region in regions) == tensor.size
    if not tiled or any(isinstance(draw, Structured) for draw in usual):
        return regions
    others = (region for region in regions if region.draws != usual)
    return [Region(tuple(map(range, tensor.shape)), usual), *others]
