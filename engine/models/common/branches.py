"""Statements for many parameters as a few short branches, picked by name and by rank."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Mapping


def branches(statements: Mapping[str, str], ranks: Mapping[str, int]) -> list[str]:
    """The body of a loop that gives each `name` and `p` its statement. `ranks` counts their axes.

    The smallest group is picked out first, so that the large ones can be told by less.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    for name in ranks:
        if name in statements:
            groups[statements[name]].append(name)
    lines, left = [], dict(ranks)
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


def _test(names: list[str], left: Mapping[str, int]) -> str:
    """The shortest condition found that holds for these names, and for no other that is left."""
    tests = [_by_name(names, set(left))]
    for many, test in ((True, "p.ndim > 1"), (False, "p.ndim < 2")):
        pool = {name for name, rank in left.items() if (rank > 1) == many}
        if pool == set(names):
            tests.append(test)
        elif pool > set(names):
            tests.append(f"{test} and {_by_name(names, pool)}")
    return min(tests, key=len)


def _by_name(names: list[str], pool: set[str]) -> str:
    rest = sorted(pool - set(names))
    exact = f"name == {_literal(names[0])}" if len(names) == 1 else f"name in {_tuple(names)}"
    if rest and 4 * len(rest) < len(names):
        exact = f"name != {_literal(rest[0])}" if len(rest) == 1 else f"name not in {_tuple(rest)}"
    taken = {ending for other in rest for ending in _endings(other)}
    endings = [next((e for e in _endings(name) if e not in taken), None) for name in names]
    if len(names) == 1 or None in endings:
        return exact
    distinct = [ending for ending in dict.fromkeys(endings) if ending]
    by_ending = (
        f"name.endswith({_literal(distinct[0]) if len(distinct) == 1 else _tuple(distinct)})"
    )
    return min(exact, by_ending, key=len)


def _endings(name: str) -> list[str]:
    """A name's endings, shortest first. Each starts at a dot, or 0.weight would match 10.weight."""
    return [name[index:] for index in reversed(range(len(name))) if name[index] == "."]


def _tuple(texts: list[str]) -> str:
    return f"({', '.join(map(_literal, texts))})"


def _literal(text: str) -> str:
    if text.isascii() and text.isprintable():
        return json.dumps(text).replace(" ", r"\x20")
    return ascii(text).replace(" ", r"\x20")
