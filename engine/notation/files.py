"""The files that hold the user's data: numpy's .npy and .npz, and text. No pickle is loaded."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array, Shape
from ..errors import InputError, listed, quoted
from ..numbers import megabytes

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAX_TEXT_BYTES = 200e6
MAX_COMPRESSED_BYTES = 2e9

_PACKERS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ": "xz", b"(\xb5/\xfd": "zstd"}
_PACKERS |= {b"BZh%d1AY" % level: "bzip2" for level in range(1, 10)}


@dataclass(frozen=True)
class ArrayChoice:
    """How to tell the array that is meant from the others in an archive."""

    names: tuple[str, ...]
    """The usual ones, the likeliest first."""
    fits: Callable[[Shape], bool]


def located(given: str) -> tuple[Path, str]:
    """The file that `FILE` or `FILE:PART` means, and the part: an array's name or a column's."""
    whole = os.path.expanduser(given)  # noqa: PTH111  (`~x` may be a file)
    colons = (place for place, mark in enumerate(whole) if mark == ":")
    cuts = (cut for cut in (len(whole), *colons) if os.path.exists(whole[:cut]))  # noqa: PTH110  (it never raises)
    cut = next(cuts, len(whole))
    return Path(whole[:cut]), whole[cut + 1 :]


def contents(given: str, choice: ArrayChoice) -> tuple[Array | bytes, str | None]:
    """An array or a text file's bytes, and the array's name if it was one of several.

    Only a compressed array is read at once; others are mapped.
    """
    path, key = located(given)
    name = quoted(given, 200)
    with _reading(name), path.open("rb") as stream:
        start = stream.peek(6)
        if start.startswith(b"PK\x03\x04"):
            return _from_archive(path, stream, name, key, choice)
        if start.startswith(b"\x93NUMPY") or path.suffix.lower() in (".npy", ".npz"):
            if key:
                raise InputError(f"{name} names a part, but the file holds a single array")
            return np.lib.format.open_memmap(path, mode="r"), None
        for signature, packer in _PACKERS.items():
            if start.startswith(signature):
                raise InputError(f"{name} is compressed with {packer}; unpack it first")
        size = path.stat().st_size  # 0 for a pipe
        text = b"" if size > MAX_TEXT_BYTES else stream.read(size or int(MAX_TEXT_BYTES) + 1)
        if max(size, len(text)) > MAX_TEXT_BYTES:
            limit = megabytes(MAX_TEXT_BYTES)
            raise InputError(f"{name} is past the limit of {limit} for text; save it as .npy")
        return text, None


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """numpy has no name for bfloat16, and saves each value as two raw bytes."""
    return dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names


def widened(values: Array) -> Array:
    """A bfloat16 is the upper half of a float32. Any other array stays as it is."""
    if not is_bfloat16(values.dtype):
        return values
    bits: Array = np.left_shift(values.view("<u2"), 16, dtype=np.uint32)
    return bits.view(np.float32)


def npy_header(record: IO[bytes]) -> tuple[Shape, bool, np.dtype[Any]]:
    """The shape of the array that comes next, whether it is in Fortran's order, and its dtype."""
    npy = np.lib.format
    first_version = npy.read_magic(record) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(record)


def seek_member(archive: IO[bytes], member: "ZipInfo") -> int:
    """Goes to a zip member's data, behind a header that ends with two more fields' lengths."""
    archive.seek(member.header_offset)
    return archive.seek(sum(struct.unpack("<26xHH", archive.read(30))), os.SEEK_CUR)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # numpy and zipfile fail in many ways on a foreign or cut file
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        raise InputError(
            f"{name} is not a complete .npy or .npz file of numbers, as numpy saves them "
            "(pickles and object arrays are never loaded)"
        ) from None


def _from_archive(
    path: Path, stream: IO[bytes], name: str, key: str, choice: ArrayChoice
) -> tuple[Array, str | None]:
    import zipfile

    with zipfile.ZipFile(stream) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
        if not members:
            raise InputError(f"{name} is an archive without numpy arrays; save it as CSV or .npy")
        chosen = key or _likeliest(archive, members, choice)
        if chosen not in members:
            some = listed(
                [*map(quoted, list(members)[:8]), *(["more"] if len(members) > 8 else [])], "and"
            )
            raise InputError(f"{name} holds {some}; name one of them, as in FILE.npz:NAME")
        member, told = members[chosen], None if key or len(members) == 1 else chosen
        with archive.open(member) as record:
            shape, fortran, dtype = npy_header(record)
            length = record.tell()
            if dtype.hasobject or length + dtype.itemsize * np.prod(shape) > member.file_size:
                raise ValueError("the array is pickled or cut short")
            if member.compress_type != zipfile.ZIP_STORED or 0 in shape:
                if member.file_size > MAX_COMPRESSED_BYTES:
                    raise InputError(
                        f"{name} unpacks to {megabytes(member.file_size)}, past the limit of "
                        f"{megabytes(MAX_COMPRESSED_BYTES)}; save it without compression"
                    )
                record.seek(0)
                return np.lib.format.read_array(record), told
    offset = seek_member(stream, member) + length
    return np.memmap(path, dtype, "r", offset, shape, "F" if fortran else "C"), told


def _likeliest(
    archive: "ZipFile", members: dict[str, "ZipInfo"], choice: ArrayChoice
) -> str | None:
    """The only array, the one with a usual name, or the only one whose shape fits."""
    usual = [key for name in choice.names for key in members if key.lower() == name]
    if usual or len(members) == 1:
        return (usual or list(members))[0]
    fitting = []
    for key, member in members.items():
        with archive.open(member) as record:
            if choice.fits(npy_header(record)[0]):
                fitting.append(key)
    return fitting[0] if len(fitting) == 1 else None
