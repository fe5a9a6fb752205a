"""`diff`: pairs the parameters of two models, compares each pair, and tries a fix."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..arrays import Array, Shape
from ..check.bench import one_at_a_time
from ..checkpoints.readers.stored import Stored
from ..errors import InputError
from ..experiments.options import OPTIONS
from ..models.adapter import Setup
from ..models.plan import Plan, Regions
from ..models.regions import Region, picker
from ..models.target import Starting
from ..names import named, some
from ..notation.data import Data
from ..numbers import dimensions, finite
from ..results.diff import Compared, Diff, Pair, Remedy, Unmatched
from ..schemes.distributions import Distribution
from ..weights.summary import Summary, blocks_of, summarize
from ..weights.tensors import Tensor, mostly_trained
from .contrast import contrast
from .pairing.layers import Weights
from .pairing.matches import Match, Pairing, pair
from .pinned import Pinned
from .restarting import condensed, regions_for, rounded_draws
from .sides import Side, opened
from .sketches import SketchedValues
from .starts import StartingValues, side_by_side


@dataclass(frozen=True, eq=False)
class _Partners:
    """A part of a layer of A, and the same part of its match in B."""

    match: Match
    what: str

    @property
    def a(self) -> Weights:
        return self.match.a.parts[self.what]

    @property
    def b(self) -> Weights:
        return self.match.b.parts[self.what]

    def starts(self, a: "_Reader", b: "_Reader") -> tuple[StartingValues, StartingValues]:
        ours, theirs = (self.match.a, self.what, a.values), (self.match.b, self.what, b.values)
        if a.pinned or b.pinned:
            sketch = SketchedValues(*ours, figures_of=a.figures)
            return sketch, SketchedValues(*theirs, figures_of=b.figures)
        return side_by_side(StartingValues(*ours), StartingValues(*theirs))


class _Reader:
    """Reads by name, and keeps the last two, since a pair's sections come from the same tensors."""

    def __init__(self, tensors: Sequence[Stored], listing: object = None) -> None:
        by_name = {tensor.name: tensor for tensor in tensors}
        self._values = lru_cache(maxsize=2)(lambda name: by_name[name].values())
        self.pinned = listing if isinstance(listing, Pinned) else None

    def values(self, tensor: Stored) -> Array:
        return self._values(tensor.name)

    def figures(self, tensor: Stored, block: Shape) -> Summary:
        if self.pinned:
            return self.pinned.figures_of(tensor, block)
        return summarize(blocks_of(self.values(tensor)[picker(block)]))


def diff(
    a: object,
    b: object,
    *,
    input: object = None,
    seed: object = 1,
    fix: bool = True,
    strict: bool = False,
    fresh: str | Iterable[str] = (),
    init_with: object = None,
    progress: Callable[[float], None] = lambda share: None,
    **options: object,
) -> Diff:
    """`options` are those of `Setup`. They serve a model that comes without inputs."""
    start: int = OPTIONS["seed"].read(seed, "seed")
    setup = Setup(data=None if input is None else Data.read(input), seed=start, **options)  # type: ignore[arg-type]
    starting = Starting(init_with, passes=False)
    with (
        one_at_a_time,
        opened(a, "A", setup, starting) as ours,
        opened(b, "B", setup, starting) as theirs,
    ):
        starting.require_used(ours.meta or theirs.meta)
        notes = [*ours.notes, *theirs.notes]
        pairing = _paired(ours, theirs, notes)
        partners = [x for match in pairing.matches for x in _partners(match)]
        readers = _Reader(ours.tensors, ours.listing), _Reader(theirs.tensors, theirs.listing)
        pairs = []
        done, total = 0, sum(x.a.size for x in partners) * (2 if fix else 1)
        for x in partners:
            pairs.append(_pair(*x.starts(*readers), x.match.by))
            progress((done := done + x.a.size) / total)
        different = [x for x, found in zip(partners, pairs, strict=True) if found.differs]
        notes += [*_guesses(pairs), *_trained(different, readers)]

        def advance(share: float) -> None:
            progress((1 + share) / 2)

        remedy = None
        if fix and different and readers[1].pinned:
            reason = "B is a saved result, so there is nothing to redraw. Give the model as B."
            remedy = Remedy(reason, None, [x.b.name for x in different])
        elif fix and different and (why := theirs.trained(fresh)):
            reason = (
                f"No redraw is offered, as it could cost what B has learned: {why}. Compare B as "
                "it was before training, or if it is fresh, say so with --fresh '*'."
            )
            remedy = Remedy(reason, None, [x.b.name for x in different])
        elif fix and different:
            remedy = _remedy(partners, different, readers, theirs, advance)
        first, second = (Compared(side.label, side.listing.framework) for side in (ours, theirs))
    unmatched = tuple(_unmatched(pairing))
    gaps = tuple(name for name in theirs.gaps if name not in ours.gaps)
    return Diff(
        first, second, tuple(pairs), unmatched, remedy, tuple(notes), start, bool(strict), gaps
    )


def _paired(a: Side, b: Side, notes: list[str]) -> Pairing:
    """A model is run only if names and shapes leave its order of use something to decide."""
    sides = {"A": a, "B": b}
    tensors = {letter: side.tensors for letter, side in sides.items()}
    ordered = {letter: side.listing.ordered for letter, side in sides.items()}
    pairing = pair(a.tensors, b.tensors, all(ordered.values()))
    if all(match.by in ("name", "shape") for match in pairing.matches):
        return pairing
    for letter, side in sides.items():
        if side.uses:
            try:
                tensors[letter], ordered[letter] = side.in_order_of_use(), True
            except InputError as error:
                notes.append(f"{letter}: Its order of use is not known, since {error}.")
    return pair(tensors["A"], tensors["B"], all(ordered.values()))


