"""What the probe asks of a framework, and how it finds the adapter for a model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from ..errors import InputError, quoted
from ..notation.data import Data
from .plan import Plan
from .trace import Objective, Practice, Trace, Write

_ADAPTERS = {"torch": "pytorch"}
"""By the package that a model's class, or one of its bases, comes from."""

Authorship = Callable[[Any], dict[str, Write]]
"""Given a model that has just been built, tells which line wrote each parameter."""


@dataclass(frozen=True)
class Setup:
    """How a model is to be run, as the user's flags say."""

    input_shape: object = None
    vocabulary: object = None
    data: Data | None = None
    batch: object = None
    seed: int = 1
    mode: str = "train"
    device: object = None


class Subject(Protocol):
    """A model with its inputs. No method leaves the model changed."""

    @property
    def settings(self) -> dict[str, Any]:
        """`framework`, `input_shape`, `input_dtype` and `device`."""

    @property
    def notes(self) -> tuple[str, ...]: ...

    def trace(self, seed: int, code: str | None = None, histograms: bool = False) -> Trace:
        """One pass forward and one back. With `code`, through a copy on which it has been run."""

    def practise(
        self,
        seed: int,
        code: str | None,
        objective: Objective,
        steps: int,
        rate: float,
        step: Callable[[], None],
    ) -> Practice:
        """Trains a copy with Adam, after running `code` on it. It calls `step` after each step."""

    def code(self, plan: Plan, trace: Trace) -> str:
        """Statements that carry out the plan on `model`."""


def building(seed: int) -> AbstractContextManager[Authorship]:
    """For building a model under a seed. Raises InputError if PyTorch is missing."""
    try:
        import_module("torch")
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        state = "is not installed" if absent else f"does not load ({type(error).__name__})"
        raise InputError(
            f"check needs PyTorch, which {state}; in the initx checkout, run: "
            'pip install ".[torch]"'
        ) from None
    context: AbstractContextManager[Authorship] = _adapter("pytorch").building(seed)
    return context


def is_model(value: object) -> bool:
    return _adapter_of(value) is not None


def subject_of(model: object, inputs: object, setup: Setup) -> Subject:
    if (name := _adapter_of(model)) is None:
        raise InputError(
            "check takes a torch.nn.Module or a function that builds one, not "
            f"{quoted(type(model).__name__)}"
        )
    subject: Subject = _adapter(name).subject(model, inputs, setup)
    return subject


def _adapter_of(value: object) -> str | None:
    bases = (base for base in type(value).__mro__ if base.__name__ == "Module")
    return next(filter(None, (_ADAPTERS.get(b.__module__.partition(".")[0]) for b in bases)), None)


def _adapter(name: str) -> Any:
    return import_module(f".{name}.subject", __package__)
