"""Flax's msgpack: maps and lists, in which an array is an extension of (shape, dtype, bytes)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgpack

from .encodings import by_name
from .pytrees import laid_out, leaf_name, without_optax
from .stored import Opened, Stored, file_at, is_shape

_ARRAY, _SCALAR = 1, 3
_CHUNKED = "__msgpack_chunked_array__"
"""Marks a map that holds one array of over 1 GiB, in pieces."""


def read(path: Path, opened: Opened) -> list[Stored]:
    with path.open("rb") as stream:
        size = path.stat().st_size
        unpacker = msgpack.Unpacker(stream, max_buffer_size=size, ext_hook=_header)
        tree = _next(unpacker, path)
        if unpacker.tell() < size:
            raise ValueError("more follows the tree")
    return laid_out(without_optax(list(_leaves(tree, (), opened)), opened))


def _next(unpacker: msgpack.Unpacker, path: Path) -> Any:
    """The next value, with each array's place in the file instead of its bytes."""
    if (entries := _count(unpacker.read_map_header)) is not None:
        return {unpacker.unpack(): _next(unpacker, path) for _ in range(entries)}
    if (entries := _count(unpacker.read_array_header)) is not None:
        return {place: _next(unpacker, path) for place in range(entries)}
    value = unpacker.unpack()
    if not isinstance(value, tuple):
        return value
    shape, encoding, length = value
    return Stored.encoded(
        "", shape, encoding, path, partial(file_at, path, unpacker.tell() - length)
    )


def _count(read_header: Callable[[], int]) -> int | None:
    """How many entries follow, if the next value is of the header's kind."""
    try:
        return read_header()
    except ValueError:
        return None


def _header(code: int, data: bytes) -> Any:
    """An array's shape, its encoding, and how many bytes at the end of `data` are its values."""
    if code not in (_ARRAY, _SCALAR):
        return None
    unpacker = msgpack.Unpacker()
    unpacker.feed(data[:1024])
    unpacker.read_array_header()
    shape, encoding = unpacker.unpack(), by_name(unpacker.unpack())
    length = math.prod(shape) * encoding.itemsize if is_shape(shape) else -1
    if length < 0 or (encoding.itemsize and len(data) - unpacker.tell() - length not in (2, 3, 5)):
        raise ValueError("the values do not fit the shape")
    return tuple(shape), encoding, length


def _leaves(tree: Any, keys: tuple[str, ...], opened: Opened) -> Iterator[Stored]:
    if opened.skips(keys[-1:]):
        return
    if isinstance(tree, Stored):
        yield replace(tree, name=leaf_name(keys))
    elif isinstance(tree, dict) and _CHUNKED in tree:
        shape, pieces = tuple(tree["shape"].values()), list(tree["chunks"].values())
        if not is_shape(shape) or math.prod(shape) != sum(piece.size for piece in pieces):
            raise ValueError("the pieces do not fit the shape")
        read = pieces[0].read and (lambda: chain.from_iterable(p.blocks() for p in pieces))
        yield replace(pieces[0], name=leaf_name(keys), shape=shape, read=read)
    elif isinstance(tree, dict):
        for key, branch in tree.items():
            yield from _leaves(branch, (*keys, str(key)), opened)
