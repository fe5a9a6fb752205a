"""Puts a model and the random generators back as they were, after a measurement.

A deep copy would double the memory, fails on many models, and leaves closures pointing at the
original. So the model itself runs, and whatever the run may change is put back afterwards.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import CheckpointFunction

from ..common import seeds
from .functions import RECURRENT, name_of, written
from .values import storage_of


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
    model: nn.Module, device: torch.device | None, copied: bool = False
) -> Iterator[TorchFunctionMode]:
    """Moves the model to `device`, if one is given. With `copied`, onto copies of its weights.

    It yields the mode that each forward pass is to run under.
    """
    with ExitStack() as undo:
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        undo.enter_context(_eager())
        # Under a caller's autocast, the narrow copies of the weights outlive a pass.
        torch.clear_autocast_cache()
        undo.callback(torch.clear_autocast_cache)
        modules = list(model.modules())
        parameters = [parameter for parameter in model.parameters() if not is_lazy(parameter)]
        held = [value for module in modules for value in vars(module).values()]
        loose = [value for value in held if isinstance(value, Tensor)]
        containers = [*map(vars, modules), *(v for v in held if isinstance(v, dict | list | set))]
        undo.callback(
            _put_back,
            [(module, type(module)) for module in modules],  # a lazy module changes its class
            [(x, list(x.items() if isinstance(x, dict) else x) if x else []) for x in containers],
            [(p, p.data, p.grad, p.requires_grad) for p in parameters],
        )
        guard = _Guard([*parameters, *loose], undo)
        stand_ins: dict[int, Any] = {}
        for module in modules:
            _stand_in(module, device, stand_ins)
        for parameter in parameters:
            parameter.grad = None
            if device or copied:
                parameter.data = parameter.data.to(device, copy=copied)
        yield guard


def _put_back(
    classes: list[tuple[nn.Module, type]],
    containers: list[tuple[Any, list[Any]]],
    parameters: list[tuple[nn.Parameter, Tensor, Tensor | None, bool]],
) -> None:
    for module, kind in classes:
        object.__setattr__(module, "__class__", kind)
    for container, contents in containers:
        if container or contents:
            _refill(container, contents)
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


class _Guard(TorchFunctionMode):
    """Saves a tensor just before the model writes to it, as a max-norm embedding does.

    It also undoes two side effects of measuring, which matter on a GPU only.
    """

    def __init__(self, tensors: Iterable[Tensor], undo: ExitStack) -> None:
        self._undo = undo
        self._unsaved: dict[int, list[Tensor]] = {}
        for tensor in tensors:
            if storage := storage_of(tensor):
                self._unsaved.setdefault(storage, []).append(tensor.data)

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
        for target in written(name, args, kwargs):
            for tensor in self._unsaved.pop(storage_of(target), ()):
                self._undo.callback(tensor.copy_, tensor.clone())
        return func(*args, **kwargs)


@contextmanager
def _eager() -> Iterator[None]:
    """Compiled code, reentrant checkpoints and `torch.cond` hide layers, and need not."""
    with ExitStack() as undo:
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        checkpoint: Any = CheckpointFunction
        checkpoint.apply = staticmethod(lambda run, preserve_rng_state, *args: run(*args))
        undo.callback(delattr, checkpoint, "apply")
        undo.callback(setattr, torch, "cond", torch.cond)
        torch.cond = _cond
        yield


def _cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return (true_fn if pred else false_fn)(*operands)
