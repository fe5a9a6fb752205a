"""Follows a forward pass: which module is running, and what each function is given and makes.

Hooks see the modules. A function mode sees the rest, and how it is all wired. What to make of that
is up to a subclass.
"""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch._C import DisableTorchFunction
from torch.nn.utils.parametrize import is_parametrized
from torch.overrides import TorchFunctionMode

from ...common.lapses import Lapses
from ...trace import OTHER_INPUTS
from .. import functions, losses
from ..values import tensors_in
from .flow import Flow, Invocation, Origin

_SET_REQUIRES_GRAD = Tensor.requires_grad.__set__  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class Frame:
    """One call of a module."""

    name: str
    leaf: bool
    """Whether it has no children."""


class Follower(TorchFunctionMode, ABC):
    def __init__(self, model: nn.Module, lapses: Lapses) -> None:
        self.flow, self._model, self._lapses = Flow(), model, lapses
        self._frames = [Frame("", leaf=False)]
        self._thread = threading.get_ident()
        self._threads: dict[str, set[int]] = defaultdict(set)

    @abstractmethod
    def _before(self, call: Invocation) -> None:
        """Takes what it needs before a call, which may work in place."""

    @abstractmethod
    def _after(self, call: Invocation) -> None:
        """Takes a call that has returned, once the flow knows its results."""

    def _entering(self, argument: Tensor) -> None:
        """Takes the first argument of a module, before that has a frame."""

    def _returned(self, frame: Frame, kind: str, output: object) -> None:
        """Takes what a module of the class `kind` has returned."""

    @property
    def frame(self) -> Frame:
        """The innermost module that has not returned: after an exception, the one that raised."""
        return self._frames[-1]

    @property
    def elsewhere(self) -> set[str]:
        """The modules that ran on other threads only, which a function mode does not reach."""
        return {name for name, threads in self._threads.items() if self._thread not in threads}

    @contextmanager
    def following(self, inputs: Sequence[Tensor]) -> Iterator[None]:
        self.flow.add_parameters(self._model)
        for tensor in inputs:
            self.flow[tensor] = Origin(frozenset({OTHER_INPUTS}), signal=True)
        with ExitStack() as hooks:
            for name, module in _modules(self._model):
                enter = partial(self._enter, name, bool(name) and not _children(module))
                hooks.callback(module.register_forward_pre_hook(enter).remove)
                hooks.callback(module.register_forward_hook(partial(self._leave, name)).remove)
            with self:
                yield

    def _enter(self, name: str, leaf: bool, module: nn.Module, args: object) -> None:
        self._threads[name].add(threading.get_ident())
        if threading.get_ident() == self._thread:
            with DisableTorchFunction():
                for tensor in tensors_in(args)[:1]:
                    self._lapses.attempt("a layer", name, self._entering, tensor)
            self._frames.append(Frame(name, leaf))

    def _leave(self, name: str, module: nn.Module, args: object, output: object) -> None:
        if threading.get_ident() != self._thread:
            return
        while (left := self._frames.pop()).name != name:
            pass  # the model caught an exception from a module that therefore never returned
        with DisableTorchFunction():
            self._lapses.attempt(
                "a layer", name, self._returned, left, type(module).__name__, output
            )

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, spelling, module = kwargs or {}, functions.name_of(func), self.frame.name
        if functions.is_query(func, spelling):
            return func(*args, **kwargs)
        if func == _SET_REQUIRES_GRAD and not args[0].is_leaf:
            return None  # it would be a leaf, had initx not asked for the input's gradient
        if spelling == "linear_cross_entropy":
            with self:
                return losses.unfused(*args, **kwargs)
        with DisableTorchFunction():  # initx's own work is no part of the pass
            name = spelling.strip("_")
            operands = functions.read(name, args, kwargs)
            origins = list(map(self.flow.carried, operands))
            call = Invocation(name, module, func, args, kwargs, operands, origins)
            self._lapses.attempt("a layer", module, self._before, call)
        result = func(*args, **kwargs)
        with DisableTorchFunction():
            call.results = tensors_in(result)
            call.targets = functions.written(spelling, args, kwargs)
            self.flow.spread(call)
            self._lapses.attempt("a layer", module, self._after, call)
        return result


def _children(module: nn.Module) -> list[nn.Module]:
    """A parametrization computes a weight and is no layer."""
    hidden = module.parametrizations if is_parametrized(module) else None
    return [child for child in module.children() if child is not hidden]


def _modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for name, module in model.named_modules():
        if "parametrizations" not in name.split("."):
            yield name, module
