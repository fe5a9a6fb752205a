"""Puts a model and the random generators back as they were, after a measurement.

A deep copy would double the memory, fails on many models, and leaves closures pointing at the
original. So the model itself runs, and whatever the run may change is put back afterwards.
"""

import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import CheckpointFunction

from .functions import name_of, written
from .values import storage_of


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seeds the global generators of Python, numpy and PyTorch, and restores them after."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if device and device.type != "cpu":
            backend = torch.get_device_module(device)
            undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


@contextmanager
def restored(model: nn.Module, device: torch.device | None, copied: bool = False) -> Iterator[None]:
    """Moves the model to `device`, if one is given. With `copied`, onto copies of its weights."""
    with ExitStack() as undo:
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        undo.enter_context(_eager())
        parameters = [parameter for parameter in model.parameters() if not is_lazy(parameter)]
        loose = [v for m in model.modules() for v in vars(m).values() if isinstance(v, Tensor)]
        guard = _WriteGuard([parameter.data for parameter in parameters] + loose, undo)
        stand_ins: dict[int, Any] = {}
        for module in model.modules():
            _remember(module, undo)
            _stand_in(module, device, stand_ins)
        for parameter in parameters:
            undo.callback(
                _put_back, parameter, parameter.data, parameter.grad, parameter.requires_grad
            )
            parameter.grad = None
            parameter.data = parameter.data.to(device, copy=copied)
        with guard:
            yield


def _remember(module: nn.Module, undo: ExitStack) -> None:
    """Its class, which a lazy module changes, its attributes, and what its containers hold."""
    undo.callback(object.__setattr__, module, "__class__", type(module))
    for container in (vars(module), *vars(module).values()):
        if isinstance(container, dict | list | set):
            contents = list(container.items() if isinstance(container, dict) else container)
            undo.callback(_refill, container, contents)


def _refill(container: Any, contents: list[Any]) -> None:
    if isinstance(container, dict):
        if [(k, id(v)) for k, v in container.items()] != [(k, id(v)) for k, v in contents]:
            container.clear()
            container.update(contents)
    elif list(map(id, container)) != list(map(id, contents)):
        container.clear()
        (container.extend if isinstance(container, list) else container.update)(contents)


def _stand_in(module: nn.Module, device: torch.device | None, made: dict[int, Any]) -> None:
    """Copies take the place of buffers, which a pass updates, and of what is still lazy."""
    tables: tuple[dict[str, Any], ...] = (module._parameters, module._buffers)
    for table in tables:
        for name, tensor in table.items():
            if tensor is None or (table is module._parameters and not is_lazy(tensor)):
                continue
            if id(tensor) not in made and is_lazy(tensor):
                lazy: Any = type(tensor)
                made[id(tensor)] = lazy(tensor.requires_grad, device or tensor.device, tensor.dtype)
            elif id(tensor) not in made:
                made[id(tensor)] = tensor.detach().to(device, copy=True)
            table[name] = made[id(tensor)]


def _put_back(parameter: Tensor, data: Tensor, gradient: Tensor | None, trainable: bool) -> None:
    parameter.data = data
    parameter.grad = gradient
    parameter.requires_grad_(trainable)


class _WriteGuard(TorchFunctionMode):
    """Saves a tensor just before the model writes to it, as a max-norm embedding does."""

    def __init__(self, tensors: Iterable[Tensor], undo: ExitStack) -> None:
        self._undo = undo
        self._unsaved: dict[int, list[Tensor]] = {}
        for tensor in tensors:
            if storage_of(tensor):
                self._unsaved.setdefault(storage_of(tensor), []).append(tensor.data)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        for target in written(name_of(func), args, kwargs):
            for tensor in self._unsaved.pop(storage_of(target), ()):
                self._undo.callback(tensor.copy_, tensor.clone())
        return func(*args, **kwargs)


@contextmanager
def _eager() -> Iterator[None]:
    """Compiled code and reentrant checkpoints hide their layers, and compute the same without."""
    with ExitStack() as undo:
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        checkpoint: Any = CheckpointFunction
        checkpoint.apply = staticmethod(lambda run, preserve_rng_state, *args: run(*args))
        undo.callback(delattr, checkpoint, "apply")
        yield
