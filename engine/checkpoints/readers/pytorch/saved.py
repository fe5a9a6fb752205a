"""The tensors in a file that `torch.save` wrote, loaded without running any of its code."""

import argparse
import math
import pickle
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ....arrays import Array
from ....errors import InputError
from ....names import some
from ..stored import Opened, Stored, shown
from .stand_ins import HeldTensorError, Inert, require_safe_loads, stand_in
from .values import blocks_of, encoding_of

_MAPPED = 1 << 26
"""The bytes to read through one memory map. Its pages stay with the process until it closes."""
_MOST_REPEATED = 1 << 30
"""The values that expanded and sparse tensors may have beyond those in the file."""


def read(path: Path, opened: Opened) -> Iterator[Stored]:
    require_safe_loads(path)
    file = _File(path, opened)
    opened.resources.callback(file.tensors.clear)
    if (repeated := sum(_repeated(tensor) for _, tensor in file.tensors)) > _MOST_REPEATED:
        name, _ = max(file.tensors, key=lambda pair: _repeated(pair[1]))
        raise InputError(
            f"{shown(path)} expands to {repeated:,} more values than it holds, above all in "
            f"{shown(name)}, which is past the limit of {_MOST_REPEATED:,}"
        )
    first_names: dict[object, str] = {}
    for place, (name, tensor) in enumerate(file.tensors):
        if tensor.is_meta:
            raise InputError(f"{shown(path)} has no values for {shown(name)}, a meta tensor")
        encoding = encoding_of(tensor.dtype)
        blocks = partial(file.blocks, place) if encoding.decode or tensor.is_quantized else None
        first = first_names.setdefault(_identity(tensor), name)
        tied_to = None if first == name else first
        yield Stored(
            name, tuple(tensor.shape), encoding.name, path, blocks, "torch", tied_to=tied_to
        )


def _repeated(tensor: torch.Tensor) -> int:
    if tensor.layout != torch.strided:
        return tensor.numel()
    return max(0, tensor.numel() - tensor.untyped_storage().nbytes() // tensor.element_size())


def _identity(tensor: torch.Tensor) -> object:
    """Tied weights load as two objects over the same memory. So may a weight and its transpose."""
    if tensor.layout != torch.strided or not tensor.numel():
        return id(tensor)
    return tensor.data_ptr(), *sorted(zip(tensor.stride(), tensor.shape, strict=True))


class _File:
    """Loads the file afresh now and then, so that memory does not grow with what has been read."""

    def __init__(self, path: Path, opened: Opened) -> None:
        self._path, self._opened = path, opened
        with path.open("rb") as stream:  # the format before PyTorch 1.6 is no zip archive
            self._mappable = stream.read(2) == b"PK"
        self._foreign = _foreign_names(path)
        self.tensors: list[tuple[str, torch.Tensor]] = []
        self._load()
        if self._foreign:
            opened.note(f"Objects other than tensors are not read: {some(self._foreign)}.")

    def _load(self) -> None:
        self._touched = 0
        tree = _loaded(self._path, self._mappable, self._foreign)
        self.tensors[:] = _leaves(tree, "", self._opened, set())

    def blocks(self, place: int) -> Iterator[Array]:
        # A load takes time for each tensor, so a file of very many is loaded less often.
        if self._mappable and self._touched > _MAPPED * math.ceil(len(self.tensors) / 200):
            self._load()
        tensor = self.tensors[place][1].detach()
        self._touched += tensor.numel() * tensor.element_size()
        return blocks_of(tensor.dequantize() if tensor.is_quantized else tensor.to_dense())


def _foreign_names(path: Path) -> list[str]:
    """The classes and functions in a file that `weights_only` does not allow."""
    try:
        unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except (ValueError, pickle.UnpicklingError):  # an old format, or a new protocol
        return []
    return sorted(set(unsafe) - {"argparse.Namespace"})


def _loaded(path: Path, mmap: bool, foreign: list[str]) -> object:
    """Metrics and settings often lie beside the weights. Inert objects take their places."""
    stand_ins = ((stand_in(name), name) for name in foreign)
    allowed: list[Any] = [argparse.Namespace, *stand_ins]
    try:
        with torch.serialization.safe_globals(allowed), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except (pickle.UnpicklingError, HeldTensorError) as error:  # PyTorch advises an unsafe load
        names = sorted((name for name in foreign if name in str(error)), key=len, reverse=True)
        holds = f"holds {shown(names[0])}, which" if names else "is damaged, or holds what"
        raise InputError(
            f"{shown(path)} {holds} only a full pickle load can build, and that can run code; "
            "save the weights alone, with torch.save(model.state_dict(), PATH)"
        ) from None


def _leaves(
    tree: object, name: str, opened: Opened, seen: set[int]
) -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors in nested dicts and lists. A pickle may refer to one of those many times."""
    if isinstance(tree, torch.Tensor):
        yield name or "tensor", tree
    elif isinstance(tree, Mapping | list | tuple) and id(tree) not in seen:
        seen.add(id(tree))
        branches = tree if isinstance(tree, Mapping) else dict(enumerate(tree))
        for place, (given, branch) in enumerate(branches.items()):
            key = place if isinstance(given, Inert) else given
            if not opened.skips(["optimizer" if "param_groups" in branches else key]):
                yield from _leaves(branch, f"{name}.{key}" if name else str(key), opened, seen)
