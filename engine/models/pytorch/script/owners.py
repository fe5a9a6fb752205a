"""Finds the model that a script's passes belong to, and what the script calls it."""

import gc
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.optim import Optimizer

from ...user_errors import is_installed
from ..recording.watchers import unregistered

Kind = TypeVar("Kind")

_WRAPPERS = {"OptimizedModule", "DataParallel", "DistributedDataParallel"}


def is_wrapper(module: object) -> bool:
    """Whether it only runs another module, in a way that is of no concern here."""
    return type(module).__name__ in _WRAPPERS


def _alive(kind: type[Kind]) -> list[Kind]:
    return [x for x in gc.get_objects() if issubclass(type(x), kind)]


def held() -> dict[int, Tensor]:
    """The tensors that any optimizer holds, whether or not it has taken a step, by their ids."""
    groups = (group for x in _alive(Optimizer) for group in getattr(x, "param_groups", ()))
    return {id(tensor): tensor for group in groups for tensor in group["params"]}


def variables() -> dict[int, str]:
    """The names that the script's running code has for modules and tensors, by their ids.

    The outermost and earliest name counts, and not an argument's or a loop's.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    own = [frame for frame in frames if not is_installed(frame.f_code.co_filename)][::-1]
    scopes: list[Mapping[str, Any]] = [
        x for frame in own for x in (frame.f_locals, frame.f_globals)
    ]
    scopes += [vars(x["self"]) for x in scopes if hasattr(x.get("self"), "__dict__")]
    found: dict[int, str] = {}
    for name, value in (item for scope in scopes for item in list(scope.items())):
        while is_wrapper(value):
            value = next(value.children())
        if issubclass(type(value), nn.Module | Tensor) and name != "self":
            found.setdefault(id(value), name)
    return found


def model_of(
    modules: Collection[nn.Module], tensors: Iterable[Tensor], names: Mapping[int, str]
) -> tuple[nn.Module, str]:
    """One module that holds them all, and the same in the script's terms."""
    tensors = list(tensors)
    wanted = {*map(id, tensors), *(id(x) for x in modules if list(x.parameters()))}
    living = [x for x in _alive(nn.Module) if "_modules" in vars(x) and not is_wrapper(x)]
    children = {id(child) for module in living for child in module.children()}
    parts = {
        top: {*map(id, top.modules()), *map(id, top.parameters())}
        for top in living
        if id(top) not in children
    }
    roots: list[Any] = []
    while parts:
        top = max(parts, key=lambda top: (len(parts[top] & wanted), -len(parts[top])))
        if wanted.isdisjoint(parts[top]):
            break
        roots.append(top)
        wanted -= parts.pop(top)
    roots += (tensor for tensor in tensors if id(tensor) in wanted)
    if len(roots) == 1 and isinstance(roots[0], nn.Module):
        return roots[0], names.get(id(roots[0]), f"the {type(roots[0]).__name__}")
    holder, names = nn.Module(), dict(_paths(roots)) | dict(names)
    for number, root in enumerate(roots):
        name = names.get(id(root), type(root).__name__)
        name += f"_{number}" if hasattr(holder, name) else ""
        (holder._modules if isinstance(root, nn.Module) else holder._parameters)[name] = root
    return holder, f"a module that holds {', '.join([*holder._modules, *holder._parameters])}"


def _paths(roots: Sequence[object]) -> Iterator[tuple[int, str]]:
    """For the modules that another holds only in a plain list or dict, their ids and paths."""
    modules = [root for root in roots if isinstance(root, nn.Module)]
    paths = {id(p): path for root in modules for path, p in unregistered(root).items()}
    for module in modules:
        for name, parameter in module.named_parameters():
            if id(parameter) in paths:
                yield id(module), paths[id(parameter)].removesuffix(f".{name}")
