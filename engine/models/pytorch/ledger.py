"""The ledger: where each parameter's values came from while a model was built, and at which line.

An origin passes from a call's operands to its result. So what an optimizer computes from a gradient
is `trained`, whichever optimizer it is, and a copy of a loaded tensor is `loaded`.
"""

import re
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import DisableTorchFunction
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from ..writes import Write
from . import functions
from .blanks import Blanks
from .callers import running_line
from .mishaps import Mishaps
from .recipes import Recipe, Recipes
from .values import array_of, has_storage, is_whole, measurable, moments, storage_of, tensors_in
from .weights import Weights

_ORIGINS = ("unwritten", "constant", "drawn", None, "loaded", "trained")
"""What is made from several tensors has the last of their origins. None is an unknown one."""
_FRESH = _ORIGINS[:3]

_PLACEHOLDERS = {"empty", "zeros", "ones", "randn", "rand", "Tensor"}
"""What a constructor makes with these is a default, or only holds a place."""
_RANDOM = re.compile(r"rand|normal(_|$)|uniform|bernoulli|standard_gamma|exponential|cauchy")
_CONSTANT = re.compile(r"zero|ones|full|fill_$|constant_|eye|arange|(lin|log)space|setitem")
_FITTING = re.compile(r"linear|conv|lstsq|solve|inv$|inverse")
"""With the products, the calls by which a build may fit weights to data of its own making."""
_MANY_WRITES = 100
_KEPT = 2**16
"""The most values that are kept, of a tensor that goes to the meta device."""


@dataclass(frozen=True)
class _Sketched(Write):
    """A value on the meta device. It is only worked out if it matters."""

    recipe: Recipe | None = None

    def measured(self) -> Write | None:
        if not self.recipe:
            return None
        mean, std, _ = moments(array_of(self.recipe.made()))
        return Write(self.site, self.origin, mean=mean, std=std)


@dataclass(frozen=True)
class _Entry:
    """What a storage holds."""

    write: Write
    deliberate: bool = False
    """Whether a constructor chose this value, rather than take a default."""
    earlier: tuple[str, ...] = ()
    """The lines whose values it replaced."""
    steps: int = 0
    """How many gradients had been read by then."""
    writes: int = 0
    """How many calls have changed it since one set all of it."""
    digest: bytes = b""
    """Some of a fresh storage's bytes, which show a later write that was made out of sight."""


