"""How one start differs from another, in words."""

from ..numbers import decades, factor, short
from .samples import Sample, difference
from .starts import StartingValues


def contrast(a: StartingValues, b: StartingValues) -> str | None:
    """How B differs from A by more than sampling error; None if it does not."""
    kinds = {}
    # A small section of a sparse matrix may be all zeros, or have none.
    telling = not a.weights.first.is_matrix or a.weights.first.size >= 64
    if telling and len(a.sections) == len(b.sections) > 1:
        kinds = {i: kind for i, kind in enumerate(map(difference, a.sections, b.sections)) if kind}
    if kinds and not (_is_even(a) and _is_even(b)):
        place = max(kinds, key=lambda i: abs(a.sections[i].moments.rms - b.sections[i].moments.rms))
        ours, theirs = ((x.sections[place], x.scheme_of(place)) for x in (a, b))
        most = " most" if len(kinds) > 1 else ""
        sentence = _sentence(kinds[place], *ours, *theirs)
        return f"The {a.weights.titles[place]} differs{most}. {sentence}"
    kind = difference(a.whole, b.whole) or next(iter(kinds.values()), None)
    if kind in (None, "shape") and {a.orthogonal, b.orthogonal} == {True, False}:
        which, other = ("A", "B") if a.orthogonal else ("B", "A")
        return f"{which} is orthogonal and {other} is not, though their stds agree."
    return kind and _sentence(kind, a.whole, a.scheme, b.whole, b.scheme)


def _is_even(start: StartingValues) -> bool:
    return all(fits == start.fits[0] for fits in start.fits)


def _sentence(kind: str, a: Sample, a_scheme: str, b: Sample, b_scheme: str) -> str:
    schemes = f" ({b_scheme} against {a_scheme})" if a_scheme != b_scheme else ""
    match kind:
        case "finite":
            return f"{'A' if b.finite else 'B'} has values that are not finite."
        case "constant":
            return f"A is {_values(a)}, and B is {_values(b)}."
        case "mean":
            return f"The mean is {short(a.moments.mean)} in A and {short(b.moments.mean)} in B."
        case "std":
            return f"B's std is {factor(decades(b.moments.std, a.moments.std))} A's{schemes}."
    spans = f"{_span(a)} in A and {_span(b)} in B"
    return f"The stds are close, but the values are spread differently{schemes}: {spans}."


def _values(sample: Sample) -> str:
    if sample.low < sample.high:
        return f"spread {_span(sample)}"
    return f"{sample.low:.4g}" + (" throughout" if sample.size > 1 else "")


def _span(sample: Sample) -> str:
    return f"from {short(sample.low)} to {short(sample.high)}"
