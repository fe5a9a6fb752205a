"""Gives a model on the meta device its start, by its own initializer, without the memory for it."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import DisableTorchFunction
from torch.nn.parameter import is_lazy

from ....errors import InputError, listed, quoted
from ....machine import TooLargeError, available_memory
from ....names import named
from ....numbers import megabytes
from ...user_errors import as_input_error
from ..blanks import poison
from ..ledger import Ledger
from ..restore import Guard
from ..values import has_storage
from .store import Store

_ROOM = 2**28
"""So many bytes of weights may always be held."""

_USUAL = ("initialize_weights", "init_weights")
_RESETS = ("reset_parameters", "_reset_parameters")
_MODULE = ("module", "mod", "m", "layer")
"""What a method that is meant for `apply` calls its argument."""


def started(
    model: nn.Module,
    initializer: str | Callable[[Any], object] | None,
    ledger: Ledger,
    undo: ExitStack,
    progress: Callable[[float], None],
    passes: bool,
) -> Store:
    """The model is back on the meta device when `undo` ends.

    `progress` is told what share of the model each draw is.
    """
    if any(map(is_lazy, model.parameters())):
        raise InputError(
            "a model on the meta device cannot have lazy layers; give them their sizes"
        )
    size = sum(parameter.nbytes for parameter in model.parameters())
    store = Store(max(_ROOM, _largest_block(model, passes)), lambda drawn: progress(drawn / size))
    name, calls = _chosen(model, initializer)
    with DisableTorchFunction():
        Guard(undo, None).shelter(model)
    with store.at_hand(True, ledger), as_input_error(lambda: f"in {name}"), torch.no_grad():
        run_initializer(model, store, ledger, calls)
    note = f"The model is on the meta device, and was initialized by {name}."
    store.initializer, store.notes = name, (note, *_tie_notes(model))
    return store


def run_initializer(
    model: nn.Module, store: Store, ledger: Ledger, calls: list[Callable[[], object]]
) -> None:
    """`callers.py` knows this function by its name. Unlike `to_empty`, it keeps ties."""
    made: dict[int, Tensor] = {}

    def emptied(tensor: Tensor) -> Tensor:
        if not (tensor.is_meta or isinstance(tensor, nn.Parameter)):
            return tensor  # a buffer with values, which has been copied
        if isinstance(tensor, nn.Parameter) and tensor.is_floating_point() and tensor.numel():
            empty = store.blank(tensor)
        else:
            empty = poison(torch.empty_like(tensor, device="cpu"))
        ledger.emptied(tensor, empty)
        return (
            nn.Parameter(empty, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else empty
        )

    with DisableTorchFunction():
        places = [
            (module, name, tensor)
            for module in model.modules()
            for name, tensor in (*module._parameters.items(), *module._buffers.items())
            if tensor is not None
        ]
        for module, name, tensor in places:
            made[id(tensor)] = made[id(tensor)] if id(tensor) in made else emptied(tensor)
            setattr(module, name, made[id(tensor)])
    for module in model.modules():
        vars(module).pop("_is_hf_initialized", None)  # transformers would skip it
    for call in calls:
        call()


def _largest_block(model: nn.Module, passes: bool) -> int:
    """The most bytes that one module holds itself. It is refused if that cannot be worked on."""
    own = {name: list(module.parameters(recurse=False)) for name, module in model.named_modules()}
    name = max(own, key=lambda name: sum(p.nbytes for p in own[name]))
    size, largest = sum(p.nbytes for p in own[name]), max(own[name], key=Tensor.numel)
    # A narrow format is measured in float32, and a gradient is summed from parts as large as it is.
    need = size + 4 * largest.numel() * (largest.element_size() < 4) + 2 * largest.nbytes * passes
    need += (1 + passes) * sum(x.nbytes for x in model.buffers() if has_storage(x))
    if need > (most := available_memory()):
        hint = "; --no-pass needs less" if passes else ""
        raise TooLargeError(
            f"the largest block, {named(name) if name else 'the model itself'}, needs "
            f"{megabytes(need)}, past the limit of {megabytes(most)} here{hint}"
        )
    return size


def _chosen(
    model: nn.Module, given: str | Callable[[Any], object] | None
) -> tuple[str, list[Callable[[], object]]]:
    """What the initializer is called, and its calls."""
    if callable(given):
        return f"{getattr(given, '__name__', type(given).__name__)}()", [lambda: given(model)]
    if given is None:
        found = _usual(model)
        names = listed((f"{name}()" for name in dict.fromkeys(x for _, x in found)), "and")
        return names or "nothing", [_call(module, name) for module, name in found]
    if not _has_method(model, name := given.removesuffix("()")):
        raise InputError(
            f"the model has no method {quoted(name)}; name one, or a function as file.py:function"
        )
    return f"{name}()", [_call(model, name)]


def _usual(module: nn.Module) -> list[tuple[nn.Module, str]]:
    """A module's own method for all that is in it, or else its children's and then its reset."""
    if whole := [name for name in _USUAL if _has_method(module, name)]:
        return [(module, whole[0])]
    found = [each for child in module.children() for each in _usual(child)]
    found += [(module, name) for name in _RESETS if _has_method(module, name)][:1]
    return list(dict.fromkeys(found))


def _has_method(module: nn.Module, name: str) -> bool:
    return inspect.isroutine(getattr(module, name, None))


def _call(module: nn.Module, name: str) -> Callable[[], object]:
    method: Callable[..., object] = getattr(module, name)
    arguments = inspect.signature(method).parameters.values()
    match [x.name for x in arguments if x.default is x.empty and "*" not in str(x)]:
        case []:
            return method
        case [argument] if argument in _MODULE:
            return lambda: module.apply(method)  # type: ignore[arg-type]
        case needed:
            raise InputError(
                f"{name}() needs {listed(map(quoted, needed), 'and')}; call it from a function of "
                "the model, and give that to --init-with as file.py:function"
            )


def _tie_notes(model: nn.Module) -> tuple[str, ...]:
    firsts = {id(parameter): name for name, parameter in model.named_parameters()}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if (first := firsts[id(parameter)]) != name:
            return (
                f"{named(name)} stays tied to {named(first)} here. After to_empty, tie them again.",
            )
    return ()
