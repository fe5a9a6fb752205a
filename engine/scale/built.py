"""A user's model at any width, as their `build(width)` makes it."""

import gc
import inspect
import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from ..errors import InputError, printable, quoted, unknown
from ..experiments.options import OPTIONS
from ..machine import TooLargeError, available_memory
from ..models.adapter import Setup, is_model, learner_of
from ..models.building import building
from ..models.common.practice import Schedule
from ..models.target import Target, find
from ..models.updates import Learner, Movement
from ..models.user_errors import as_input_error
from ..notation.data import Data
from ..numbers import megabytes

_OPTIONS = ("input_shape", "vocabulary", "input", "batch", "device", "seed", "trials")
_SIMULATED_OPTIONS = (*OPTIONS, "init", "last", "example", "classes", "labels", "parametrization")
_COPIES = {"adam": 5, "sgd": 3}
"""How many times the parameters' size training takes: a copy, gradients and optimizer state."""
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|(can't|cannot|unable to) allocate|RESOURCE_EXHAUSTED|size "
    r"calculation overflowed",
    re.IGNORECASE,
)


class BuiltFamily:
    def __init__(
        self, source: object, widths: tuple[int, ...], chosen: bool, undo: ExitStack, **options: Any
    ) -> None:
        """`chosen` says whether the user named an optimizer or a rate.

        What importing a target changes in this process is put back by `undo`.
        """
        for name in options.keys() - set(_OPTIONS):
            if name not in _SIMULATED_OPTIONS:
                raise unknown("option", name, _OPTIONS)
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{flag} belongs to the simulated network; give it or a target")
        seed, trials = (OPTIONS[key].read(options.pop(key, 1), key) for key in ("seed", "trials"))
        data = Data.read(options.pop("input")) if "input" in options else None
        label = source.text if isinstance(source, Target) else getattr(source, "__name__", "build")
        if isinstance(source, Target):
            with building(seed, watched=False):
                source = find(label, undo)
        self.title, self.trials = printable(label), trials
        self.notes: tuple[str, ...] = ()
        self.settings: dict[str, Any] = {"target": label, "seed": seed, "trials": trials}
        self._setup = Setup(data=data, seed=seed, **options)
        self._build, self._widths, self._chosen = _by_width(source, label), widths, chosen
        self._bytes: dict[int, int] = {}
        """The parameters' size at each width that has been built."""
        self._on_host = False
        self._names: list[str] = []
        self._last: Callable[[], object] = lambda: None

    def read(self, width: int, trial: int, schedule: Schedule) -> list[Movement]:
        if self._on_host and not trial:
            self._require_room(_COPIES[schedule.optimizer])
        with _within_memory(width):
            learner = self._learner(width, trial)
            others = (w for w, size in self._bytes.items() if size == self._bytes[width])
            if (same := next(others)) != width:
                raise InputError(
                    f"{quoted(self.title, 200)} ignores the width: the model has the same size at "
                    f"{same:,} and at {width:,}"
                )
            self.settings |= learner.settings
            movements = learner.read(self._setup.seed + trial, schedule)
            self.notes = learner.notes
            return self._renamed(movements)

    def _renamed(self, movements: list[Movement]) -> list[Movement]:
        """A tied head may have its table's name, and Keras numbers its layers on across models."""
        tables = {movement.name for movement in movements if movement.operation == "table"}
        for movement in movements:
            if movement.operation == "matrix" and movement.name in tables:
                movement.name += " (tied)"
        self._names = self._names or [movement.name for movement in movements]
        if self.settings["framework"] == "keras" and len(movements) == len(self._names):
            for movement, name in zip(movements, self._names, strict=True):
                movement.name = name
        return movements

    def _learner(self, width: int, trial: int) -> Learner:
        if self._last() is not None:  # a cycle of references keeps the last model alive
            gc.collect()
        seed = self._setup.seed + trial
        with building(seed, watched=False), as_input_error(lambda: f"at width {width:,}"):
            found = self._build(width)
        model, inputs, optimizer = _parts(found, self.title)
        if optimizer is not None and self._chosen:
            raise InputError(
                f"{quoted(self.title, 200)} returns its own optimizer, so leave out --optimizer "
                "and --lr"
            )
        learner = learner_of(model, inputs, optimizer, replace(self._setup, seed=seed))
        self._last, self._bytes[width] = weakref.ref(model), learner.bytes
        self._on_host = learner.settings["device"].startswith("cpu")
        return learner

    def _require_room(self, copies: int) -> None:
        """Past the memory, Linux kills a process rather than fail an allocation.

        So the widest model's size is foreseen, as a·width² + b·width through the last two built.
        """
        widest, room = self._widths[-1], available_memory()
        narrow, *wider = sorted(self._bytes)[-2:]
        if not wider and copies * self._bytes[narrow] * (self._widths[1] / narrow) ** 2 < room:
            return
        if not wider:  # the second width itself may be too wide to try
            with _within_memory(2 * narrow):
                self._learner(2 * narrow, 0)
        wide = max(self._bytes)
        low, high = (self._bytes[width] / width for width in (narrow, wide))
        needed = copies * widest * (high + max(0, high - low) * (widest - wide) / (wide - narrow))
        if needed > room:
            raise TooLargeError(
                f"width {widest:,} needs about {megabytes(needed)} of memory with the optimizer's "
                f"state, past the limit of {megabytes(room)} here; choose narrower --widths"
            )


def _by_width(build: object, label: str) -> Callable[[int], object]:
    """The width goes to an argument of that name, else to the first."""
    if callable(build) and not is_model(build):
        try:
            signature = inspect.signature(build)
            named = signature.parameters.get("width")
            if named and named.kind != named.POSITIONAL_ONLY:
                signature.bind(width=1)
                return lambda width: build(width=width)
            signature.bind(1)
            return build
        except (TypeError, ValueError):
            pass
    raise InputError(
        f"{quoted(label, 200)} must be a function that takes the width and needs nothing else, as "
        "in `def build(width): return model, inputs`"
    )


def _parts(found: object, label: str) -> tuple[object, object, object]:
    match found:
        case _ if is_model(found):
            return found, None, None
        case (model, inputs) if is_model(model):
            return model, inputs, None
        case (model, inputs, optimizer) if is_model(model):
            return model, inputs, optimizer
    raise InputError(
        f"{quoted(label, 200)} gives {quoted(type(found).__name__)}, not (model, inputs) or "
        "(model, inputs, optimizer)"
    )


@contextmanager
def _within_memory(width: int) -> Iterator[None]:
    """Names the width if memory runs out, which some frameworks tell only in a message."""
    try:
        yield
    except (InputError, MemoryError) as error:
        cause = error.__cause__ or error
        if not _OUT_OF_MEMORY.search(f"{type(cause).__name__} {cause}"):
            raise
        raise TooLargeError(
            f"width {width:,} does not fit in memory; choose narrower --widths or a smaller batch"
        ) from None
