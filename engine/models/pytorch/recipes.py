"""How each tensor's values were made, call by call, so that they can be dropped and made again."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from . import functions
from .blanks import poison
from .values import bytes_of, has_storage, is_whole, tensors_in

_numbers = itertools.count()


def _dtypes() -> tuple[torch.dtype, torch.dtype, bool]:
    """The default one, that of autocast, and whether that is on."""
    casting = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
    return torch.get_default_dtype(), *casting


def _set_dtypes(default: torch.dtype, narrow: torch.dtype, casts: bool) -> None:
    """Leaving `torch.autocast` clears its cache, which deadlocks in the midst of a cast."""
    torch.set_default_dtype(default)
    torch.set_autocast_dtype("cpu", narrow)
    torch.set_autocast_enabled("cpu", casts)


@dataclass(eq=False)
class _Memory:
    """Stands for a storage, through all the times that it is made."""

    nbytes: int


@dataclass(eq=False)
class Call:
    function: Callable[..., Any]
    arguments: tuple[Any, Any]
    """Its args and kwargs, with a Recipe for each tensor."""
    used: list["Recipe"]
    states: dict[torch.Generator, Tensor] = field(default_factory=dict)
    made: dict[int, _Memory] = field(default_factory=dict)
    """By their places among its results."""
    dtypes: tuple[torch.dtype, torch.dtype, bool] = field(default_factory=_dtypes)
    number: int = field(default_factory=lambda: next(_numbers))

    def again(self, storages: dict[_Memory, Any]) -> None:
        def real(value: object) -> object:
            on_meta = isinstance(value, str | torch.device) and str(value) == "meta"
            return (
                value.within(storages) if isinstance(value, Recipe) else "cpu" if on_meta else value
            )

        args, kwargs = mapped(self.arguments, real)
        with ExitStack() as undo:
            undo.callback(_set_dtypes, *_dtypes())
            _set_dtypes(*self.dtypes)
            for generator, state in self.states.items():
                undo.callback(generator.set_state, generator.get_state())
                generator.set_state(state)
            results = tensors_in(self.function(*args, **kwargs))
        for place, memory in self.made.items():
            if functions.allocates(functions.name_of(self.function)):
                poison(results[place])
            storages[memory] = results[place].untyped_storage()


@dataclass(frozen=True)
class Recipe:
    """A tensor as it was at one moment."""

    memory: _Memory
    last: Call | None
    """The call that last wrote to its storage; None if its values do not matter."""
    dtype: torch.dtype
    geometry: tuple[int, Sequence[int], Sequence[int]]
    """Its offset, its shape and its strides."""

    @classmethod
    def of(
        cls, tensor: Tensor, memory: _Memory | None = None, last: Call | None = None
    ) -> "Recipe":
        geometry = int(tensor.storage_offset()), tensor.shape, tensor.stride()
        memory = memory or _Memory(tensor.untyped_storage().nbytes())
        return cls(memory, last, tensor.dtype, geometry)

    @classmethod
    def blank(cls, like: Tensor) -> "Recipe":
        empty = cls.of(torch.empty_like(like, device="meta"))
        return replace(empty, last=Call(poison, ((empty,), {}), [empty]))

    def within(self, storages: dict[_Memory, Any]) -> Tensor:
        if self.memory not in storages:
            raw = torch.empty(self.memory.nbytes, dtype=torch.uint8, device="cpu")
            storages[self.memory] = raw.untyped_storage()
        view = torch.empty(0, dtype=self.dtype, device="cpu")
        return view.set_(storages[self.memory], *self.geometry)

    def made(self) -> Tensor:
        """Repeats the calls that its values rest on, and frees what each leaves when it can."""
        needed, waiting = set[Call](), [self.last]
        for call in waiting:
            if call and call not in needed:
                needed.add(call)
                waiting += (recipe.last for recipe in call.used)
        calls = sorted(needed, key=lambda call: call.number)
        ends = {recipe.memory: call for call in calls for recipe in call.used}
        storages: dict[_Memory, Any] = {}
        with DisableTorchFunction(), torch.no_grad():
            for call in calls:
                call.again(storages)
                for memory in {recipe.memory for recipe in call.used} - {self.memory}:
                    if ends[memory] is call:
                        del storages[memory]
            return self.within(storages)


class Recipes:
    """Knows how the storages that it has seen were written. It keeps none of them alive."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Any, tuple[_Memory, Call]] = WeakKeyDictionary()

    def of(self, tensor: Tensor) -> Recipe | None:
        known = has_storage(tensor) and self._known.get(tensor.untyped_storage())
        return Recipe.of(tensor, *known) if known else None

    def made(self, recipe: Recipe) -> Tensor:
        assert recipe.last
        self._known[(tensor := recipe.made()).untyped_storage()] = recipe.memory, recipe.last
        return tensor

    def forget(self, tensors: Iterable[Tensor]) -> None:
        for tensor in filter(has_storage, tensors):
            self._known.pop(tensor.untyped_storage(), None)

    def before(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Call:
        """A call that is about to be made."""
        name, used = functions.name_of(function), []
        targets = functions.written(name, args, kwargs)
        needed = [*functions.read(name, args, kwargs), *targets]
        if functions.replaces(name) and name != "__setitem__":
            needed = [x for x in needed if not (any(x is t for t in targets) and is_whole(x))]

        def noted(value: object) -> object:
            if not (isinstance(value, Tensor) and has_storage(value)):
                return value.copy() if isinstance(value, np.ndarray) else value
            if any(value is tensor for tensor in needed):
                used.append(self.of(value) or self._found(value))
            else:
                used.append(replace(self.of(value) or Recipe.of(value), last=None))
            return used[-1]

        call = Call(function, mapped((args, kwargs), noted), used)
        own = (x for x in (*args, *kwargs.values()) if isinstance(x, torch.Generator))
        call.states = {x: x.get_state() for x in (torch.default_generator, *own)}
        return call

    def after(self, call: Call, targets: Sequence[Tensor], result: object) -> None:
        """Takes that call once it has been made, with the tensors that it has written to."""
        call.states = {x: was for x, was in call.states.items() if not was.equal(x.get_state())}
        for target, recipe in zip(filter(has_storage, targets), _written(call), strict=False):
            self._known[target.untyped_storage()] = recipe.memory, call
        for place, tensor in enumerate(tensors_in(result)):
            if has_storage(tensor) and (storage := tensor.untyped_storage()) not in self._known:
                call.made[place] = _Memory(storage.nbytes())
                self._known[storage] = call.made[place], call

    def _found(self, tensor: Tensor) -> Recipe:
        """Values from elsewhere, such as NumPy or a file, can only be kept."""
        storage, recipe, whole = tensor.untyped_storage(), Recipe.of(tensor), bytes_of(tensor)
        kept = torch.tensor(255, device="cpu") if tensor.is_meta else whole.clone()
        place = Recipe.of(whole, recipe.memory)
        call = Call(Tensor.copy_, ((place, kept), {}), [place])
        if storage.resizable():  # or else NumPy shares it, and may change it unseen
            self._known[storage] = recipe.memory, call
        return replace(recipe, last=call)


def _written(call: Call) -> list[Recipe]:
    """Those of its targets, which are its first tensors unless it has an `out`."""
    out = call.arguments[1].get("out")
    outs = out if isinstance(out, tuple | list) else [out]
    return call.used if out is None else [x for x in outs if isinstance(x, Recipe)]


def mapped(value: Any, change: Callable[[object], object]) -> Any:
    if type(value) is dict:
        return {key: mapped(part, change) for key, part in value.items()}
    if type(value) in (tuple, list):
        return type(value)(mapped(part, change) for part in value)
    return change(value)
