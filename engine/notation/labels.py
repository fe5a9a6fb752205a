"""The class of each of the user's rows, from a file or a sequence."""

import math
import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError, listed, quoted
from ..numbers import dimensions
from .cells import MISSING
from .data import Data
from .files import ArrayChoice, contents, located, widened
from .tables import Table

MAX_CLASSES = 100_000
_SOME_ROWS = 64

_IN_ARCHIVE = ArrayChoice(
    ("y", "y_train", "train_y", "labels", "label", "targets", "target", "train_labels"),
    lambda shape: len(shape) == 1,
)


@dataclass(frozen=True, eq=False)
class Labels:
    numbers: Array = field(repr=False)
    """Classes are counted from 0 as they first appear, so their names make no difference."""
    names: tuple[object, ...] = field(repr=False)
    path: str | None = None
    headed: bool = False
    """Whether the first may be a column's heading: a text file's first line that never recurs."""
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, given: object, table: Table | None = None) -> "Labels":
        """`table` is the file's, if it has been read already."""
        if isinstance(given, Labels):
            return given
        path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        name, notes = _name(path), list[str]()
        if path is not None and not table:
            content, _ = contents(path, _IN_ARCHIVE)
            if isinstance(content, bytes):
                table = Table(content, name, located(path)[1], names=True)
                notes += table.notes
            given = content
        if table:
            given = _column(table, name)
            if table.candidates and not table.bare:
                notes.append(f"the labels are those in {table.title(table.candidates[0])}")
        if not isinstance(given, Iterable):
            raise InputError("labels must be the path of a file, an array or a list")
        values = _flat(
            np.asarray(given if hasattr(given, "shape") else np.array(list(given), object)), name
        )

        by_value: dict[object, int] = {}
        by_class: dict[object, int] = {}
        for row, value in enumerate(values):
            if value not in by_value:
                by_value[value] = by_class.setdefault(_class(value, name, row), len(by_class))
                if len(by_class) > MAX_CLASSES:
                    raise InputError(f"{name} has more than the limit of {MAX_CLASSES:,} classes")
        numbers = np.array([by_value[value] for value in values], np.intp)
        headed = bool(table and not any(table.heading) and np.count_nonzero(numbers == 0) == 1)
        return cls(numbers, tuple(by_class), path, headed, tuple(notes))

    def for_rows(self, count: int, rows: str) -> "Labels":
        """Without a heading, if that is what makes them as many as the `rows`."""
        numbers, names = self.numbers, self.names
        if self.headed and len(numbers) == count + 1:
            numbers, names = numbers[1:] - 1, names[1:]
        if len(numbers) != count:
            raise InputError(
                f"{rows} has {count:,} rows, but {self.name} has {len(numbers):,}; each row needs "
                "one label"
                + (", so name or remove any heading" if len(numbers) == count + 1 else "")
            )
        labels = Labels(numbers, names, self.path, notes=self.notes)
        if labels.classes == 1:
            raise InputError(f"{self.name} has a single class; there is nothing to tell apart")
        if labels.classes == count > 2:
            raise InputError(f"{self.name} has no label twice, so it does not hold classes")
        return labels

    def copied_in(self, rows: Array) -> int | None:
        """The first column that has a value of its own for each class, and so gives it away."""
        firsts = np.unique(self.numbers, return_index=True)[1]
        if rows.ndim != 2 or len(rows) < 2 * self.classes:
            return None
        some = slice(_SOME_ROWS)
        alike = (rows[some] == rows[firsts[self.numbers[some]]]).all(0)
        for place in np.flatnonzero(alike).tolist():
            codes = rows[firsts, place]
            if (
                len(set(codes.tolist())) == self.classes
                and (rows[:, place] == codes[self.numbers]).all()
            ):
                return int(place)
        return None

    @property
    def classes(self) -> int:
        return len(self.names)

    @property
    def loners(self) -> list[object]:
        """The classes that have a single row, as a slip in typing a name gives."""
        return [self.names[number] for number in np.flatnonzero(np.bincount(self.numbers) == 1)]

    @property
    def name(self) -> str:
        return _name(self.path)

    def __str__(self) -> str:
        return self.path or "LABELS.npy"


def read_together(input: object, labels: object) -> tuple[object, object]:
    """Reads a table that is given as both only once, so that its labels are no feature."""
    if not (isinstance(input, str | os.PathLike) and isinstance(labels, str | os.PathLike)):
        return input, labels
    (ours, left_out), (theirs, column) = located(os.fspath(input)), located(os.fspath(labels))
    if ours.suffix == ".npz" or not _are_one(ours, theirs):
        return input, labels
    if left_out and left_out != column:
        raise InputError(f"--input names {quoted(left_out)} as the labels; give --labels the same")
    data = Data.read(f"{os.fspath(input)}:{column}" if column and not left_out else input)
    return data, Labels.read(labels, data.table)


def _are_one(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except (OSError, ValueError):  # reading it says what is wrong
        return False


def _column(table: Table, name: str) -> list[str] | Array:
    """The labels as text, or as one-hot rows."""
    if len(table.candidates) > 1:
        columns = listed(map(table.title, table.candidates), "and")
        raise InputError(f"{name} has the columns {columns}; name one, as in FILE:COLUMN")
    if table.candidates:
        return table.labels
    with suppress(InputError):
        if len(rows := table.features.array()) == 1 or np.isin(rows, (0, 1)).all():
            return rows
    raise InputError(
        f"{name} has {len(table.heading)} columns and none headed `label`; name one, as in "
        "FILE:COLUMN or FILE:last"
    )


def _name(path: str | None) -> str:
    return f"the labels file {quoted(path, 200)}" if path else "the list of labels"


def _class(value: object, name: str, row: int) -> object:
    """A whole number however it is written, or else a name."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if value is None or text.lower() in MISSING:
        raise InputError(f"{name} has a nan or no label in row {row} (from 0)")
    try:
        number = float(text)
    except ValueError:
        return text
    if not (math.isfinite(number) and number.is_integer()):
        raise InputError(
            f"{name} has {quoted(text)} in row {row} (from 0); a label is a whole number or a name"
        )
    return int(text) if text.isdecimal() else int(number)


def _flat(array: Array, name: str) -> list[object]:
    """A vector, a single column, or one-hot rows."""
    array = widened(array)
    if array.ndim == 2 and min(array.shape) > 1:
        hot = array == 1
        if (hot | (array == 0)).all() and (hot.sum(1) == 1).all():
            array = hot.argmax(1)
    if sum(size > 1 for size in array.shape) > 1:
        raise InputError(f"{name} has shape {dimensions(array.shape)}; give one label for each row")
    values: list[object] = array.ravel().tolist()
    if any(isinstance(value, list | tuple | dict | set | np.ndarray) for value in values):
        raise InputError(f"{name} holds lists; a label is a whole number or a name")
    return values
