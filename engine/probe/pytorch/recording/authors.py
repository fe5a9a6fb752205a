"""Records which line of code last wrote each parameter, while a model is being built."""

import math
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...trace import Write
from ...user_errors import is_installed, site_of
from ..functions import COPIES, is_query, name_of, written
from ..values import array_of, measurable, moments, tensors_in

_OURS = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]))
_PLACEHOLDERS = {"empty", "zeros", "ones", "randn", "rand", "Tensor"}
"""What a constructor makes with these is a default, or only holds a place."""
_REPLACEMENTS = ("normal_", "uniform_", "zero_", "fill_", "copy_", "constant_", "orthogonal_")


@dataclass(eq=False)
class _Stroke:
    """One write, with the one that it replaced."""

    site: str
    deliberate: bool
    """Whether a constructor chose this value, rather than take a default."""
    previous: "_Stroke | None" = None
    mean: float = math.nan
    std: float = math.nan
    blank: bool = False
    """Whether it only set memory aside."""


class Authors(TorchFunctionMode):
    def __init__(self) -> None:
        self._strokes: weakref.WeakKeyDictionary[Any, _Stroke] = weakref.WeakKeyDictionary()
        """The last write to each storage, which a parameter shares with `.data` and its views."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, name_of(func)
        if is_query(func) or name.endswith("et__"):
            return func(*args, **kwargs)
        for target in filter(measurable, written(name, args, kwargs)):
            self._write(target, replaces=name.endswith(_REPLACEMENTS) or name == "__setitem__")
        result = func(*args, **kwargs)
        for made in filter(measurable, tensors_in(result)):
            if (storage := made.untyped_storage()) not in self._strokes:
                copied = name in COPIES and measurable(args[0]) and self._stroke_of(args[0])
                self._strokes[storage] = copied or _stroke(
                    name.removesuffix("_like") not in _PLACEHOLDERS
                )
                self._strokes[storage].blank |= name.startswith("empty")
        return result

    def _stroke_of(self, tensor: Tensor) -> _Stroke | None:
        return self._strokes.get(tensor.untyped_storage())

    def _write(self, target: Tensor, replaces: bool) -> None:
        last = self._stroke_of(target)
        blank = not last or last.blank
        stroke = _stroke(deliberate=not blank)
        whole = target.numel() * target.element_size() == target.untyped_storage().nbytes()
        if last and not blank and replaces and whole and last.site != stroke.site:
            stroke.previous = _Stroke(last.site, last.deliberate, last.previous)
            if last.deliberate:
                stroke.previous.mean, stroke.previous.std, _ = moments(array_of(target))
        elif last and last.site == stroke.site and not blank:  # one initializer, several steps
            return
        self._strokes[target.untyped_storage()] = stroke

    def of(self, model: nn.Module) -> dict[str, Write]:
        """A line is a blanket if it wrote more parameters than the one whose value it replaced."""
        strokes = {
            n: s for n, p in model.named_parameters() if measurable(p) and (s := self._stroke_of(p))
        }
        reach: dict[str, set[str]] = defaultdict(set)
        for name, last in strokes.items():
            for stroke in _history(last):
                reach[stroke.site].add(name)
        writes = {}
        for name, last in strokes.items():
            lost = last.previous
            undone = lost and lost.deliberate and reach[lost.site] < reach[last.site]
            writes[name] = Write(
                last.site, Write(lost.site, None, lost.mean, lost.std) if lost and undone else None
            )
        return writes


def _history(stroke: _Stroke | None) -> Iterator[_Stroke]:
    while stroke:
        yield stroke
        stroke = stroke.previous


def _stroke(deliberate: bool) -> _Stroke:
    """A write at the innermost line outside PyTorch and libraries' helpers such as `normal_`."""
    frame: FrameType | None = sys._getframe(2)
    site, constructing = "", False
    while frame:
        file, function = frame.f_code.co_filename, frame.f_code.co_name
        helper = function.endswith("_") and not function.endswith("__") and is_installed(file)
        if not site and file.startswith(_OURS):
            deliberate &= function not in ("reset_parameters", "_reset_parameters", "__init__")
        elif not (site or helper or file.startswith("<frozen") or file.endswith("/copy.py")):
            site = site_of(file, frame.f_lineno)
        constructing |= bool(site) and function == "__init__"
        frame = frame.f_back
    return _Stroke(site, deliberate and constructing)
