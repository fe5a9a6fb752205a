"""What a race learns: noisy copies of random centres, or the user's labelled rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ..arrays import Array
from ..errors import InputError, quoted
from ..experiments.experiment import Experiment
from ..notation.data import Data
from ..notation.labels import Labels
from ..simulation.draws import stream

Examples = tuple[Array, Array]
"""Inputs in float64, and the number of each one's class."""

FRESH_EXAMPLES = 1000
HELD_OUT = 5
"""One row in this many."""
_FEW = 100


class Task(Protocol):
    classes: int
    chance: float
    """The accuracy of the best guess that ignores the input."""
    tested: int
    """How many examples are held out."""
    notes: tuple[str, ...]

    def batches(self) -> Iterator[Examples]:
        """Without end, and the same on every call."""

    def held_out(self) -> Iterator[Examples]:
        """In pieces of at most a batch, and the same on every call."""


class Drawn(ABC):
    """A task whose examples are drawn afresh, with every class as likely."""

    notes: tuple[str, ...] = ()

    def __init__(self, experiment: Experiment, classes: int) -> None:
        self.classes, self.chance, self.tested = classes, 1 / classes, FRESH_EXAMPLES
        self._experiment = experiment

    def batches(self) -> Iterator[Examples]:
        rng = stream(self._experiment.data_seed, "batches")
        while True:
            yield self._drawn(rng, self._experiment.batch)

    def held_out(self) -> Iterator[Examples]:
        rng = stream(self._experiment.data_seed, "held out")
        for piece in _pieces(np.arange(self.tested), self._experiment.batch):
            yield self._drawn(rng, len(piece))

    @abstractmethod
    def _drawn(self, rng: "np.random.Generator", count: int) -> Examples: ...


class Clusters(Drawn):
    """An example is (its class's centre + noise) / √2, with both drawn from a unit normal."""

    def __init__(self, experiment: Experiment, classes: int) -> None:
        super().__init__(experiment, classes)
        shape = classes, *experiment.input_shape[1:]
        self._centres = stream(experiment.data_seed, "task").standard_normal(shape)

    def _drawn(self, rng: "np.random.Generator", count: int) -> Examples:
        labels = rng.integers(self.classes, size=count)
        x = rng.standard_normal((count, *self._centres.shape[1:]))
        x += self._centres[labels]
        x *= self._experiment.input_scale / math.sqrt(2)
        return x, labels


class Labelled:
    """The user's rows, of which a random fifth is held out. Only a batch is in memory at a time."""

    def __init__(self, experiment: Experiment, data: Data, labels: Labels) -> None:
        count = len(data.rows)
        labels = labels.for_rows(count, data.name)
        if count < HELD_OUT:
            raise InputError(f"a race needs {HELD_OUT} or more rows, and {data.name} has {count}")
        data.check_finite()
        order = stream(experiment.data_seed, "task").permutation(count)
        self._held_out, self._training = np.split(order, [count // HELD_OUT])
        self._experiment, self._data, self._labels = experiment, data, labels.numbers
        self.classes, self.tested = labels.classes, len(self._held_out)
        self.chance = int(np.bincount(self._labels[self._held_out]).max()) / self.tested
        if self.chance == 1:
            raise InputError(
                f"the rows held out, {self.tested:,} of {count:,}, are all of one class; give more "
                "rows of the others, or another --data-seed"
            )
        self.notes = labels.notes
        if (place := labels.copied_in(data.rows)) is not None:
            column = (
                data.table.title(data.table.used[place]) if data.table else f"column {place + 1}"
            )
            leak = f"{column} of {data.name} repeats the labels, and so gives them away"
            if data.table:
                raise InputError(f"{leak}; remove it, or name it as in --labels FILE:COLUMN")
            self.notes += (leak,)
        if loners := labels.loners:
            others = f", as do {len(loners) - 1:,} more" if len(loners) > 1 else ""
            self.notes += (
                f"the class {quoted(loners[0])} has a single row{others}; is it a typo?",
            )
        if self.tested < _FEW:
            self.notes += (
                f"the rows held out are only {self.tested}, so the accuracies are rough",
            )

    def batches(self) -> Iterator[Examples]:
        rng = stream(self._experiment.data_seed, "batches")
        size = min(self._experiment.batch, len(self._training))
        while True:
            yield self._at(rng.choice(self._training, size, replace=False))

    def held_out(self) -> Iterator[Examples]:
        return map(self._at, _pieces(self._held_out, self._experiment.batch))

    def _at(self, rows: Array) -> Examples:
        x = np.multiply(
            self._data.take(rows), self._experiment.input_scale, dtype=np.float64, order="C"
        )
        return x.reshape(len(rows), *self._experiment.input_shape[1:]), self._labels[rows]


class Standardized:
    """Another task, with its examples moved to a mean of 0 and a std of 1 over all values."""

    @np.errstate(all="ignore")
    def __init__(self, task: Task) -> None:
        self.classes, self.chance, self.tested = task.classes, task.chance, task.tested
        self._task, self.notes = task, task.notes
        first, _ = next(task.batches())
        self._mean, self._std = first.mean(), first.std() or 1.0

    def batches(self) -> Iterator[Examples]:
        return map(self._moved, self._task.batches())

    def held_out(self) -> Iterator[Examples]:
        return map(self._moved, self._task.held_out())

    def _moved(self, examples: Examples) -> Examples:
        return (examples[0] - self._mean) / self._std, examples[1]


def _pieces(indices: Array, most: int) -> list[Array]:
    """Of about equal size, since batch norm would fail on a small remainder."""
    return np.array_split(indices, math.ceil(len(indices) / most))
