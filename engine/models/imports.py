"""Acts on a package once the user's code has imported it, and never imports it first."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


@contextmanager
def after_import(package: str, call: Callable[[], object]) -> Iterator[None]:
    if sys.modules.get(package):
        call()
    sys.meta_path.insert(0, finder := _AfterImport(package, call))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _AfterImport:
    """A finder for `sys.meta_path` that calls a function once a package has been imported."""

    def __init__(self, package: str, call: Callable[[], object]) -> None:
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
