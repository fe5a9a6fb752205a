"""A tensor that lies in a file, and what every reader needs to list one."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from ...arrays import Array, Shape
from ...errors import InputError, quoted
from ...kernel import Kernel
from ...weights.dtypes import is_real
from ...weights.summary import BLOCK
from .encodings import Encoding

MAX_RANK = 64

MAX_HEADER = 100_000_000
"""The most bytes of JSON that may list the tensors. It is the safetensors format's own limit."""

_OPTIMIZER = re.compile(r"(\w+_)?optimi[sz]er(s|_states?|_state_dict)?|optim|opt_state")

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
"""Gives a stream that stands at a tensor's first value."""


@dataclass(frozen=True)
class Stored:
    name: str
    shape: Shape
    dtype: str
    path: Path
    read: Callable[[], Iterator[Array]] | None
    """Yields what `blocks` does. None for values that initx does not decode."""
    layout: str | None = None
    """torch or keras. A reader leaves None where the format does not say."""
    role: str | None = None
    """What it is for, in the words of `roles.py`. None where its name does not say."""
    tied_to: str | None = None
    """The name of an earlier tensor that the file says is this very one."""
    updates: int = 0
    """How often a live model's tensor has been changed in place, if its framework counts that."""

    @classmethod
    def encoded(
        cls,
        name: str,
        shape: Shape,
        encoding: Encoding,
        path: Path,
        opener: Opener,
        layout: str | None = None,
    ) -> Self:
        """A tensor whose values lie end to end in a stream."""
        read = partial(_decoded, opener, math.prod(shape), encoding) if encoding.decode else None
        return cls(name, shape, encoding.name, path, read, layout)

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.shape, self.layout or "torch")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def real(self) -> bool:
        return is_real(self.dtype) and self.size > 0 and self.read is not None

    def blocks(self) -> Iterator[Array]:
        """Flat blocks of float32 or float64, which run through `shape` in C order."""
        if self.read and self.size:
            with reading(self.path, f"is truncated or damaged inside {shown(self.name)}"):
                yield from self.read()

    def values(self) -> Array:
        """The whole tensor, which must have a `read`."""
        return np.concatenate([np.empty(0, np.float32), *self.blocks()]).reshape(self.shape)


@dataclass
class Opened:
    """What the readers of one checkpoint share: the files that stay open, and their notes."""

    resources: ExitStack
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def skips(self, keys: Sequence[object]) -> bool:
        """Whether these keys lead into an optimizer, whose moments would pass for faults."""
        skipped = any(_OPTIMIZER.fullmatch(str(key)) for key in keys)
        if skipped:
            self.note("The optimizer's state is not read.")
        return skipped


def shown(name: Path | str) -> str:
    """A file's or a tensor's name inside a message."""
    return quoted(name, 200)


@contextmanager
def reading(path: Path, flaw: str = "is truncated or damaged") -> Iterator[None]:
    """Turns what the system or a format's library raises into one line."""
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{shown(path)} has a tensor that does not fit in memory") from None
    except Exception as error:  # each library fails in many ways on a cut or foreign file
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise InputError(f"cannot read {shown(error.filename)}: {error.strerror}") from None
        raise InputError(f"{shown(path)} {flaw}") from None


def is_shape(sizes: Any) -> bool:
    """Its fans must fit a float, also where one axis of size 0 leaves it empty."""
    whole = len(sizes) <= MAX_RANK and all(type(size) is int and size >= 0 for size in sizes)
    return whole and math.prod(size or 1 for size in sizes) < 2**63


@contextmanager
def file_at(path: Path, offset: int) -> Iterator[IO[bytes]]:
    with path.open("rb") as stream:
        stream.seek(offset)
        yield stream


def array_blocks(values: Array, encoding: Encoding) -> Iterator[Array]:
    """The blocks of an array that a library has read."""
    assert encoding.decode
    flat = values.reshape(-1)
    for start in range(0, flat.size, BLOCK):
        yield encoding.decode(flat[start : start + BLOCK].tobytes())


def _decoded(opener: Opener, size: int, encoding: Encoding) -> Iterator[Array]:
    assert encoding.decode
    with opener() as stream:
        for start in range(0, size, BLOCK):
            length = min(BLOCK, size - start) // encoding.group * encoding.itemsize
            raw = stream.read(length)
            if len(raw) < length:
                raise EOFError
            yield encoding.decode(raw)


def shard_beside(index: Path, name: str) -> Path:
    """The file that an index names. Its links are not followed, as in a cache they lead away."""
    if Path(name).is_absolute() or ".." in Path(name).parts or not name.isprintable():
        raise InputError(f"{shown(index)} names a shard outside its folder: {shown(name)}")
    if not (index.parent / name).is_file():
        raise InputError(f"{shown(index)} names the shard {shown(name)}, which is missing")
    return index.parent / name
