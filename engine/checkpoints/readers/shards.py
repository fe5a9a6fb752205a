"""The files that a shard's name says belong with it."""

import re
from pathlib import Path

from ...errors import InputError, listed
from .stored import shown

_COUNTED = re.compile(r"(.*?)(\d+)([-_]of[-_](\d{1,6}).*)")
_OF_A_MODEL = re.compile(r"(model|shard)[-_.]?$")
"""With a count that starts with a zero, what tells a shard from fold-1-of-5.pt."""
_PARALLEL = re.compile(r"consolidated\.\d\d\.pth")


def shards_of(file: Path) -> list[Path]:
    """All that a name like model-00001-of-00003.gguf promises. Raises if any is missing."""
    if _PARALLEL.fullmatch(file.name):
        return sorted(x for x in file.parent.iterdir() if _PARALLEL.fullmatch(x.name))
    parts = _COUNTED.fullmatch(file.name)
    if not (parts and (parts[4].startswith("0") or _OF_A_MODEL.search(parts[1]))):
        return [file]
    start, number, end, count = *parts.groups()[:3], int(parts[4])
    named = ((_COUNTED.fullmatch(x.name), x) for x in file.parent.iterdir() if x.exists())
    found = {int(own[2]): x for own, x in named if own and (own[1], own[3]) == (start, end)}
    needed = range(count) if 0 in found else range(1, count + 1)  # some writers count from zero
    if missing := [n for n in needed if n not in found]:
        names = (shown(f"{start}{n:0{len(number)}}{end}") for n in missing[:3])
        raise InputError(
            f"{shown(file)} is one of {count:,} shards, and {len(missing):,} of them cannot be "
            f"found, such as {listed(names, 'and')}"
        )
    return [found[n] for n in sorted(found)]


def all_shards(files: list[Path]) -> set[Path]:
    """These files, and those that belong with them."""
    found: set[Path] = set()
    for file in files:
        found.update(shards_of(file) if file not in found else ())
    return found
