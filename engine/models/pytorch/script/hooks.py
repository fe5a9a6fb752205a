"""Where initx gets into a script's PyTorch: its functions, its modules and its optimizers.

They stay hooked until the process ends, which it does without returning to the script.
"""

import inspect
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

import torch
from torch import nn
from torch.autograd import Function
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode

from ....errors import InputError
from ...diary import SEVERAL_PROCESSES, Diary
from ...imports import after_import
from ...saves import announcing
from .. import functions
from ..eager import uncompiled
from ..ledger import Ledger
from ..values import tensors_in
from .loop import Loop
from .owners import is_wrapper
from .tape import Taper

_ANOTHER_THREAD = "the script trains on another thread; give its model to `initx check`"


class Hooks(TorchFunctionMode):
    def __init__(self, diary: Diary) -> None:
        self._diary, self._taper, self._ledger = diary, Taper(), Ledger()
        self._loop, self._building = Loop(diary, self._ledger), ExitStack()
        self._lasting = ExitStack()
        self._process, self._thread = os.getpid(), threading.get_ident()
        self._depth = 0
        """Above 0 inside an outermost call, and while initx itself is at work."""
        self._steps = 0
        """How many optimizers are stepping, as one may wrap another."""
        self._built = False

    def install(self) -> None:
        torch.manual_seed(self._diary.seed)
        self._building.enter_context(self._ledger.hooked())
        call, apply = nn.Module.__call__, Function.__dict__["apply"].__func__

        def call_module(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if self._idle or is_wrapper(module) or (not self._built and _is_weight(args, kwargs)):
                return call(module, *args, **kwargs)
            with self._inside():
                return self._taper.call(
                    partial(call, module), args, _in_order(module, kwargs), (), module
                )

        def apply_function(kind: Any, *args: Any, **kwargs: Any) -> Any:
            if self._idle:
                return apply(kind, *args, **kwargs)
            with self._inside():
                return self._taper.call(lambda *a, **k: kind.apply(*a, **k), args, kwargs)

        nn.Module.__call__ = call_module  # type: ignore[method-assign]
        Function.apply = classmethod(apply_function)  # type: ignore[method-assign,assignment]
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        self._refuse_processes()
        torch.save = announcing(torch.save, "f")
        self._lasting.enter_context(after_import("torch._dynamo", self._stop_compiling))
        self.__enter__()  # type: ignore[no-untyped-call]

    def _stop_compiling(self) -> None:
        """Compiled code would hide the layers."""
        self._lasting.enter_context(uncompiled())

    def _refuse_processes(self) -> None:
        def guard(owner: Any, name: str, count: Callable[[dict[str, Any]], int]) -> None:
            function = getattr(owner, name)

            def guarded(*args: Any, **kwargs: Any) -> Any:
                if count(inspect.signature(function).bind(*args, **kwargs).arguments) > 1:
                    self._diary.end(InputError(SEVERAL_PROCESSES))
                return function(*args, **kwargs)

            setattr(owner, name, guarded)

        for name in ("spawn", "start_processes"):
            guard(torch.multiprocessing, name, lambda given: 2)
        guard(
            BaseProcess,
            "__init__",
            lambda given: 1 + sum(isinstance(x, nn.Module) for x in given.get("args", ())),
        )
        if torch.distributed.is_available():
            guard(
                torch.distributed,
                "init_process_group",
                lambda given: max(given.get("world_size", 1), int(os.environ.get("WORLD_SIZE", 1))),
            )

    @property
    def _idle(self) -> bool:
        elsewhere = threading.get_ident() != self._thread or os.getpid() != self._process
        return bool(self._depth) or self._diary.busy or elsewhere

    @contextmanager
    def _inside(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # An optimizer's own arithmetic is most of the calls, and none of it is taped.
        if self._depth or (self._steps and not torch.is_grad_enabled()) or self._diary.busy:
            return func(*args, **kwargs) if kwargs else func(*args)
        kwargs, name = kwargs or {}, functions.name_of(func)
        if os.getpid() != self._process:  # a loader's worker, or one that trains beside others
            if name == "backward":
                self._diary.end(InputError(SEVERAL_PROCESSES))
            return func(*args, **kwargs)
        if name == "backward" or (name == "grad" and _is_training(*args, **kwargs)):
            return self._backward(partial(func, *args, **kwargs), args, name == "grad")
        run = func if self._built else partial(self._build, func)
        if functions.is_query(func, name) or name == "__set__":
            return run(*args, **kwargs)
        with self._inside():
            return self._taper.call(
                func, args, kwargs, functions.written(name, args, kwargs), run=run
            )

    def _build(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._ledger.__torch_function__(func, (), args, kwargs)

    def _backward(self, run: Callable[[], Any], args: Any, returns: bool) -> Any:
        self._built, loss = True, tensors_in(args[0])[0]
        self._building.close()
        with self._inside():
            if not (loss.requires_grad and (taped := self._taper.behind(loss))):
                return run()
            with self._diary.at_work():
                kind = self._loop.before_pass(taped, loss)
            result = run()
            with self._diary.at_work():
                ids = map(id, tensors_in(args[1]) if returns else ())
                self._loop.after_pass(kind, taped, dict(zip(ids, result or (), strict=False)))
                self._taper.tick()
        return result

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if threading.get_ident() != self._thread and not self._diary.follower:
            self._diary.end(InputError(_ANOTHER_THREAD))
        if not self._idle:
            self._steps += 1
            if self._steps == 1:
                with self._diary.at_work():
                    self._loop.before_step(optimizer)

    def _after_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if not self._idle:
            self._steps -= 1
            if not self._steps:
                with self._diary.at_work():
                    self._loop.after_step(optimizer)
                    self._taper.tick()


def _is_training(outputs: Any, inputs: Any, **options: Any) -> bool:
    """Whether `autograd.grad` serves an update, and neither a penalty nor an attack."""
    parameters = any(isinstance(x, nn.Parameter) for x in tensors_in(inputs))
    return parameters and not options.get("create_graph")


def _is_weight(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a module only computes a weight, as a parametrization does, for the ledger to see."""
    return not kwargs and all(isinstance(x, nn.Parameter) for x in args)


def _in_order(module: nn.Module, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The keywords in the order of the signature, so that labels do not become layer 0."""
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None) if kwargs else None
    return (
        {name: kwargs[name] for name in code.co_varnames if name in kwargs} | kwargs
        if code
        else kwargs
    )


def follow(diary: Diary) -> None:
    Hooks(diary).install()