class Ledger(TorchFunctionMode):
    def __init__(self, blanks: Blanks | None = None) -> None:
        """With `blanks`, it marks memory that is handed out unwritten."""
        self._blanks, self._sketches = blanks, Recipes()
        self._entries: weakref.WeakKeyDictionary[Any, _Entry] = weakref.WeakKeyDictionary()
        """By storage, which a parameter shares with `.data` and its views."""
        self._steps = 0
        self._mishaps = Mishaps(lambda: running_line().site)

    @contextmanager
    def hooked(self) -> Iterator[None]:
        """What it needs beside being the function mode."""
        # A loader may read its tensors on other threads, and only hand them to the modules here.
        with (
            register_module_parameter_registration_hook(self._registered),
            self._mishaps.watching_loads(),
        ):
            yield

    def _registered(self, module: nn.Module, name: str, parameter: nn.Parameter | None) -> None:
        with DisableTorchFunction():
            self._admit(tensors_in(parameter))
            if parameter is not None:
                self._mishaps.registered(module, name, parameter)
                if (old := module._parameters.get(name)) is not None:
                    self._replace(old, parameter)

    def _replace(self, old: Tensor, new: Tensor) -> None:
        """Notes it if fresh values take the place of loaded ones."""
        before, after = (self._entry(x) if measurable(x) else None for x in (old, new))
        lost = before and before.write.origin == "loaded" and old.shape == new.shape
        if before and after and lost and after.write.origin in _FRESH:
            self._enter(new, replace(after, write=replace(after.write, undone=before.write)))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, functions.name_of(func)
        if torch._C._are_functorch_transforms_active():  # where no tensor can be read
            return func(*args, **kwargs)
        if name in ("__get__", "__set__"):
            return self._attribute(func, args)
        if functions.is_query(func, name):
            return func(*args, **kwargs)
        targets = list(filter(_is_followed, written := functions.written(name, args, kwargs)))
        operands = functions.read(name, args, {k: v for k, v in kwargs.items() if k != "out"})
        replaces = "out" in kwargs or functions.replaces(name)
        if replaces and "out" not in kwargs:
            operands = tensors_in(args[2:]) if name == "__setitem__" else operands[1:]
        self._admit(operands)
        origin = self._origin(name, operands, args)
        parts = [_part(target, args[1]) if name == "__setitem__" else target for target in targets]
        entries = [
            self._after_write(target, part, origin, replaces)
            for target, part in zip(targets, parts, strict=True)
        ]
        result = func(*args, **kwargs)
        results = tensors_in(result)
        if self._blanks:
            self._blanks.see(name, operands, written, results)
        if any(x.is_meta for x in (*targets, *results)):
            self._sketch(func, args, kwargs, operands, written, result)
        for target, entry in zip(targets, entries, strict=True):
            if name == "normal_" and isinstance(mean := _mean_in(args, kwargs), float):
                entry = replace(entry, write=replace(entry.write, asked_mean=mean))
            self._enter(target, self._counted(target, entry, name, args))
        made = [
            tensor
            for tensor in filter(_is_followed, results)
            if not self._entry(tensor) and not any(_shares(tensor, other) for other in operands)
        ]
        for tensor in made:
            self._enter(tensor, self._made(name, tensor, operands, origin))
        if name == "empty_like" and args and args[0].is_meta and not result.is_meta:
            self.emptied(args[0], result)
        self._mishaps.see([*targets, *operands], made)
        if replaces and (origin in ("drawn", "loaded") or name == "constant_"):
            for part in parts:
                if part is not None and measurable(part) and is_whole(part):
                    self._mishaps.initialized(part)
        return result

    def _sketch(
        self, func: Any, args: Any, kwargs: Any, read: list[Tensor], written: Any, result: object
    ) -> None:
        """Notes a call on the meta device, which can be repeated to see what it was to give."""
        if any(not x.is_meta and x.numel() > _KEPT for x in read):
            self._sketches.forget(written)
        else:
            self._sketches.after(self._sketches.before(func, args, kwargs), written, result)

    def emptied(self, meta: Tensor, empty: Tensor) -> None:
        """Takes the memory for a tensor of the meta device, whose constructor's choice is lost."""
        if self._blanks and storage_of(empty):
            self._blanks.storages.add(empty.untyped_storage())
        if measurable(empty):
            entry = _Entry(Write(running_line().site, "unwritten"))
            if last := self._entry(meta):
                lost = last.write.undone or (self._choice(meta) if last.deliberate else None)
                earlier = *last.earlier, last.write.site
                entry = _Entry(replace(entry.write, undone=lost), earlier=earlier)
            self._enter(empty, entry)

    def moved(self, old: Tensor, new: Tensor) -> None:
        """What holds for one storage now holds for another."""
        if entry := self._entry(old):
            self._enter(new, replace(entry, write=self._write(old)))
        self._mishaps.moved(old, new)
        if self._blanks:
            self._blanks.moved(old, new)

    def _choice(self, tensor: Tensor) -> Write:
        """What a tensor holds, just before that is lost."""
        old = self._write(tensor)
        if tensor.is_meta:
            return _Sketched(old.site, old.origin, recipe=self._sketches.of(tensor))
        mean, std, _ = moments(array_of(tensor.detach().clone()))
        return Write(old.site, old.origin, mean=mean, std=std)

    def _attribute(self, func: Any, args: Any) -> Any:
        attribute, given = functions.name_of(func.__self__), tensors_in(args)
        if func.__name__ == "__set__":  # as `torch.load` ends each tensor, and `p.data = x` does
            self._admit(given)
            if attribute == "data":
                self._replace(given[0], given[-1])
        result = func(*args)
        if attribute == "data":
            self._mishaps.see(given, ())
        if attribute == "grad" and result is not None:
            self._steps += 1
            if measurable(result):
                self._enter(result, _Entry(Write("", "trained", _whole(result))))
        return result

    def _admit(self, tensors: Sequence[Tensor]) -> None:
        """A tensor from nowhere that a loader handles has been loaded."""
        strangers = [x for x in tensors if measurable(x) and not self._entry(x)]
        if strangers and (caller := running_line()).loads:
            for tensor in strangers:
                self._enter(tensor, _Entry(Write(caller.site, "loaded", _whole(tensor))))

    def _origin(self, name: str, operands: Sequence[Tensor], args: Any) -> str | None:
        if name == "grad":
            self._steps += 1
            return "trained"
        origins = [self._write(tensor).origin for tensor in operands if _is_followed(tensor)]
        if name in functions.PRODUCTS or _FITTING.search(name):
            origins.append(None)
        elif _RANDOM.search(name):
            origins.append("drawn")
        elif not operands and functions.allocates(name):
            origins.append("unwritten")
        elif not operands and (_CONSTANT.search(name) or _is_number(name, args)):
            origins.append("constant")
        if not any(origins) and running_line().loads:
            return "loaded"
        return max(origins, key=_ORIGINS.index, default=None)

    def _made(self, name: str, made: Tensor, operands: list[Tensor], origin: str | None) -> _Entry:
        if name in functions.COPIES and is_whole(operands[0]) and self._entry(operands[0]):
            return self._entries[operands[0].untyped_storage()]
        learned = range(0) if origin in _FRESH else _whole(made)
        if name == "cat" and learned and all(x.shape[1:] == made.shape[1:] for x in operands):
            pieces = zip(operands, accumulate(x.numel() for x in operands), strict=True)
            learned = _hull(
                *(range(end - x.numel(), end) for x, end in pieces if self._write(x).learned)
            )
        caller = running_line()
        deliberate = caller.chooses and name.removesuffix("_like") not in _PLACEHOLDERS
        sources = (self._write(x).drawn_at for x in operands if _is_followed(x))
        drawn_at = next(sources, caller.site)
        return _Entry(Write(caller.site, origin, learned, drawn_at=drawn_at), deliberate)

    def _after_write(
        self, target: Tensor, part: Tensor | None, origin: str | None, replaces: bool
    ) -> _Entry:
        """The target's entry, once a part of it is written. None is a part that is no view."""
        last, caller = self._entry(target), running_line()
        old, span = self._write(target), _whole(target) if part is None else _span(part)
        solid = replaces and part is not None and part.numel() == len(span)
        whole = solid and span == _whole(target)
        if origin not in _FRESH and (replaces or origin != old.origin):
            learned = _hull(old.learned, span)
        else:
            learned = _without(old.learned, span) if solid else old.learned
        if not whole and (learned or old.origin in _FRESH):
            origin = max(origin, old.origin, key=_ORIGINS.index)
        drawn_at = caller.site if whole else old.drawn_at
        write = Write(caller.site, origin, learned, by_loader=caller.loads, drawn_at=drawn_at)
        if learned or not last:
            return _Entry(write)
        if old.origin == "unwritten":
            return _Entry(replace(write, undone=old.undone), caller.starts, last.earlier)
        if old.site == caller.site and not old.learned:  # one initializer, in several steps
            return replace(last, write=replace(old, origin=origin))
        lost = old.undone if old.undone and old.undone.learned else None
        if old.origin == "loaded" and not caller.loads:
            lost = old
        elif whole and last.deliberate and not lost:
            lost = self._choice(target)
        earlier = (*last.earlier, old.site) if whole else ()
        return _Entry(replace(write, undone=lost), caller.chooses, earlier)

    def _counted(self, target: Tensor, entry: _Entry, name: str, args: Any) -> _Entry:
        """Learned values can arrive as plain numbers, but only in very many small writes."""
        last = self._entry(target)
        zeros = name == "__setitem__" and isinstance(args[2], int | float) and not args[2]
        anew = functions.replaces(name) and name != "__setitem__" and is_whole(target)
        writes = 0 if anew or not last else last.writes + (not zeros)
        if writes > _MANY_WRITES and not entry.write.learned:
            entry = _Entry(Write(entry.write.site, None, _whole(target)))
        return replace(entry, writes=writes)

    def _entry(self, tensor: Tensor) -> _Entry | None:
        return self._entries.get(tensor.untyped_storage())

    def _write(self, tensor: Tensor) -> Write:
        entry = self._entry(tensor)
        if entry and (entry.write.learned or entry.digest == _digest(tensor)):
            return entry.write
        return Write("", None, _whole(tensor))

    def _enter(self, tensor: Tensor, entry: _Entry) -> None:
        digest = b"" if entry.write.learned else _digest(tensor)
        self._entries[tensor.untyped_storage()] = replace(entry, steps=self._steps, digest=digest)

    def of(self, model: nn.Module) -> dict[str, Write]:
        """The last write to each parameter that the build made or changed."""
        tensors = {n: p for n, p in model.named_parameters() if measurable(p) and self._entry(p)}
        entries = {name: self._entries[p.untyped_storage()] for name, p in tensors.items()}
        reach: dict[str, set[str]] = defaultdict(set)
        for name, entry in entries.items():
            for site in (entry.write.site, *entry.earlier):
                reach[site].add(name)
        trained = any(entry.write.origin == "trained" for entry in entries.values())
        writes, mishaps = {}, self._mishaps.of(model)
        for name, tensor in tensors.items():
            write = self._write(tensor)
            # A choice is undone by a line that writes more parameters than the one that made it.
            lost = write.undone
            if lost and not lost.learned and not reach[lost.site] < reach[write.site]:
                write = replace(write, undone=None)
            elif isinstance(lost, _Sketched):
                write = replace(write, undone=lost.measured())
            # What the others have learned rests on the weights that training left as they were.
            relied_on = trained and entries[name].steps < self._steps
            if relied_on or (write.learned and not is_whole(tensor)):
                write = replace(write, learned=range(tensor.numel()))
            writes[name] = replace(write, mishap=mishaps.get(name))
        return writes

    def gaps(self, model: nn.Module, weights: Weights | None) -> dict[str, float]:
        """The share that nothing wrote, of each parameter and buffer that has any."""
        return self._blanks.of(model, (weights or Weights()).values) if self._blanks else {}


