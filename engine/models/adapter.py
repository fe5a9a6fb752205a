"""What initx asks of a framework, and how it finds the adapter for a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from ..arrays import Array
from ..checkpoints.readers.stored import Stored
from ..errors import InputError, quoted
from ..notation.data import Data
from .common.practice import Practice, Schedule
from .plan import Plan
from .step import Feed, Step
from .trace import Objective, Trace
from .updates import Learner

if TYPE_CHECKING:
    from .pytorch.weights import Weights

_ADAPTERS = {
    ("keras", "Layer"): "keras",
    ("torch", "Module"): "pytorch",
    ("flax", "Module"): "jax",
    ("equinox", "Module"): "jax",
}
"""The adapter for the package and the name of a model's class, or of one of its bases. Keras
comes first, as its layers are also modules of the backend that they run on."""

MODELS = "a torch.nn.Module or a model of Keras, Flax or Equinox"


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
    step: Step = field(default_factory=Step)
    weights: "Weights | None" = None
    """What has the values of a model on the meta device."""


class Subject(Protocol):
    """A model with its inputs. No method leaves the model changed."""

    @property
    def settings(self) -> dict[str, Any]:
        """`framework`, `input_shape`, `input_dtype`, `device`, and `optimizer` if it has one."""

    @property
    def notes(self) -> tuple[str, ...]: ...

    @property
    def feed(self) -> Feed[Any]: ...

    def trace(self, seed: int, code: str | None = None, histograms: bool = False) -> Trace:
        """One pass forward and one back. With `code`, through a copy on which it has been run."""

    def practise(
        self, seed: int, schedule: Schedule, objective: Objective, code: str | None
    ) -> Practice:
        """Trains a copy, after running `code` on it."""

    def values(self) -> list[Array]:
        """Those of each input. One that has no plain values is empty."""

    def probe(self, values: Sequence[Array]) -> list[tuple[str, Array]]:
        """What the modules put out, in order, for inputs with these values."""

    def code(self, plan: Plan, trace: Trace) -> str:
        """Statements that carry out the plan on `model`."""

    def altered(self, code: str) -> set[str]:
        """The parameters and buffers whose values `code` changes on a copy."""


class Listing(Protocol):
    """A model as named parameters. No method leaves the model changed."""

    @property
    def framework(self) -> str: ...

    @property
    def tensors(self) -> Sequence[Stored]:
        """Each has a layout, and a role where the model tells one."""

    @property
    def ordered(self) -> bool:
        """Whether they are in the order of definition, and not in that of the alphabet."""

    def code(self, plan: Plan) -> str: ...

    def after(self, code: str) -> Sequence[Stored]:
        """The tensors of a copy on which the code has been run."""


class ModelListing(Listing, Protocol):
    def unrun(self) -> Trace:
        """All that is known of it without a pass."""


def is_model(value: object) -> bool:
    return adapter_of(value) is not None


def is_meta(model: Any) -> bool:
    """Whether it is on PyTorch's meta device. A vector that `torch.Tensor` made may not be."""
    parameters = list(model.parameters()) if adapter_of(model) == "pytorch" else []
    on_meta = any(p.is_meta for p in parameters)
    return on_meta and all(p.is_meta or p.ndim < 2 for p in parameters)


def subject_of(model: object, inputs: object, setup: Setup) -> Subject:
    if not is_model(model):
        raise InputError(
            f"check takes {MODELS}, or a function that builds one, not "
            f"{quoted(type(model).__name__)}"
        )
    subject: Subject = _part(model, "subject").subject(model, inputs, setup)
    return subject


def listing_of(model: object, inputs: object, setup: Setup) -> ModelListing:
    """A model's parameters. It needs inputs only if they are what gives it its shapes."""
    listing: ModelListing = _part(model, "listing").listing(model, inputs, setup)
    return listing


def learner_of(model: object, inputs: object, optimizer: object, setup: Setup) -> Learner:
    """What `scale` trains, which changes the model. `optimizer` is the user's own, or None."""
    learner: Learner = _part(model, "learner").learner(model, inputs, optimizer, setup)
    return learner


def adapter_of(value: object) -> str | None:
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__}
    return next((name for base, name in _ADAPTERS.items() if base in bases), None)


def _part(model: object, name: str) -> Any:
    """A module of the model's adapter. Importing it loads the framework."""
    return import_module(f".{adapter_of(model)}.{name}", __package__)
