"""A saved result of `check` or `run` as named parameters, of which it keeps only figures."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..arrays import Shape
from ..checkpoints.folders import is_index
from ..checkpoints.readers.stored import Stored, is_shape
from ..checkpoints.roles import roles_of
from ..errors import InputError, quoted
from ..models.common.numpy_code import split_block
from ..results.check import Check
from ..results.formats import typed
from ..weights.summary import Summary, together


def is_result(text: str) -> bool:
    """Whether a path may be that of a result. The index of a checkpoint's shards is JSON too."""
    return text.lower().endswith(".json") and not is_index(Path(os.path.expanduser(text)))  # noqa: PTH111


@dataclass(frozen=True, eq=False)
class Pinned:
    framework: str
    tensors: Sequence[Stored]
    ordered: bool
    blocks: Mapping[str, Mapping[Shape, Summary]]
    """The figures of each tensor, by the index of each block. That is () unless it is a stack."""

    @classmethod
    def of(cls, result: object, label: str) -> Self:
        if not isinstance(result, Check):
            command = quoted(getattr(result, "command", ""))
            raise InputError(
                f"{quoted(label, 200)} is a result of {command}; diff takes those of check and run"
            )
        try:
            return cls._read(result)
        except (LookupError, TypeError, ValueError):
            raise InputError(f"the parameters in {quoted(label, 200)} are damaged") from None

    @classmethod
    def _read(cls, result: Check) -> Self:
        framework = str(result.experiment.get("framework", "torch"))
        layout = "torch" if framework in ("torch", "equinox") else "keras"
        blocks, rows = defaultdict[str, dict[Shape, Summary]](dict), {}
        for row in result.parameters:
            name, block = split_block(row["name"])
            index = tuple(int(number) for number in block[1:-1].split("][") if number)
            blocks[name][index], rows[name] = _figures(row), row
        tensors = []
        for name, row in rows.items():
            stack = (max(axis) + 1 for axis in zip(*blocks[name], strict=True))
            shape, dtype = (*stack, *row["shape"]), typed(row["dtype"], str)
            size = len(blocks[name]) * math.prod(row["shape"])
            if not is_shape(shape) or size != math.prod(shape):
                raise ValueError("the blocks are not those of one stack")
            tensors.append(Stored(name, shape, dtype, Path(name), lambda: iter(()), layout))
        roles = roles_of(tensors) | {
            f"{path}.weight".lstrip("."): "kernel" if kind == "Linear" else "embedding"
            for path, kind in result.modules.items()
            if kind in ("Linear", "Embedding", "EmbeddingBag")
        }
        tensors = [replace(tensor, role=roles[tensor.name]) for tensor in tensors]
        return cls(framework, tensors, framework in ("torch", "keras"), blocks)

    def figures_of(self, tensor: Stored, block: Shape) -> Summary:
        own = self.blocks[tensor.name].items()
        return together([x for at, x in own if at[: len(block)] == block[: len(at)]])


def _figures(row: Mapping[str, Any]) -> Summary:
    mean, std, low, high = (
        math.nan if row[key] is None else row[key] for key in ("mean", "std", "low", "high")
    )
    size = math.prod(row["shape"])
    lost, zeros = typed(row["not_finite"], int), typed(row["zeros"], int)
    if std < 0 or low > high or not (0 <= lost <= size and 0 <= zeros <= size):
        raise ValueError("no values have these figures")
    return Summary(size, mean, std, low, high, nans=lost, zeros=zeros)
