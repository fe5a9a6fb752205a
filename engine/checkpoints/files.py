"""The tensors in one .safetensors or .npz file. Only headers are read until values are wanted."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..arrays import Array, Shape
from ..errors import InputError, quoted
from .encodings import SAFETENSORS, Encoding, native
from .summary import BLOCK
from .tensors import named

MAX_HEADER = 100_000_000
"""The safetensors format's own limit, in bytes."""

MAX_RANK = 64

PICKLE_SUFFIXES = (".bin", ".ckpt", ".pickle", ".pkl", ".pt", ".pth")
CONVERT = (
    "which can run code when it is loaded; if you trust it, convert it with "
    "safetensors.torch.save_file(torch.load(PATH, weights_only=True), 'model.safetensors')"
)


@dataclass(frozen=True)
class Stored:
    name: str
    shape: Shape
    encoding: Encoding
    path: Path
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    """Gives a stream that stands at the first value."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def blocks(self) -> Iterator[Array]:
        decode, itemsize = self.encoding.decode, self.encoding.itemsize
        if decode is None:
            return
        with reading(self.path), self.open() as stream:
            for start in range(0, self.size, BLOCK):
                length = min(BLOCK, self.size - start) * itemsize
                raw = stream.read(length)
                if len(raw) < length:
                    raise InputError(f"{shown(self.path)} is truncated inside {named(self.name)}")
                yield decode(raw)


def shown(path: Path) -> str:
    return quoted(path, 200)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what the system and zipfile raise into one line."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot read {shown(path)}: {error.strerror or 'it is damaged'}"
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError):
        raise InputError(f"{shown(path)} is a truncated, damaged or encrypted archive") from None


def tensors_in(path: Path, resources: ExitStack) -> list[Stored]:
    """Goes by the file's first bytes, since a name can mislead."""
    with reading(path):
        if path.exists() and not path.is_file():
            raise InputError(f"{shown(path)} is not a regular file")
        with path.open("rb") as stream:
            start = stream.read(64)
        if start[4:9] == b"\0\0\0\0{":
            return _safetensors(path, int.from_bytes(start[:8], "little"))
        if start.startswith((b"PK\3\4", b"PK\5\6")):
            return _npz(path, resources.enter_context(zipfile.ZipFile(path)))
    if start[:1] == b"\x80" and start[1:2] in (b"\2", b"\3", b"\4", b"\5") and len(start) > 8:
        raise InputError(f"{shown(path)} is a pickle, {CONVERT}")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{shown(path)} is a Git LFS pointer; fetch the file with `git lfs pull`")
    if len(start) <= 8:
        raise InputError(f"{shown(path)} is {'truncated' if start else 'empty'}")
    raise InputError(f"{shown(path)} is not a .safetensors file, a shard index or an .npz archive")


def _safetensors(path: Path, length: int) -> list[Stored]:
    """Eight bytes of length, that much JSON, then the values."""
    if length > MAX_HEADER:
        raise InputError(f"{shown(path)} has a header past the limit of {MAX_HEADER:,} bytes")
    room = path.stat().st_size - 8 - length
    if room < 0:
        raise InputError(f"{shown(path)} is truncated inside its header")
    with _file_at(path, 8) as stream:
        try:
            header = json.loads(stream.read(length))
        except (ValueError, RecursionError):
            raise InputError(f"{shown(path)} is damaged: its header is not JSON") from None
    header.pop("__metadata__", None)

    tensors, needed = [], 0
    for name, entry in header.items():
        match entry:
            case {
                "dtype": str(dtype),
                "shape": list(shape),
                "data_offsets": [int(first), int(last)],
            } if _is_shape(shape) and 0 <= first <= last < 2**63:
                encoding = SAFETENSORS.get(dtype, Encoding(dtype, 0, None))
            case _:
                raise InputError(f"{shown(path)} is damaged: its entry {named(name)} is no tensor")
        if encoding.itemsize and math.prod(shape) * encoding.itemsize != last - first:
            raise InputError(f"{shown(path)} is damaged: {named(name)} does not fit its shape")
        opener = partial(_file_at, path, 8 + length + first)
        tensors.append(Stored(name, tuple(shape), encoding, path, opener))
        needed = max(needed, last)
    if needed > room:
        raise InputError(
            f"{shown(path)} is truncated: it has {room:,} of its tensors' {needed:,} bytes"
        )
    return tensors


def _is_shape(sizes: Any) -> bool:
    """Its fans must fit a float, also where one axis of size 0 leaves it empty."""
    whole = len(sizes) <= MAX_RANK and all(type(size) is int and size >= 0 for size in sizes)
    return whole and math.prod(size or 1 for size in sizes) < 2**63


@contextmanager
def _file_at(path: Path, offset: int) -> Iterator[IO[bytes]]:
    with path.open("rb") as stream:
        stream.seek(offset)
        yield stream


def _npz(path: Path, archive: zipfile.ZipFile) -> list[Stored]:
    members = [member for member in archive.namelist() if member.endswith(".npy")]
    if any(member.endswith(".pkl") for member in archive.namelist()):
        raise InputError(f"{shown(path)} is a PyTorch pickle, {CONVERT}")
    if archive.namelist() and not members:
        raise InputError(f"{shown(path)} is a zip archive without .npy arrays, so not an .npz")
    tensors = []
    for member in members:
        name = member.removesuffix(".npy")
        with archive.open(member) as stream:
            shape, dtype = _npy_header(stream, f"{named(name)} in {shown(path)}")
            opener = partial(_member_at, archive, member, stream.tell())
        tensors.append(Stored(name, shape, native(dtype), path, opener))
    return tensors


def _npy_header(stream: IO[bytes], what: str) -> tuple[Shape, np.dtype[Any]]:
    npy = np.lib.format
    try:
        first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read(stream)
    except Exception:  # numpy's header parser fails in many ways on a foreign or cut file
        raise InputError(f"{what} is not a .npy array") from None
    if not _is_shape(shape):
        raise InputError(f"{what} is damaged: it has an impossible shape")
    if dtype.hasobject:
        raise InputError(
            f"{what} is a pickle, which can run code when it is loaded; save each array under "
            "its own name, with numpy.savez(PATH, **arrays)"
        )
    return shape, dtype


@contextmanager
def _member_at(archive: zipfile.ZipFile, member: str, offset: int) -> Iterator[IO[bytes]]:
    with archive.open(member) as stream:
        stream.read(offset)  # seeking would switch off the archive's checksum
        yield stream
