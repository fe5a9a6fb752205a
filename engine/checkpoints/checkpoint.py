"""Any checkpoint as a list of tensors, each with its layout and its role."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..kernel import read_layout
from ..names import named, some, split
from .folders import tensors_at
from .readers.stored import Opened, Stored, reading, shown
from .roles import roles_of


@dataclass(frozen=True)
class Checkpoint:
    tensors: tuple[Stored, ...]
    """In the file's own order. Each has a name of its own and a layout."""
    notes: tuple[str, ...]
    """What was left out or assumed."""
    layout_in_doubt: bool
    """Whether torch was assumed for tensors with the names of Keras or Flax."""


@contextmanager
def open_checkpoint(
    path: str | os.PathLike[str], layout: str | None = None
) -> Iterator[Checkpoint]:
    """Lists the tensors of a file or a folder. Their values can be read inside the `with`.

    A `layout` overrides that of the format. Where neither says, it is torch.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise InputError("the checkpoint must be given as the path of a file or a folder")
    layout = None if layout is None else read_layout(layout, "layout")
    # Path.expanduser would raise for a file whose name merely starts with a tilde.
    place = Path(os.path.expanduser(path))  # noqa: PTH111
    with ExitStack() as resources:
        opened = Opened(resources)
        with reading(place):
            tensors = tensors_at(place, opened)
        if not tensors:
            raise InputError(f"{shown(place)} holds no {'weights' if opened.notes else 'tensors'}")
        tensors = list(_told_apart(tensors))
        unknown = (tensor for tensor in tensors if not (layout or tensor.layout))
        in_doubt = any(split(tensor.name)[1] == "kernel" for tensor in unknown)
        if tied := [tensor for tensor in tensors if tensor.tied_to]:
            others = named(tied[0].tied_to or "") if len(tied) == 1 else "earlier tensors"
            opened.note(f"Tied to {others}: {some(tensor.name for tensor in tied)}.")
        roles = roles_of(tensors)
        yield Checkpoint(
            tuple(
                replace(t, layout=layout or t.layout or "torch", role=roles[t.name])
                for t in tensors
            ),
            tuple(opened.notes),
            in_doubt,
        )


def _told_apart(tensors: list[Stored]) -> Iterator[Stored]:
    """Two paths through nested keys can spell one name, as {"a.b": x, "a": {"b": y}} does."""
    uses: Counter[str] = Counter()
    for tensor in tensors:
        uses[tensor.name] += 1
        nth = uses[tensor.name]
        yield replace(tensor, name=f"{tensor.name}#{nth}") if nth > 1 else tensor