def _partners(match: Match) -> Iterator[_Partners]:
    for what, ours in match.a.parts.items():
        if (theirs := match.b.parts.get(what)) and ours.size == theirs.size:
            yield _Partners(match, what)


def _pair(a: StartingValues, b: StartingValues, by: str) -> Pair:
    message = contrast(a, b)
    ours, theirs = finite(a.whole.moments.std), finite(b.whole.moments.std)
    return Pair(
        a.weights.name,
        b.weights.name,
        list(a.layer.parts[a.what].shape),
        list(b.layer.parts[b.what].shape),
        a.scheme,
        b.scheme,
        ours,
        theirs,
        _ratio(ours, theirs),
        message is not None,
        message or "They agree within sampling error.",
        by,
    )


def _ratio(a: float | None, b: float | None) -> float | None:
    if a == b == 0:
        return 1.0
    return finite(b / a) if a and b is not None else None


def _remedy(
    partners: Sequence[_Partners],
    different: Sequence[_Partners],
    readers: tuple[_Reader, _Reader],
    side: Side,
    progress: Callable[[float], None],
) -> Remedy:
    # Drawing one part of an orthogonal matrix again would spoil the others, so they go with it.
    fused = {x.b.first.fused for x in different} - {None}
    chosen, regions = set(different), dict[Stored, list[Region]]()
    redrawn = [x for x in partners if x in chosen or x.b.first.fused in fused]
    measured: list[tuple[Distribution, int]] = []
    for done, x in enumerate(redrawn):
        a, b = x.starts(*readers)
        if a.whole.reproducible:
            padding = StartingValues(b.layer, b.what, b.read).padding
            for tensor, region in regions_for(a, b, padding):
                regions.setdefault(tensor, []).append(region)
            size = a.whole.size // len(a.fits)
            measured += (
                (fit.distribution, size) for fits in a.fits for fit in fits if fit.measured
            )
        progress(done / len(redrawn) / 2)
    if not regions:
        lacks = "figures that fit a draw" if readers[0].pinned else "finite values"
        return Remedy(f"A has no {lacks} to go by.", None, [x.b.name for x in different])
    round_draws = rounded_draws(measured)
    changes = {x.name: Regions(condensed(x, parts, round_draws)) for x, parts in regions.items()}
    assert not isinstance(side.listing, Pinned)
    code = side.listing.code(Plan("This makes B start as A does", changes))
    read, remaining = _Reader(side.listing.after(code)), []
    for done, x in enumerate(redrawn):
        if contrast(*x.starts(readers[0], read)):
            remaining.append(x.b.name)
        progress((1 + done / len(redrawn)) / 2)
    reason = "This makes B start as A does. It was run on a copy of B, and then no pair differed."
    if remaining:
        reason = (
            "This brings B closer to A. It was run on a copy of B, and then these still differed, "
            f"as no scheme that initx knows gives A's values: {some(remaining)}. Copy them from "
            "A, or port the code that draws them."
        )
    if readers[0].pinned:
        reason += " A saved result does not tell whether a matrix was orthogonal."
    if side.listing.framework == "checkpoint":
        reason += " B is a checkpoint, so the code acts on `weights`, a dict of its arrays by name."
    return Remedy(reason, code, remaining)


def _guesses(pairs: Sequence[Pair]) -> Iterator[str]:
    if guessed := [x.b for x in pairs if x.paired_by == "guess"]:
        yield (
            f"Names, shapes and order do not settle the partner of {some(guessed)} in B, so "
            "those pairs are guesses. Give the layers the same names, or the models their inputs."
        )


def _trained(different: Sequence[_Partners], readers: Sequence[_Reader]) -> Iterator[str]:
    """A note for each side that looks trained, going by a few of the matrices that differ."""
    sides = [x.a for x in different], [x.b for x in different]
    for letter, weights, reader in zip("AB", sides, readers, strict=True):
        matrices = [w.first.tensor for w in weights if w.first.is_matrix and not reader.pinned]
        chosen = matrices[:: len(matrices) // 5 + 1]
        audited = (Tensor.of(t.name, t.kernel, t.dtype, blocks_of(t.values())) for t in chosen)
        if mostly_trained(audited):
            yield f"{letter} looks trained, so its values no longer tell how it started."


def _unmatched(pairing: Pairing) -> Iterator[Unmatched]:
    for side, other, left, spare in zip("ab", "BA", pairing.left, pairing.left[::-1], strict=True):
        namesakes = {layer.words: layer for layer in spare if layer.words}
        shapes = {layer.signature for layer in spare}
        for layer in left:
            namesake = namesakes.get(layer.words)
            for what, weights in layer.parts.items():
                if layer.signature in shapes:
                    message = f"Nothing tells which of {other}'s spare layers of this shape it is."
                elif namesake:
                    shape = _shape(namesake.parts.get(what, namesake.main))
                    message = f"Its namesake in {other} has the shape {shape}."
                else:
                    message = f"{other} has no layer of this shape to spare."
                yield Unmatched(side, weights.name, list(weights.shape), message)
        for match in pairing.matches:
            own, partner = (match.a, match.b) if side == "a" else (match.b, match.a)
            for what, weights in own.parts.items():
                if (theirs := partner.parts.get(what)) is None or theirs.size != weights.size:
                    has = f"one of the shape {_shape(theirs)}" if theirs else f"no {what}"
                    message = f"Its layer in {other}, {named(partner.path)}, has {has}."
                    yield Unmatched(side, weights.name, list(weights.shape), message)


def _shape(weights: Weights) -> str:
    return dimensions(weights.shape, "×")
