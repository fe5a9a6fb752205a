"""How the user trains: their batches, loss and optimizer, of which any may be missing."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from inspect import signature
from itertools import islice
from typing import Any, Generic, TypeVar

from ..errors import InputError, quoted
from .common.inputs import Inputs
from .user_errors import as_input_error

MOST_BATCHES, MOST_VALUES = 100, 2**28
"""What is kept of the user's data, but for a race. Training then goes round it again."""

_HELD_OUT = 8
"""One batch in so many is held out, and one in four where there are few."""

Batch = TypeVar("Batch", bound=Inputs[Any])


@dataclass(frozen=True, eq=False)
class Step:
    batches: Iterator[object] | None = None
    """Those after the first, which is given as the model's inputs."""
    loss: Callable[..., Any] | None = None
    optimizer: Any = None

    def split(self, batch: object) -> tuple[object, tuple[Any, ...]]:
        """What the model is given, and what the loss gets after the model's outputs."""
        if self.loss is None:
            return batch, ()
        if not (isinstance(batch, tuple | list) and len(batch) > 1):
            kind = quoted(type(batch).__name__)
            raise InputError(f"with a loss, a batch must be (inputs, targets), not {kind}")
        return batch[0], tuple(batch[1:])

    def require_taken(self, inputs: Inputs[Any], method: Callable[..., Any]) -> None:
        """Without a loss, all of a batch goes to the model, which may have no place for labels."""
        if self.batches and not self.loss:
            try:
                signature(method).bind_partial(*inputs.args)
            except TypeError:
                raise InputError(
                    f"a batch has {len(inputs.args)} parts, more than the model takes; give a loss "
                    "for the targets"
                ) from None


def read_step(inputs: object, data: Any, loss: Any, optimizer: object) -> tuple[object, Step]:
    """The first batch, and the step."""
    if not (loss is None or callable(loss)):
        raise InputError(f"the loss must be a function of (outputs, targets), not {quoted(loss)}")
    if data is None:
        return inputs, Step(None, loss, optimizer)
    if inputs is not None:
        raise InputError("give inputs or data, not both; the first batch of the data is traced")
    if isinstance(data, str) or not (hasattr(data, "__iter__") or hasattr(data, "__getitem__")):
        raise InputError(f"data must be an iterable of batches, not {quoted(type(data).__name__)}")
    with as_input_error(lambda: "as the data was read"):
        first = next(batches := iter(data), None)
    if first is None:
        raise InputError("the data holds no batch")
    return first, Step(batches, loss, optimizer)


class Feed(Generic[Batch]):
    """The batches that copies of a model train on. They are read when training first needs them."""

    def __init__(self, first: Batch, others: Iterable[Batch | None] = ()) -> None:
        """None stands for a batch that cannot be used."""
        self._read, self._others = [first], iter(others)
        self._count, self._values = 1, first.size
        self.most = MOST_BATCHES
        """How many are read. A race raises it."""

    def __len__(self) -> int:
        return len(self._batches)

    @property
    def _batches(self) -> list[Batch]:
        with as_input_error(lambda: "as the data was read"):
            for batch in islice(self._others, self.most - self._count):
                self._count += 1
                if batch:
                    self._read.append(batch)
                    self._values += batch.size
                if self._values > MOST_VALUES:
                    self._others = iter(())
                    break
        return self._read

    def training(self, shuffle: int = 0) -> list[Batch]:
        """In the order in which they came, or in the one that `shuffle` seeds."""
        count = len(self)
        spared = max(count, MOST_BATCHES) // _HELD_OUT
        batches = self._batches[: max(1, count - spared, count * 3 // 4)]
        return random.Random(shuffle).sample(batches, len(batches)) if shuffle else batches

    def held_out(self, steps: int) -> list[Batch]:
        """As many of the others as it is worth taking the loss on after so many steps."""
        return self._batches[len(self.training()) :][: max(4, steps // _HELD_OUT)]
