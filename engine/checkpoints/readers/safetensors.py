"""Safetensors: eight bytes of length, that much JSON, then the values."""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...errors import InputError
from .encodings import SAFETENSORS, Encoding
from .stored import MAX_HEADER, Opened, Stored, file_at, is_shape, shown

_LAYOUTS = {"pt": "torch", "flax": "keras", "tf": "keras"}
"""By the `format` in the header's metadata."""


def read(path: Path, opened: Opened) -> Iterator[Stored]:
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > MAX_HEADER:
            raise InputError(f"{shown(path)} has a header past the limit of {MAX_HEADER:,} bytes")
        room = path.stat().st_size - 8 - length
        if room < 0:
            raise InputError(f"{shown(path)} is truncated inside its header")
        try:
            header = json.loads(stream.read(length))
        except (ValueError, RecursionError):
            raise InputError(f"{shown(path)} is damaged: its header is not JSON") from None
    metadata = header.pop("__metadata__", None)
    layout = _LAYOUTS.get(str(metadata.get("format"))) if isinstance(metadata, dict) else None

    needed = 0
    for name, entry in header.items():
        match entry:
            case {
                "dtype": str(dtype),
                "shape": list(shape),
                "data_offsets": [int(first), int(last)],
            } if is_shape(shape) and 0 <= first <= last < 2**63:
                encoding = SAFETENSORS.get(dtype, Encoding(dtype, 0, None))
            case _:
                raise InputError(f"{shown(path)} is damaged: its entry {shown(name)} is no tensor")
        if encoding.itemsize and math.prod(shape) * encoding.itemsize != last - first:
            raise InputError(f"{shown(path)} is damaged: {shown(name)} does not fit its shape")
        opener = partial(file_at, path, 8 + length + first)
        yield Stored.encoded(name, tuple(shape), encoding, path, opener, layout)
        needed = max(needed, last)
    if needed > room:
        raise InputError(
            f"{shown(path)} is truncated: it has {room:,} of its tensors' {needed:,} bytes"
        )
