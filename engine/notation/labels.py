"""The class of each of the user's rows, from a file or a sequence."""

import math
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..errors import InputError, quoted
from ..numbers import dimensions
from .files import ArrayChoice, contents, widened
from .tables import MISSING, labels_in

MAX_CLASSES = 100_000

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

    @classmethod
    def read(cls, given: object) -> "Labels":
        if isinstance(given, Labels):
            return given
        path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        name = _name(path)
        text = False
        if path is not None:
            content, _ = contents(path, _IN_ARCHIVE)
            array, text = (
                labels_in(content, name) if isinstance(content, bytes) else (content, False)
            )
            values = _flat(array, name)
        elif isinstance(given, Iterable):
            listed = given if hasattr(given, "shape") else np.array(list(given), object)
            values = _flat(np.asarray(listed), name)
        else:
            raise InputError("labels must be the path of a file, an array or a list")

        by_value: dict[object, int] = {}
        by_class: dict[object, int] = {}
        for row, value in enumerate(values):
            if value not in by_value:
                by_value[value] = by_class.setdefault(_class(value, name, row), len(by_class))
                if len(by_class) > MAX_CLASSES:
                    raise InputError(f"{name} has more than the limit of {MAX_CLASSES:,} classes")
        numbers = np.array([by_value[value] for value in values], np.intp)
        return cls(numbers, tuple(by_class), path, text and np.count_nonzero(numbers == 0) == 1)

    def for_rows(self, count: int, rows: str) -> "Labels":
        """Without a heading, if that is what makes them as many as the `rows`."""
        numbers, names = self.numbers, self.names
        if self.headed and len(numbers) == count + 1:
            numbers, names = numbers[1:] - 1, names[1:]
        if len(numbers) != count:
            raise InputError(
                f"{rows} has {count:,} rows, but {self.name} has {len(numbers):,}; each row needs "
                "one label" + ", so name or remove any heading" * (len(numbers) == count + 1)
            )
        labels = Labels(numbers, names, self.path)
        if labels.classes == 1:
            raise InputError(f"{self.name} has a single class; there is nothing to tell apart")
        if labels.classes == count > 2:
            raise InputError(f"{self.name} has no label twice, so it does not hold classes")
        return labels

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
