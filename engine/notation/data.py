"""The user's own input batch, from a file or an array."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, Shape
from ..errors import InputError, listed, quoted
from ..numbers import counted, dimensions
from .files import ArrayChoice, contents, is_bfloat16, located, widened

if TYPE_CHECKING:
    from .tables import Table

_BLOCK = 1 << 20
_IN_ARCHIVE = ArrayChoice(
    ("x", "x_train", "train_x", "input", "inputs", "data", "features", "images", "train_images"),
    lambda shape: len(shape) > 1,
)


@dataclass(frozen=True, eq=False)
class Data:
    """Rows of real numbers. numpy's files stay mapped, so only the rows in use are ever read."""

    rows: Array = field(repr=False)
    path: str | None = None
    notes: tuple[str, ...] = ()
    """Which part of the file the rows are, if they are not all of it."""
    table: "Table | None" = field(default=None, repr=False)
    """The text file's table, if they come from one."""

    @classmethod
    def read(cls, given: object, what: str = "input") -> "Data":
        if isinstance(given, Data):
            return given
        if isinstance(given, str | os.PathLike):
            data = cls._from_file(os.fspath(given))
        elif isinstance(given, np.ndarray):
            data = cls(given)
        else:
            raise InputError(f"{what} must be the path of a file or a numpy array")
        if data.rows.dtype.kind not in "biuf" and not is_bfloat16(data.rows.dtype):
            raise InputError(f"{data.name} holds {quoted(data.rows.dtype)}, not real numbers")
        if data.rows.size == 0:
            raise InputError(f"{data.name} is empty: its shape is {dimensions(data.rows.shape)}")
        if data.rows.ndim < 2:
            raise InputError(
                f"{data.name} has shape {dimensions(data.rows.shape)}; it needs one row for each "
                "example, so reshape it to (1, -1) or (-1, 1)"
            )
        return data

    @classmethod
    def _from_file(cls, path: str) -> "Data":
        content, key = contents(path, _IN_ARCHIVE)
        name = f"input {quoted(path, 200)}"
        if not isinstance(content, bytes):
            return cls(content, path, (f"{name} is its array {quoted(key)}",) if key else ())
        from .tables import Table

        table = Table(content, name, located(path)[1])
        rows = table.features.array()
        used = f"{counted(len(rows), 'row')} of {counted(rows.shape[1], 'column')}"
        if any(table.heading[place] for place in table.used):
            used += f": {_some(map(table.title, table.used))}"
        if table.unused:
            used += f"; it is read without {_some(map(table.title, sorted(table.unused)))}"
        return cls(rows, path, (f"{name} has {used}", *table.notes), table)

    @property
    def name(self) -> str:
        return f"input {quoted(self.path, 200)}" if self.path else "the input array"

    def arranged(self, position_axes: int, layout: str) -> "Data":
        """The same rows with their channels last. Dense layers flatten them as they are."""
        rows, example = self.rows, self.rows.shape[1:]
        if position_axes and len(example) == position_axes:
            rows = rows[..., None]
        elif position_axes and len(example) != position_axes + 1:
            raise InputError(
                f"{self.name} has examples of shape {dimensions(example)}, but this network "
                f"needs {position_axes} spatial or token axes and one of channels"
            )
        elif position_axes and layout == "torch":
            rows = np.moveaxis(rows, 1, -1)
        return replace(self, rows=rows)

    def example_shape(self, position_axes: int) -> Shape:
        """`…positions, channels` of rows that are arranged."""
        example = self.rows.shape[1:]
        return example if position_axes else (math.prod(example),)

    def take(self, rows: slice | Array) -> Array:
        """Some of the rows, in a type that numpy can compute with."""
        return widened(self.rows[rows])

    def batch(self, shape: Shape) -> Array:
        """The first rows as float64."""
        with np.errstate(over="ignore"):
            values = np.array(self.take(slice(shape[0])), np.float64, order="C").reshape(shape)
        Data(values, self.path).check_finite()
        if not values.any():
            raise InputError(f"{self.name} has only zeros in its first {len(values)} rows")
        return values

    def check_finite(self) -> None:
        """Reads every row, a few at a time."""
        count = max(1, _BLOCK // self.rows[0].size)
        for first in range(0, len(self.rows) if self.rows.dtype.kind in "fV" else 0, count):
            block = self.take(slice(first, first + count))
            if not (finite := np.isfinite(block).reshape(len(block), -1).all(1)).all():
                row = first + finite.argmin()
                raise InputError(f"{self.name} has a nan or an inf in row {row} (from 0)")

    def __str__(self) -> str:
        return self.path or "ARRAY.npy"


def _some(titles: Iterable[str], most: int = 8) -> str:
    first = list(titles)
    more = [f"{len(first) - most:,} more"] if len(first) > most else []
    return listed([*first[:most], *more], "and")
