"""Runs the code that builds a model under a seed, without knowing which framework it will use."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from ..errors import InputError
from .adapter import adapter_of
from .common import seeds
from .imports import after_import

if TYPE_CHECKING:
    from .pytorch.ledger import Ledger

OTHER_BACKEND = "put KERAS_BACKEND=jax or KERAS_BACKEND=torch before the command"
"""A model's code is the same on every backend of Keras."""

_INSTALLS = {
    "torch": ("PyTorch", 'in the initx checkout, run: pip install ".[torch]"'),
    "jax": ("JAX", 'in the initx checkout, run: pip install ".[jax]"'),
    "keras": ("Keras", 'in the initx checkout, run: pip install ".[keras,jax]"'),
    "flax": ("Flax", "run: pip install flax"),
    "equinox": ("Equinox", "run: pip install equinox"),
}


@contextmanager
def building(seed: int, watched: bool = True) -> Iterator[Callable[[object], "Ledger | None"]]:
    """PyTorch's generator is seeded, and its writes are `watched`, from when it is imported.

    It yields what gives the ledger for a model, if there is one.
    """
    ledgers: list[Ledger] = []
    with ExitStack() as undo:

        def watch_torch() -> None:
            with seeds.kept():  # the user's code may have drawn from them, or seeded them
                adapter = import_module(".pytorch.subject", __package__)
                ledgers.append(undo.enter_context(adapter.building(seed, watched)))

        undo.enter_context(seeds.seeded(seed))
        undo.enter_context(after_import("torch", watch_torch))
        try:
            yield lambda model: ledgers[0] if ledgers and adapter_of(model) == "pytorch" else None
        except InputError as error:
            raise explained(error) from error.__cause__


def explained(error: InputError) -> InputError:
    """A framework that is missing is no mistake in the user's code."""
    cause = error.__cause__
    if not isinstance(cause, ModuleNotFoundError):
        return error
    package = (cause.name or "").partition(".")[0]
    frames = traceback.walk_tb(cause.__traceback__)
    if package == "tensorflow" and any(f.f_globals.get("__name__") == "keras" for f, _ in frames):
        return InputError(f"Keras is set to run on TensorFlow, which is missing; {OTHER_BACKEND}")
    if package in _INSTALLS and not sys.modules.get(package):
        name, remedy = _INSTALLS[package]
        return InputError(f"the model needs {name}, which is not installed; {remedy}")
    return error
