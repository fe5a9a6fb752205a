"""Statements for many parameters as a few short branches, picked by name, by rank and by shape."""

import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from ...arrays import Shape

_FEW = 3
"""So many names are as easy to read as any pattern."""


def branches(statements: Mapping[str, str], shapes: Mapping[str, Shape]) -> list[str]:
    """The body of a loop that gives each `name` and `p` its statement.

    The smallest group is picked out first, so that the large ones can be told by less.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    for name in shapes:
        if name in statements:
            groups[statements[name]].append(name)
    lines, left = [], dict(shapes)
    for position, (action, names) in enumerate(sorted(groups.items(), key=lambda g: len(g[1]))):
        test = f"    {'elif' if position else 'if'} {_test(names, left)}:"
        # A space inside a name is escaped, so a line breaks only between the items of a tuple.
        lines += textwrap.wrap(
            test.replace(" ", "\0").replace(",\0", ", "),
            96,
            subsequent_indent=" " * 12,
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += [f"        {line}" for line in action.splitlines()]
        for name in names:
            del left[name]
    return [line.replace("\0", " ") for line in lines]


def _test(names: list[str], left: Mapping[str, Shape]) -> str:
    """The shortest condition found that holds for these names, and for no other that is left."""
    tests = list(_by_name(names, left))
    for test, pool in _pools(names, left):
        if len(pool) == len(names):
            tests.append(test)
        else:
            tests += (f"{test} and {more}" for more in _by_name(names, pool))
    return min(tests, key=len)


def _pools(names: list[str], left: Mapping[str, Shape]) -> Iterator[tuple[str, list[str]]]:
    """Conditions that hold for all these names, each with all the names that it holds for."""
    shapes, ranked = {left[name] for name in names}, {"": list(left)}
    if len(kinds := {len(shape) > 1 for shape in shapes}) == 1:
        test = "p.ndim > 1" if True in kinds else "p.ndim < 2"
        ranked[f"{test} and "] = [name for name, x in left.items() if (len(x) > 1) in kinds]
        yield test, ranked[f"{test} and "]
    # A shape ties the code to one width, so it only serves where there are many names to spare.
    if len(shapes) == 1 and len(names) > _FEW and not _shared_endings(names, left):
        yield f"p.shape == {left[names[0]]}", [name for name in left if left[name] in shapes]
    starts = Counter(name[: end + 1] for name in names for end in _dots(name))
    for start in [start for start, count in starts.items() if count == len(names) > 1][:_FEW]:
        for rank, pool in ranked.items():
            inside = [name for name in pool if name.startswith(start)]
            yield f"{rank}name.startswith({_literal(start)})", inside


def _by_name(names: list[str], pool: Collection[str]) -> Iterator[str]:
    yield _among(names, "==", "in")
    if len(names) == 1:
        return
    chosen = set(names)
    if rest := [name for name in pool if name not in chosen]:
        if 4 * len(rest) < len(names):
            yield _among(rest, "!=", "not in")
        if endings := _shared_endings(names, pool):
            yield _ends_with(endings)
        # Those of one role, but for a few.
        roles = tuple(dict.fromkeys(_endings(name)[:2][-1] for name in names if "." in name))
        spared = [name for name in rest if name.endswith(roles)]
        if all("." in name for name in names) and 0 < 2 * len(spared) < len(names):
            yield f"{_ends_with(roles)} and {_among(spared, '!=', 'not in')}"


def _shared_endings(names: list[str], pool: Collection[str]) -> list[str]:
    """The shortest endings that pick these names out, if that takes fewer than there are names."""
    taken = {ending for other in set(pool).difference(names) for ending in _endings(other)}
    endings = dict.fromkeys(next((e for e in _endings(n) if e not in taken), "") for n in names)
    return [] if "" in endings or len(endings) == len(names) > 2 else list(endings)


def _dots(name: str) -> list[int]:
    return [index for index, character in enumerate(name) if character == "."]


def _endings(name: str) -> list[str]:
    """A name's endings, shortest first. Each starts at a dot, or 0.weight would match 10.weight."""
    return [name[index:] for index in reversed(_dots(name))]


def _among(names: Sequence[str], one: str, several: str) -> str:
    return f"name {one if len(names) == 1 else several} {_literals(names)}"


def _ends_with(endings: Sequence[str]) -> str:
    return f"name.endswith({_literals(endings)})"


def _literals(texts: Sequence[str]) -> str:
    return _literal(texts[0]) if len(texts) == 1 else f"({', '.join(map(_literal, texts))})"


def _literal(text: str) -> str:
    if text.isascii() and text.isprintable():
        return json.dumps(text).replace(" ", r"\x20")
    return ascii(text).replace(" ", r"\x20")
