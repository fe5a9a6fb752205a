"""Puts a model and the random generators back as they were, after a measurement.

A deep copy would double the memory, fails on many models, and leaves closures pointing at the
original. So the model itself runs, and whatever the run may change is put back afterwards.
"""

import copy
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.grad_mode import _unsafe_preserve_version_counter
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from ..adapter import adapter_of
from ..common import seeds
from .eager import Checkpoints, eager
from .functions import RECURRENT, name_of, written
from .mirror import Mirror
from .values import storage_of

_CONTAINERS, _SEQUENCES = (dict, list, set), (dict, list, tuple)
_INERT = {int, float, bool, str, set, type(None)}
"""The types of attribute that hold neither a tensor nor a generator."""


@contextmanager
def seeded(seed: int, devices: Iterable[torch.device] = ()) -> Iterator[None]:
    """Seeds the global generators of Python, numpy and PyTorch, and restores them after.

    Every accelerator is seeded. Those in use, and `devices`, are restored.
    """
    in_use = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)  # type: ignore[no-untyped-call]
    with ExitStack() as undo:
        undo.enter_context(seeds.seeded(seed))
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        for device in {*devices, *(torch.device("cuda", index) for index in in_use)}:
            if device.type != "cpu":
                backend = torch.get_device_module(device)
                undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)
        torch.manual_seed(seed)
        yield


@contextmanager
def restored(
    model: nn.Module, device: torch.device | None, copied: Iterable[Tensor] = ()
) -> Iterator["Guard"]:
    """Moves the model to `device`, if one is given, and some parameters onto copies.

    It yields the mode that each forward pass is to run under.
    """
    with ExitStack() as undo:
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        # Under a caller's autocast, the narrow copies of the weights outlive a pass.
        torch.clear_autocast_cache()
        undo.callback(torch.clear_autocast_cache)
        if isinstance(model, Mirror):
            undo.enter_context(model.scope())
        guard = Guard(undo, device)
        undo.enter_context(eager(guard.checkpoints))
        copies = [parameter for parameter in copied if not is_lazy(parameter)]
        guard.shelter(model, copies)
        undo.enter_context(register_module_forward_pre_hook(guard.meet))
        memo: dict[int, Any] = {}  # so that parameters which share memory still do
        for parameter in copies:
            parameter.data = copy.deepcopy(parameter.data, memo)
        yield guard


class Guard(TorchFunctionMode):
    """Saves what a pass may change: modules at first sight, and tensors just before a write.

    It also undoes two side effects of measuring, which matter on a GPU only.
    """

    def __init__(self, undo: ExitStack, device: torch.device | None) -> None:
        self.checkpoints = Checkpoints()
        self._undo, self._device, self._thread = undo, device, threading.get_ident()
        self._unsaved: dict[int, list[Tensor]] = {}
        self._sheltered: dict[int, object] = {}
        self._stand_ins: dict[int, Any] = {}

    def meet(self, module: nn.Module, args: object) -> None:
        """A module that only a plain list or a closure holds first shows when it is called."""
        stranger = id(module) not in self._sheltered and threading.get_ident() == self._thread
        if stranger and adapter_of(module) == "pytorch":
            with torch._C.DisableTorchFunction():
                self.shelter(module)

    def shelter(self, root: nn.Module, others: Iterable[Tensor] = ()) -> None:
        modules = self._unseen(root.modules())
        parameters = self._unseen(p for p in (*root.parameters(), *others) if not is_lazy(p))
        held = [value for module in modules for value in vars(module).values()]
        containers = [value for value in held if isinstance(value, _CONTAINERS)]
        filled = [value for value in containers if value]
        self._undo.callback(
            _put_back,
            [(module, type(module)) for module in modules],  # a lazy module changes its class
            [(x, _contents(x)) for x in (*map(vars, modules), *filled)],
            [value for value in containers if not value],
            [(p, p.data, p.grad, p.requires_grad) for p in parameters],
        )
        for module in modules:
            _stand_in(module, self._device, self._stand_ins)
            if isinstance(module, nn.DataParallel):  # or replicas would run on other threads
                module.device_ids = []
        tables = {id(x) for module in modules for x in _tables(module)}
        for value in [*parameters, *held]:
            if type(value) in _INERT or id(value) in tables:
                continue
            if isinstance(value, _SEQUENCES):
                for part in value.values() if isinstance(value, dict) else value:
                    self._save(part)
            else:
                self._save(value)
        for parameter in parameters:
            parameter.grad = None
            if self._device:
                parameter.data = parameter.data.to(self._device)

    def _unseen(self, objects: Iterable[Any]) -> list[Any]:
        unseen = {id(x): x for x in objects if id(x) not in self._sheltered}
        self._sheltered |= unseen
        return list(unseen.values())

    def _save(self, value: object) -> None:
        if isinstance(value, Tensor) and (storage := storage_of(value)):
            self._unsaved.setdefault(storage, []).append(value.data)
            # A graph that waits for its backward pass refuses a tensor whose count has moved.
            if not value.is_inference():
                self._undo.enter_context(_unsafe_preserve_version_counter(value))
        elif isinstance(value, torch.Generator):
            self._undo.callback(value.set_state, value.get_state())
        elif isinstance(value, np.random.RandomState):
            self._undo.callback(value.set_state, value.get_state(legacy=False))
        elif isinstance(value, np.random.Generator):
            self._undo.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
        elif type(value) is random.Random:
            self._undo.callback(value.setstate, value.getstate())

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, name_of(func)
        if name == "_pack_padded_sequence":  # its lengths were moved along with the other inputs
            args = (args[0], args[1].cpu(), *args[2:])
        elif name in RECURRENT:
            # cuDNN has a backward pass in training mode only, which without dropout is the same.
            at = 5 if isinstance(args[3], bool) else 6
            args = (*args[:at], args[at] * args[at + 1], True, *args[at + 2 :])
        if kwargs.get("generator") and self._unseen([kwargs["generator"]]):
            self._save(kwargs["generator"])
        for target in written(name, args, kwargs):
            for tensor in self._unsaved.pop(storage_of(target), ()):
                self._undo.callback(tensor.copy_, tensor.clone())
        return func(*args, **kwargs)


def _contents(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, dict) else container)


def _tables(module: nn.Module) -> tuple[object, ...]:
    return module._parameters, module._buffers, module._modules


def _put_back(
    classes: list[tuple[nn.Module, type]],
    containers: list[tuple[Any, list[Any]]],
    empty: list[Any],
    parameters: list[tuple[nn.Parameter, Tensor, Tensor | None, bool]],
) -> None:
    for module, kind in classes:
        object.__setattr__(module, "__class__", kind)
    for container, contents in containers:
        _refill(container, contents)
    for container in filter(None, empty):
        container.clear()
    for parameter, data, gradient, trainable in parameters:
        parameter.data = data
        parameter.grad = gradient
        parameter.requires_grad_(trainable)


def _refill(container: Any, contents: list[Any]) -> None:
    if isinstance(container, dict):
        if len(container) != len(contents) or any(
            container.get(k, contents) is not v for k, v in contents
        ):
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
