"""What a pickle gets in place of the classes and functions that it names, so that none runs."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import torch

from ....errors import InputError
from ..stored import shown


class HeldTensorError(Exception):
    """An object that was not built holds a tensor, which would go unseen. It names the class."""


class Inert:
    """Takes any arguments and any state, and keeps nothing."""

    def __new__(cls, *arguments: object, **keywords: object) -> "Inert":
        made = super().__new__(cls)
        made.__setstate__((arguments, keywords))
        return made

    def __setstate__(self, state: object) -> None:
        waiting, seen = [state], set()
        while waiting:
            if isinstance(value := waiting.pop(), torch.Tensor):
                raise HeldTensorError(type(self).__name__)
            value = vars(value) if isinstance(value, Namespace) else value
            if isinstance(value, dict | list | tuple | set) and id(value) not in seen:
                seen.add(id(value))
                waiting += value.values() if isinstance(value, dict) else value


def stand_in(name: str) -> Callable[..., object]:
    """For a dotted name. A dict's contents follow its making, and only a real one can take them."""
    if name == "collections.defaultdict":
        return lambda *factory: {}
    return type(name, (Inert,), {})


def require_safe_loads(path: Path) -> None:
    if torch.__version__ < "2.6":  # it compares as a version, not as text
        raise InputError(
            f"{shown(path)} needs PyTorch 2.6 or later, since in earlier ones a file can run code "
            "in spite of weights_only; upgrade it"
        )
