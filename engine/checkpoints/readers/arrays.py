"""The formats made of .npy records: numpy's .npz, and Equinox's .eqx."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO

from ...arrays import Array
from ...errors import InputError
from ...notation.files import npy_header
from ...weights.summary import BLOCK
from .encodings import native
from .stored import Opened, Opener, Stored, file_at, is_shape, shown

_OpenerAt = Callable[[int], AbstractContextManager[IO[bytes]]]


def read_npz(path: Path, opened: Opened) -> Iterator[Stored]:
    archive = opened.resources.enter_context(zipfile.ZipFile(path))
    for member in archive.namelist():
        if member.endswith(".npy"):
            with archive.open(member) as stream:
                at = partial(_member_at, archive, member)
                yield _record(member.removesuffix(".npy"), path, stream, at)[0]


def read_records(path: Path, opened: Opened) -> Iterator[Stored]:
    """Equinox writes a model's leaves end to end, and no names."""
    end = path.stat().st_size
    with path.open("rb") as stream:
        if stream.peek(1).startswith(b"{"):
            stream.readline()
        for place in count():
            tensor, length = _record(str(place), path, stream, partial(file_at, path))
            if stream.tell() + length > end:
                raise InputError(f"{shown(path)} is truncated inside array {place}")
            # One array alone is a plain .npy, which has no layout.
            last = stream.seek(length, 1) == end
            yield replace(tensor, layout=None if last and not place else "torch")
            if last:
                break
    if place:
        opened.note("Equinox stores no names, so each tensor has the number of its place.")


def _record(name: str, path: Path, stream: IO[bytes], at: _OpenerAt) -> tuple[Stored, int]:
    """The array whose header comes next in `stream`, and the length of its values in bytes."""
    what = f"{shown(name)} in {shown(path)}"
    try:
        shape, fortran, dtype = npy_header(stream)
    except Exception:  # numpy's header parser fails in many ways on a foreign or cut file
        raise InputError(f"{what} is truncated, or is not a .npy array") from None
    if not is_shape(shape):
        raise InputError(f"{what} is damaged: it has an impossible shape")
    if dtype.hasobject:
        raise InputError(
            f"{what} is a pickle, which can run code when it is loaded; save each array under "
            "its own name, with numpy.savez(PATH, **arrays)"
        )
    opener: Opener = partial(at, stream.tell())
    tensor = Stored.encoded(name, shape, native(dtype), path, opener)
    if fortran and tensor.read:
        tensor = replace(tensor, read=partial(_transposed, replace(tensor, shape=shape[::-1])))
    return tensor, tensor.size * dtype.itemsize


def _transposed(tensor: Stored) -> Iterator[Array]:
    """numpy saves a transposed array as it lies in memory, so only the whole can be reordered."""
    values = tensor.values().T
    return (values.flat[start : start + BLOCK] for start in range(0, values.size, BLOCK))


@contextmanager
def _member_at(archive: zipfile.ZipFile, member: str, offset: int) -> Iterator[IO[bytes]]:
    with archive.open(member) as stream:
        stream.read(offset)  # seeking would switch off the archive's checksum
        yield stream
