"""Runs the code that builds a model under a seed, without knowing which framework it will use."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from ..errors import InputError
from .adapter import adapter_of
from .common import seeds
from .trace import Write

Authorship = Callable[[Any], dict[str, Write]]
"""Given a model that has just been built, tells which line wrote each parameter."""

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
def building(seed: int, watched: bool = True) -> Iterator[Authorship]:
    """PyTorch's generator is seeded, and its writes are `watched`, from when it is imported."""
    authors: list[Authorship] = []
    with ExitStack() as undo:

        def watch_torch() -> None:
            with seeds.kept():  # the user's code may have drawn from them, or seeded them
                adapter = import_module(".pytorch.subject", __package__)
                authors.append(undo.enter_context(adapter.building(seed, watched)))

        def authorship(model: Any) -> dict[str, Write]:
            return authors[0](model) if authors and adapter_of(model) == "pytorch" else {}

        undo.enter_context(seeds.seeded(seed))
        if sys.modules.get("torch"):
            watch_torch()
        else:
            sys.meta_path.insert(0, finder := _AfterImport("torch", watch_torch))
            undo.callback(sys.meta_path.remove, finder)
        try:
            yield authorship
        except InputError as error:
            raise _explained(error) from error.__cause__


def _explained(error: InputError) -> InputError:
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


class _AfterImport:
    """A finder for `sys.meta_path` that calls a function once a package has been imported."""

    def __init__(self, package: str, call: Callable[[], None]) -> None:
        self._package, self._call, self._searching = package, call, False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._package or self._searching:
            return None
        self._searching = True  # so that the search goes on to the other finders
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_call(module: ModuleType) -> None:
                execute(module)
                self._call()

            spec.loader.exec_module = execute_and_call  # type: ignore[method-assign]
        return spec
