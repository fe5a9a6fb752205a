"""Gives parameters their values just before a call reads them, and takes them back for others.

A parameter that is parked holds one nan in all its places. Reads that Python does not see, as in
TorchScript or a backward pass, are given the values further down, at PyTorch's dispatcher.
"""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import DisableTorchFunction
from torch.autograd.graph import saved_tensors_hooks
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ....machine import TooLargeError, available_memory
from ....numbers import megabytes
from ....weights import tensors as audit
from .. import functions
from ..ledger import Ledger
from ..recipes import Recipe, Recipes, mapped
from ..values import has_storage, measurable
from ..weights import Weights

_ESCAPES = {"numpy", "__array__", "__dlpack__"}
"""After these, values may be written out of sight."""


@dataclass(eq=False)
class _Parked:
    recipe: Recipe
    audited: audit.Tensor | None = None


class _Dispatching(TorchDispatchMode):
    def __init__(self, handle: Callable[[Any, Any, Any], Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._handle = handle

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with DisableTorchFunction():
            return self._handle(func, args, kwargs or {})


class Store(TorchFunctionMode, Weights):
    def __init__(self, room: int, drawn: Callable[[int], None]) -> None:
        """It holds `room` bytes, or what one call needs. `drawn` is told of each lot of bytes."""
        self._room, self._drawn, self._recipes = room, drawn, Recipes()
        self._most = available_memory()
        self._parked: weakref.WeakKeyDictionary[Any, _Parked] = weakref.WeakKeyDictionary()
        """By the storage of what stands in for the values."""
        self._held: dict[int, tuple[Tensor, Tensor | None]] = {}
        """The parameters that have values, each with its last stand-in. The latest used is last."""
        self._restored: dict[object, Any] = {}
        """Storages that a backward pass has asked for."""
        self._ledger: Ledger | None = None
        self._writing = False

    def blank(self, like: Tensor) -> Tensor:
        """The stand-in for a tensor that nothing has written."""
        return self._stand_in(_Parked(Recipe.blank(like)))

    def _stand_in(self, parked: _Parked) -> Tensor:
        nan = torch.full((), torch.nan, dtype=parked.recipe.dtype, device="cpu")
        tensor = nan.expand(parked.recipe.geometry[1])
        self._parked[tensor.untyped_storage()] = parked
        return tensor

    def _parking(self, tensor: Tensor) -> _Parked | None:
        return self._parked.get(tensor.untyped_storage()) if has_storage(tensor) else None

    def _recipe_of(self, tensor: Tensor) -> Recipe | None:
        return parked.recipe if (parked := self._parking(tensor)) else None

    def is_parked(self, tensor: Tensor) -> bool:
        return bool(self._parking(tensor))

    def reader(self, tensor: Tensor) -> Callable[[], Tensor]:
        recipe = self._recipe_of(tensor)
        return partial(self._made, recipe) if recipe else super().reader(tensor)

    def fingerprint(self, tensor: Tensor) -> object:
        return self._recipe_of(tensor) or super().fingerprint(tensor)

    def audited(self, name: str, tensor: Tensor, layout: str = "torch") -> audit.Tensor:
        if layout == "torch" and (parked := self._parking(tensor)) and parked.audited:
            return replace(parked.audited, name=name)
        return super().audited(name, tensor, layout)

    def _made(self, recipe: Recipe) -> Tensor:
        self._drawn(recipe.memory.nbytes)
        return self._recipes.made(recipe)

    @contextmanager
    def at_hand(self, writing: bool = False, ledger: Ledger | None = None) -> Iterator[None]:
        self._writing, self._ledger = writing, ledger
        self._restored.clear()
        try:
            with (
                register_module_parameter_registration_hook(lambda _, __, new: self._adopt(new)),
                _alone(saved_tensors_hooks(self._pack, self._unpack)),
                nullcontext() if writing else self.in_reach(),
                self,
            ):
                yield
            with DisableTorchFunction():
                self._park(math.inf)
        finally:
            self._held.clear()

    def in_reach(self) -> AbstractContextManager[object]:
        return _Dispatching(self._dispatch)

    def _dispatch(self, func: Any, args: Any, kwargs: Any) -> Any:
        if func is torch.ops.aten.detach.default:  # which is how `.data` gets a stand-in
            return func(*args, **kwargs)

        def real(value: object) -> object:
            recipe = self._recipe_of(value) if isinstance(value, Tensor) else None
            return self._unpack(recipe) if recipe else value

        args, kwargs = mapped((args, kwargs), real)
        if func is not torch.ops.aten._to_copy.default or not self._recipes.of(args[0]):
            return func(*args, **kwargs)
        # Or the graph would keep autocast's copy of every weight.
        call = self._recipes.before(func, args, kwargs)
        self._recipes.after(call, (), result := func(*args, **kwargs))
        return result

    def _adopt(self, parameter: Tensor | None) -> None:
        """Takes one that an initializer has made, or given other memory."""
        with DisableTorchFunction():
            self._hold([] if parameter is None or self._parking(parameter) else [parameter])

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name, recipes = kwargs or {}, functions.name_of(func), self._recipes
        if functions.is_query(func, name):
            return func(*args, **kwargs)
        if name == "__set__":  # as `p.data = x` does
            func(*args, **kwargs)
            return self._adopt(args[0])
        with DisableTorchFunction():
            operands = functions.read(name, args, kwargs)
            targets = functions.written(name, args, kwargs)
            self._hold([*operands, *targets])
            # In a pass, what is computed from weights alone need not be kept either.
            noted = self._writing or (bool(operands) and all(map(recipes.of, operands)))
            call = recipes.before(func, args, kwargs) if noted else None
        result = func(*args, **kwargs)
        with DisableTorchFunction():
            recipes.after(call, targets, result) if call else recipes.forget(targets)
            recipes.forget(operands if name in _ESCAPES else ())
        return result

    def _hold(self, tensors: Iterable[Tensor]) -> None:
        wanted = {id(x): x for x in tensors if isinstance(x, nn.Parameter) and measurable(x)}
        if not wanted:
            return
        known = {key: self._held.pop(key) for key in wanted if key in self._held}
        size = sum(parameter.nbytes for parameter in wanted.values())
        if len(known) < len(wanted) and self._park(size) > self._most:
            raise TooLargeError(
                f"the model's code holds more than {megabytes(self._most)} of weights at once, as "
                "a state_dict does; go through named_parameters() instead"
            )
        for key, parameter in wanted.items():
            self._held[key] = known.get(key, (parameter, None))
            if recipe := self._recipe_of(parameter):
                self._held[key] = parameter, parameter.data
                self._swap(parameter, self._made(recipe))

    def _park(self, wanted: float) -> float:
        """Makes room, and returns the bytes that will then be held.

        Values that a view still holds stay, as do those without a recipe.
        """
        torch.clear_autocast_cache()
        excess = wanted + sum(p.nbytes for p, _ in self._held.values()) - self._room
        for key, (parameter, stand_in) in list(self._held.items()):
            if excess > 0 and (recipe := self._recipes.of(parameter)):
                if stand_in is None or self._recipe_of(stand_in) != recipe:
                    # An audit now spares drawing it again for one.
                    audited = self.audited("", parameter) if self._writing else None
                    stand_in = self._stand_in(_Parked(recipe, audited))
                storage = weakref.ref(parameter.untyped_storage())
                self._swap(parameter, stand_in)
                if (alive := storage()) is None:
                    excess -= self._held.pop(key)[0].nbytes
                else:
                    self._held[key] = parameter, stand_in
                    self._swap(parameter, recipe.within({recipe.memory: alive}))
        return excess + self._room

    def _swap(self, parameter: Tensor, values: Tensor) -> None:
        if self._ledger:
            self._ledger.moved(parameter, values)
        parameter.data = values

    def _pack(self, tensor: Tensor) -> Tensor | Recipe:
        with DisableTorchFunction():
            return self._recipe_of(tensor) or self._recipes.of(tensor) or tensor.detach()

    def _unpack(self, saved: Tensor | Recipe) -> Tensor:
        """Many views may share a storage, as the experts of one tensor do."""
        if isinstance(saved, Tensor):
            return saved
        restored, key = self._restored, (saved.memory, saved.last)
        with DisableTorchFunction():
            storage = restored.pop(key, None)
            while (
                restored
                and sum(x.nbytes() for x in restored.values()) + saved.memory.nbytes > self._room
            ):
                del restored[next(iter(restored))]
            restored[key] = self._made(saved).untyped_storage() if storage is None else storage
            return saved.within({saved.memory: restored[key]})


@contextmanager
def _alone(hooks: saved_tensors_hooks) -> Iterator[None]:
    """They serve in place of the model's own. A checkpoint's would run parked blocks again."""
    kind: Any = saved_tensors_hooks
    enter = kind.__enter__
    kind.__enter__ = lambda others: enter(hooks)
    try:
        with hooks:
            yield
    finally:
        kind.__enter__ = enter