def _mean_in(args: Any, kwargs: Any) -> object:
    return args[1] if len(args) > 1 else kwargs.get("mean")


def _is_number(name: str, args: Any) -> bool:
    return name.endswith("tensor") and bool(args) and isinstance(args[-1], int | float)


def _shares(one: Tensor, other: Tensor) -> bool:
    return has_storage(other) and one.untyped_storage() is other.untyped_storage()


def _part(tensor: Tensor, index: Any) -> Tensor | None:
    part = tensor[index]
    return part if _shares(tensor, part) else None


def _digest(tensor: Tensor) -> bytes:
    if tensor.is_meta:
        return b""
    count = len(_whole(tensor))
    some = tensor.detach().as_strided((min(count, 16),), (max(1, count // 16),), 0)
    return array_of(some.clone()).tobytes()  # a storage that numpy has seen cannot be resized


def _whole(tensor: Tensor) -> range:
    """The positions in a tensor's storage."""
    return range(tensor.untyped_storage().nbytes() // tensor.element_size())


def _is_followed(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and has_storage(tensor)


def _span(view: Tensor) -> range:
    """The positions from a view's first value to its last."""
    start = int(view.storage_offset())
    axes = zip(view.shape, view.stride(), strict=True)
    return range(start, start + 1 + sum((size - 1) * stride for size, stride in axes))


def _hull(*spans: range) -> range:
    ends = [end for span in spans if span for end in (span.start, span.stop)]
    return range(min(ends, default=0), max(ends, default=0))


def _without(span: range, cut: range) -> range:
    """A cut from the middle leaves it as it is."""
    before, after = (
        range(span.start, min(cut.start, span.stop)),
        span[max(0, cut.stop - span.start) :],
    )
    return _hull(before, after)
