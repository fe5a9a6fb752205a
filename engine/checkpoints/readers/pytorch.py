"""The tensors in a file that `torch.save` wrote, loaded without running any of its code."""

import argparse
import math
import pickle
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from ...arrays import Array
from ...errors import InputError
from ...weights.summary import BLOCK
from .encodings import by_name
from .stored import Opened, Stored, shown

_MAPPED = 1 << 26
"""The bytes to read through one memory map. Its pages stay with the process until it closes."""


def read(path: Path, opened: Opened) -> Iterator[Stored]:
    if torch.__version__ < "2.6":  # it compares as a version, not as text
        raise InputError(
            f"{shown(path)} needs PyTorch 2.6 or later, since in earlier ones a file can run code "
            "in spite of weights_only; upgrade it"
        )
    file = _File(path, opened)
    opened.resources.callback(file.tensors.clear)
    first_names: dict[object, str] = {}
    for place, (name, tensor) in enumerate(file.tensors):
        if tensor.is_meta:
            raise InputError(f"{shown(path)} has no values for {shown(name)}, a meta tensor")
        encoding = by_name(str(tensor.dtype).removeprefix("torch."))
        blocks = partial(file.blocks, place) if encoding.decode or tensor.is_quantized else None
        first = first_names.setdefault(_identity(tensor), name)
        tied_to = None if first == name else first
        yield Stored(
            name, tuple(tensor.shape), encoding.name, path, blocks, "torch", tied_to=tied_to
        )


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
        self.tensors: list[tuple[str, torch.Tensor]] = []
        self._load()

    def _load(self) -> None:
        self._touched = 0
        self.tensors[:] = _leaves(_loaded(self._path, self._mappable), "", self._opened, set())

    def blocks(self, place: int) -> Iterator[Array]:
        # A load takes time for each tensor, so a file of very many is loaded less often.
        if self._mappable and self._touched > _MAPPED * math.ceil(len(self.tensors) / 200):
            self._load()
        tensor = self.tensors[place][1].detach()
        self._touched += tensor.numel() * tensor.element_size()
        flat = (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).reshape(-1)
        narrow = flat.is_floating_point() and flat.element_size() <= 4
        for start in range(0, len(flat), BLOCK):
            block = flat[start : start + BLOCK]
            yield block.to(torch.float32 if narrow else torch.float64, copy=True).numpy()


def _loaded(path: Path, mmap: bool) -> object:
    try:
        # Training scripts often save their arguments too, and a Namespace only holds values.
        with torch.serialization.safe_globals([argparse.Namespace]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except pickle.UnpicklingError:  # its message advises turning the safety off
        objects = []
        with suppress(ValueError, pickle.UnpicklingError):  # an old format, or a new protocol
            unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path)
            objects = sorted(set(unsafe) - {"argparse.Namespace"})
        holds = f"holds {shown(objects[0])}, which" if objects else "is damaged, or holds what"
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
        for key, branch in branches.items():
            if not opened.skips(["optimizer" if "param_groups" in branches else key]):
                yield from _leaves(branch, f"{name}.{key}" if name else str(key), opened, seen)
