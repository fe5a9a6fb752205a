"""What to draw in B so that it starts as A does."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..checkpoints.readers.stored import Stored
from ..models.regions import Region
from ..schemes.distributions import Constant, Distribution
from ..schemes.structured import Orthogonal, Structured
from .pairing.slices import Slice
from .starts import StartingValues

_ZEROS = Constant(0.0)


def regions_for(a: StartingValues, b: StartingValues) -> Iterator[tuple[Stored, Region]]:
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
    if b.padding is not None:  # it gets no gradient, so whatever is drawn there stays
        yield first.tensor, Region((b.padding, first.index[1]), (_ZEROS,))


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


def condensed(tensor: Stored, regions: Iterable[Region]) -> list[Region]:
    """Where regions tile a tensor, the commonest draw goes to all of it and the others on top."""
    regions = list(regions)
    usual = Counter(region.draws for region in regions).most_common(1)[0][0]
    tiled = sum(region.size for region in regions) == tensor.size
    if not tiled or any(isinstance(draw, Structured) for draw in usual):
        return regions
    others = (region for region in regions if region.draws != usual)
    return [Region(tuple(map(range, tensor.shape)), usual), *others]
