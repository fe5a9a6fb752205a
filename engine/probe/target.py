"""`model.py:build` or `package.module:build`: finds the user's model and runs their builder."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from ..errors import InputError, quoted, unknown
from .adapter import is_model, require_framework
from .user_errors import as_input_error


@dataclass(frozen=True)
class Target:
    text: str


@contextmanager
def built(named: Target, seed: int) -> Iterator[tuple[object, object]]:
    """The model, and its inputs if the builder returns some. Its folder stays importable."""
    target = named.text
    place, _, attribute = target.rpartition(":")
    if not (place and all(part.isidentifier() for part in attribute.split("."))):
        raise InputError(
            f"target {quoted(target, 200)} is not like model.py:build or package.module:build"
        )
    with ExitStack() as undo:
        undo.callback(setattr, sys, "path", sys.path)
        undo.callback(setattr, sys, "argv", sys.argv)
        sys.path, sys.argv = [str(Path.cwd()), *sys.path], [place]  # our flags are not theirs
        require_framework()
        with importlib.import_module(".pytorch.restore", __package__).seeded(seed):
            is_module = all(part.isidentifier() for part in place.split("."))
            found: object = (
                _imported(place) if is_module and not place.endswith(".py") else _run(place, undo)
            )
            for part in attribute.split("."):
                with as_input_error(lambda: f"in {quoted(target, 200)}"):
                    if not hasattr(found, part):
                        raise _no_attribute(found, part, place)
                    found = getattr(found, part)
            if callable(found) and not is_model(found):
                with as_input_error(lambda: f"in {attribute}()"):
                    found = found()
        yield _model_and_inputs(found, target)


def _imported(name: str) -> ModuleType:
    with as_input_error(lambda: f"while {name} was imported"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise InputError(
                f"there is no module {quoted(name)} here or installed; for a file, write its path "
                "with .py"
            ) from None


def _run(place: str, undo: ExitStack) -> ModuleType:
    try:
        path = Path(place).expanduser().absolute()
        source = path.read_bytes() if path.suffix == ".py" else None
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", "it is not a path")
        raise InputError(f"cannot read {quoted(place, 200)}: {reason}") from None
    if source is None:
        raise InputError(
            f"{quoted(place, 200)} is not a .py file; check runs the code that builds a model, "
            "and `initx inspect` reads checkpoints"
        )
    # Dataclasses and transformers look a class's module up by name.
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_checked"
    module = sys.modules[name] = ModuleType(name)
    undo.callback(sys.modules.pop, name, None)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))
    with as_input_error(lambda: f"while {quoted(place, 200)} was imported"):
        exec(compile(source, path, "exec"), vars(module))
    return module


def _no_attribute(owner: object, name: str, place: str) -> InputError:
    home = getattr(owner, "__name__", None)
    own = [
        key
        for key, value in getattr(owner, "__dict__", {}).items()
        if is_model(value) or getattr(value, "__module__", None) == home
    ]
    nothing = "" if 0 < len(own) < 10 else "name a function that returns the model"
    return unknown(f"name in {quoted(place, 200)}:", name, own, nothing)


def _model_and_inputs(found: object, target: str) -> tuple[object, object]:
    match found:
        case _ if is_model(found):
            return found, None
        case (model, inputs) if is_model(model):
            return model, inputs
    raise InputError(
        f"{quoted(target, 200)} gives {quoted(type(found).__name__)}, not a torch.nn.Module or "
        "a pair (module, inputs)"
    )
