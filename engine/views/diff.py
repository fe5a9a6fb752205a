"""The page of `diff`."""

from collections.abc import Sequence

from ..names import role_of, starred
from ..numbers import dimensions, short
from ..results.diff import Diff, Pair, Unmatched
from .page import GAP, Code, Page, Table, Text, item, notes

_MOST_PAIRS = 12
"""Beyond so many, the table puts the pairs of successive blocks together."""


def of_diff(result: Diff, every_pair: bool = False) -> Page:
    for letter, side in (("A", result.a), ("B", result.b)):
        yield Text(f"{side.target} · {side.framework}", f"{letter}: ")
    yield from notes(result.notes)
    apart = every_pair or len(result.pairs) <= _MOST_PAIRS
    groups = [[pair] for pair in result.pairs] if apart else _alike(result.pairs)
    if groups:
        rows = [row for group in groups for row in _rows(group)]
        header = ["", "parameter", "shape", "scheme", "std", "B/A", ""]
        yield from (GAP, Table([header, *rows], right=(4, 5), names=2))
    yield from (GAP, Text(result.verdict, "Verdict: "))
    for group in groups:
        if group[0].differs:
            yield item(f"{_name([x.b for x in group])}: {group[0].message}")
    yield from _unmatched(result.unmatched, every_pair or len(result.unmatched) <= _MOST_PAIRS)
    if fix := result.fix:
        yield from (GAP, Text(fix.reason, "Fix: "))
        yield from (GAP, Code(fix.code)) if fix.code else ()


def _unmatched(unmatched: Sequence[Unmatched], each: bool) -> Page:
    groups: dict[object, list[Unmatched]] = {}
    for x in unmatched:
        groups.setdefault((x.side, x.name if each else _role(x.name), *x.shape), []).append(x)
    for group in groups.values():
        x, name = group[0], _name([x.name for x in group])
        shape = dimensions(x.shape, "×")
        yield item(f"only in {x.side.upper()}: {name}, of shape {shape}. {x.message}")


def _alike(pairs: Sequence[Pair]) -> list[list[Pair]]:
    groups: dict[object, list[Pair]] = {}
    for x in pairs:
        facts = *x.a_shape, x.a_scheme, x.b_scheme, x.differs, x.paired_by == "guess"
        groups.setdefault((_role(x.a), _role(x.b), *facts), []).append(x)
    return list(groups.values())


def _role(name: str) -> str:
    """Keras gives the first of `dense`, `dense_1` and so on no number."""
    return role_of(name).replace("_*/", "/")


def _name(names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    shared = starred(names)
    if role_of(names[0]) != role_of(names[-1]):
        shared = role_of(names[-1]).replace("_*/", "*/")
    return f"{shared} ({len(names)})"


def _rows(group: Sequence[Pair]) -> list[list[str]]:
    """A line for A and one for B, with the figures of the group's first pair."""
    x = group[0]
    marks = {"differs": x.differs, "guessed": x.paired_by == "guess"}
    mark = ", ".join(word for word, holds in marks.items() if holds)
    ratio = short(x.ratio) if x.a_std else ""
    a, b = _name([pair.a for pair in group]), _name([pair.b for pair in group])
    return [
        ["A", a, dimensions(x.a_shape, "×"), x.a_scheme, short(x.a_std), "", ""],
        ["B", b, dimensions(x.b_shape, "×"), x.b_scheme, short(x.b_std), ratio, mark],
    ]
