"""What a build set out to do for a parameter, and did not: a load, a tie, or an initializer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, ref

from torch import Tensor, nn
from torch._C import DisableTorchFunction
from torch.utils.weak import WeakIdKeyDictionary

from ...names import split
from ..writes import Mishap
from .values import measurable

_Place = tuple[ref[nn.Module], str]


class Mishaps:
    def __init__(self, line: Callable[[], str]) -> None:
        """`line` tells which line is running."""
        self._line = line
        self._found: WeakKeyDictionary[Any, Mishap] = WeakKeyDictionary()
        """By a parameter's storage, as are the next two."""
        self._owned: WeakSet[Any] = WeakSet()
        self._copies: WeakKeyDictionary[Any, list[ref[Any]]] = WeakKeyDictionary()
        """For a tensor that is computed from parameters alone, those."""
        self._homes: Any = WeakIdKeyDictionary()
        self._ties: list[tuple[_Place, _Place, str]] = []

    @contextmanager
    def watching_loads(self) -> Iterator[None]:
        load = nn.Module.load_state_dict

        def load_state_dict(module: nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
            result = load(module, state_dict, *args, **kwargs)
            with DisableTorchFunction():
                spare = {
                    key: state_dict[key] for key in result.unexpected_keys if key in state_dict
                }
                self._note_missed(module, set(result.missing_keys), spare)
            return result

        nn.Module.load_state_dict = load_state_dict  # type: ignore[method-assign,assignment]
        try:
            yield
        finally:
            nn.Module.load_state_dict = load  # type: ignore[method-assign]

    def _note_missed(self, module: nn.Module, missing: set[str], spare: Mapping[str, Any]) -> None:
        """A parameter is missed if the checkpoint has one like it under another name."""
        keys = {
            (split(key)[1], getattr(x, "shape", ())): key for key, x in reversed([*spare.items()])
        }
        for name, parameter in module.named_parameters():
            like = measurable(parameter) and keys.get((split(name)[1], parameter.shape))
            if name in missing and like:
                self._found[parameter.untyped_storage()] = Mishap("missed", self._line(), like)

    def registered(self, module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        home = self._homes.setdefault(parameter, here := (ref(module), name))
        if home != here and _held(home) is parameter:
            self._ties.append((home, here, self._line()))

    def see(self, operands: Sequence[Tensor], made: Sequence[Tensor]) -> None:
        """Takes a call's tensors, and those that it has given memory of their own."""
        given = [x for x in operands if measurable(x)]
        self._owned.update(x.untyped_storage() for x in given if isinstance(x, nn.Parameter))
        storages = [tensor.untyped_storage() for tensor in given] if made else []
        sources = [[ref(x)] if x in self._owned else self._copies.get(x) for x in storages]
        if sources and all(sources):
            for tensor in made:
                self._copies[tensor.untyped_storage()] = list(
                    {s: 0 for x in sources for s in x or ()}
                )

    def initialized(self, target: Tensor) -> None:
        """Takes a tensor that has been given new values throughout."""
        storage = target.untyped_storage()
        if storage in self._owned:
            if storage in self._found and self._found[storage].kind == "copy":
                del self._found[storage]
        else:
            for source in self._copies.get(storage, ()):
                if (kept := source()) is not None:
                    self._found[kept] = Mishap("copy", self._line())

    def moved(self, old: Tensor, new: Tensor) -> None:
        if mishap := self._found.get(old.untyped_storage()):
            self._found[new.untyped_storage()] = mishap

    def of(self, model: nn.Module) -> dict[str, Mishap]:
        tensors = {name: p for name, p in model.named_parameters() if measurable(p)}
        names = {id(tensor): name for name, tensor in tensors.items()}
        found = {n: x for n, p in tensors.items() if (x := self._found.get(p.untyped_storage()))}
        for *places, site in reversed(self._ties):
            first, second = (names.get(id(_held(place))) for place in places)
            if first and second and tensors[first].data_ptr() != tensors[second].data_ptr():
                found[second] = Mishap("split", site, first)
        return found


def _held(place: _Place) -> Tensor | None:
    module, name = place[0](), place[1]
    return None if module is None else module._parameters.get(name)
