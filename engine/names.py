"""The names of modules and tensors, which are for people: to read, to sort and to group."""

from collections.abc import Iterable

from .errors import listed, quoted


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
