"""`model.py:build` or `package.module:build`: finds the user's model and runs their builder."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..errors import InputError, quoted, unknown
from .adapter import MODELS, is_meta, is_model
from .building import building
from .user_errors import as_input_error
from .writes import Write

if TYPE_CHECKING:
    from .pytorch.weights import Weights

_PACKAGE = "_initx_target"
_PARTS = ("inputs", "data", "loss", "optimizer")


@dataclass(frozen=True)
class Target:
    text: str


@dataclass(frozen=True, eq=False)
class Built:
    label: str
    model: object
    inputs: object = None
    writes: Mapping[str, Write] = field(default_factory=dict)
    step: Mapping[str, object] = field(default_factory=dict)
    """Any of `data`, `loss` and `optimizer` that came with it."""
    gaps: Mapping[str, float] = field(default_factory=dict)
    """The share that nothing wrote, of each parameter and buffer that has any."""
    weights: "Weights | None" = None
    """What has its values, if it came on the meta device."""

    @property
    def notes(self) -> tuple[str, ...]:
        return self.weights.notes if self.weights else ()


@dataclass(frozen=True)
class Starting:
    """How a model on the meta device is to get its values."""

    init_with: object = None
    passes: bool = True
    """Whether a signal is to pass through it."""
    progress: Callable[[float], None] = lambda share: None
    """Is told what share of the model each draw is."""
    admit: Callable[[Mapping[str, object]], None] = lambda parts: None
    """Is first shown what came with the model, and may refuse it."""

    def require_used(self, meta: bool) -> None:
        if self.init_with is not None and not meta:
            raise InputError("--init-with is for a model whose parameters are on the meta device")


@contextmanager
def built(source: object, seed: int, starting: Starting) -> Iterator[Built]:
    """The model of a Target or a builder, which run under the seed, or a model as it is."""
    builds = isinstance(source, Target) or (callable(source) and not is_model(source))
    label = getattr(source, "__name__", "build") if builds else type(source).__name__
    label = source.text if isinstance(source, Target) else label
    if not (builds or is_meta(source)):
        yield Built(label, source)
        return
    with ExitStack() as undo:
        with building(seed) as ledger_of:
            found = find(label, undo) if isinstance(source, Target) else source
            if callable(found) and not is_model(found):
                with as_input_error(lambda: f"in {label.rpartition(':')[2]}()"):
                    found = found()
            parts: dict[str, Any] = _parts(found, label)
            model, weights = parts.pop("model"), None
            if (ledger := ledger_of(model)) and is_meta(model):
                from .pytorch.meta.starting import started

                starting.admit(parts)
                how: Any = starting.init_with
                how = function_at(how, undo) if isinstance(how, str) and ":" in how else how
                weights = started(model, how, ledger, undo, starting.progress, starting.passes)
        writes, gaps = (ledger.of(model), ledger.gaps(model, weights)) if ledger else ({}, {})
        yield Built(label, model, parts.pop("inputs", None), writes, parts, gaps, weights)


def function_at(target: str, undo: ExitStack) -> Callable[..., object]:
    """A file that has been run already, as the model's own has, is not run again."""
    place, _, name = target.rpartition(":")
    path = Path(os.path.expanduser(place)).absolute()  # noqa: PTH111
    spaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    known = (x for x in spaces if isinstance(x.get("__file__"), str))
    function = next((x for x in known if Path(x["__file__"]).absolute() == path), {}).get(name)
    if not callable(function := function or find(target, undo)) or is_model(function):
        raise InputError(f"{quoted(target, 200)} is not a function of the model")
    return function  # type: ignore[no-any-return]


def find(target: str, undo: ExitStack) -> object:
    """The target's folder stays importable until `undo` ends."""
    place, _, attribute = target.rpartition(":")
    if not (place and all(part.isidentifier() for part in attribute.split("."))):
        raise InputError(
            f"target {quoted(target, 200)} is not like model.py:build or package.module:build"
        )
    undo.callback(setattr, sys, "path", sys.path)
    undo.callback(setattr, sys, "argv", sys.argv)
    sys.path, sys.argv = [str(Path.cwd()), *sys.path], [place]  # our flags are not theirs
    is_module = all(part.isidentifier() for part in place.split(".")) and not place.endswith(".py")
    found: object = _imported(place) if is_module else _run(place, undo)
    for part in attribute.split("."):
        with as_input_error(lambda: f"in {quoted(target, 200)}"):
            if not hasattr(found, part):
                raise _no_attribute(found, part, place)
            found = getattr(found, part)
    return found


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
    module.__package__ = _package_of(path, undo)
    sys.path.insert(0, str(path.parent))
    with as_input_error(lambda: f"while {quoted(place, 200)} was imported"):
        exec(compile(source, path, "exec"), vars(module))
    return module


def _package_of(path: Path, undo: ExitStack) -> str:
    """The package that a file's relative imports start from, under a name that is surely free."""
    top = path.parent
    while top != top.parent and (
        (top.parent / "__init__.py").exists() or Path.cwd() in top.parent.parents
    ):
        top = top.parent
    spec = ModuleSpec(_PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(top.parent)]
    sys.modules[_PACKAGE] = module_from_spec(spec)
    undo.callback(lambda: [sys.modules.pop(n) for n in list(sys.modules) if n.startswith(_PACKAGE)])
    # A package that is importable keeps its name, or its modules would be loaded twice.
    names = path.parent.relative_to(top.parent).parts
    return ".".join(
        names if top.parent == Path.cwd() and top.name not in sys.modules else (_PACKAGE, *names)
    )


def _no_attribute(owner: object, name: str, place: str) -> InputError:
    home = getattr(owner, "__name__", None)
    own = [
        key
        for key, value in getattr(owner, "__dict__", {}).items()
        if is_model(value) or getattr(value, "__module__", None) == home
    ]
    nothing = "" if 0 < len(own) < 10 else "name a function that returns the model"
    return unknown(f"name in {quoted(place, 200)}:", name, own, nothing)


def _parts(found: object, target: str) -> dict[str, object]:
    match found:
        case _ if is_model(found):
            return {"model": found}
        case (model, inputs) if is_model(model):
            return {"model": model, "inputs": inputs}
        case {"model": model, **others} if is_model(model):
            for key in others.keys() - _PARTS:
                raise unknown(f"key from {quoted(target, 200)}:", key, _PARTS)
            return {"model": model} | {str(key): part for key, part in others.items()}
    raise InputError(
        f"{quoted(target, 200)} gives {quoted(type(found).__name__)}, not {MODELS}, or "
        'a pair (model, inputs), or a dict with a "model"'
    )
