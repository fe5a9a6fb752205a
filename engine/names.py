"""The names of modules and tensors, which are for people: to read, to sort and to group."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from .errors import listed, quoted

_NUMBERED = re.compile(r"(?<![\w./])[\w./]*?(?<![^._/(])\d+(?=([./]\w)|\)|$)")


def named(name: str) -> str:
    """A module's or a tensor's name inside a message."""
    return quoted(name, 200)


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    more = [f"{len(names) - most} more"] if len(names) > most else []
    return listed([*map(named, names[:most]), *more], "and")


def split(name: str) -> tuple[str, str]:
    """A name's stem, with its last separator, and its last word."""
    cut = max(name.rfind("."), name.rfind("/")) + 1
    return name[:cut], name[cut:]


def is_within(name: str, glob: str) -> bool:
    """Whether a glob matches a name, or that of a module which holds it."""
    return name == glob or fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}.*")


def module_of(name: str) -> str:
    return name.rpartition(".")[0]


@lru_cache(maxsize=1 << 14)
def role_of(name: str) -> str:
    """A name without the number of its block: `h.*.mlp.fc1` for `h.5.mlp.fc1`.

    Where no number stands alone, as in `conv5.weight`, every number counts as a block's.
    """
    role, count = re.subn(r"(?<![^._/(\[])\d+(?![^._/)\]])", "*", name)
    return role if count else re.sub(r"\d+", "*", name)


def starred(names: Sequence[str]) -> str:
    """Names of one role as one, with a star for each number that differs."""
    parts = zip(*(re.split(r"(\d+)", name) for name in names), strict=False)
    return "".join(part[0] if len(set(part)) == 1 else "*" for part in parts)


def by_number(name: str) -> str:
    """The key that sorts h.2 before h.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def in_tree_order(name: str) -> list[str]:
    """The key that does so at each level of a tree, so that `h.2.fc` comes before `h_out`."""
    return steps_of(by_number(name))


def steps_of(name: str) -> list[str]:
    return re.split(r"[./]", name)


def blocks_of(chosen: Sequence[str], every: Iterable[str]) -> list[int] | None:
    """For some layers in order, the block that each is in or follows; None if few are in any.

    A block is a numbered module that holds others, such as `h.5`. They count from 0.
    """
    holders = {found[0] for name in every if (found := _NUMBERED.search(name)) and found[1]}
    numbers: dict[str, int] = {}
    places, inside = [], 0
    for name in chosen:
        if (found := _NUMBERED.search(name)) and found[0] in holders:
            numbers.setdefault(found[0], len(numbers))
            inside += 1
        places.append(max(0, len(numbers) - 1))
    return places if len(numbers) > 2 and 2 * inside > len(chosen) else None


def spoken(scheme: str) -> str:
    """A scheme's label inside a sentence, where a bare `he` would read as a pronoun."""
    return quoted(scheme) if scheme.lower() == "he" else scheme
