"""`inspect`: the audit of a checkpoint, without a framework and one block of values at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..arrays import Array
from ..errors import InputError, printable
from ..kernel import Kernel, read_layout
from ..results.findings import Finding, by_severity, no_error
from ..results.formats import header
from .checkpoint import open_checkpoint
from .expectations import Expectation, Expected, assign, mismatches
from .files import Stored
from .summary import summarize
from .tensors import Tensor, duplicates, named, outliers, some, symmetric, uninitialized


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    path: str
    layout: str
    tensors: tuple[Tensor, ...]
    expected: Mapping[str, Expected]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return no_error(self.findings)

    @property
    def summary(self) -> str:
        values = sum(tensor.kernel.size for tensor in self.tensors)
        sizes = f"{len(self.tensors):,} tensors · {values:,} values"
        return f"{self.path} · {sizes} · {self.layout} layout"

    def rows(self) -> list[dict[str, Any]]:
        rows = [tensor.to_dict() for tensor in self.tensors]
        for row in rows:
            expected = self.expected.get(row["name"])
            row["expected"] = expected and str(expected.scheme)
            row["expected_std"] = expected and expected.distribution.std
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            **header("inspect"),
            "path": self.path,
            "layout": self.layout,
            "ok": self.ok,
            "notes": list(self.notes),
            "findings": [finding.to_dict(named=True) for finding in self.findings],
            "tensors": self.rows(),
        }

    def __repr__(self) -> str:
        heading = printable(f"{self.path}: {'ok' if self.ok else 'faulty'}")
        return "\n  ".join([heading, *map(str, self.findings)])


def inspect(
    path: str | os.PathLike[str],
    *,
    expect: str | Iterable[str] | Mapping[str, str] = (),
    layout: str = "torch",
    progress: Callable[[float], None] = lambda share: None,
) -> Inspection:
    """Audit a .safetensors file, a shard index, a folder of them, or an .npz.

    Each of `expect` is `GLOB=SCHEME`; for a tensor that several match, the last one counts.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise InputError("the checkpoint must be given as the path of a file or a folder")
    if isinstance(expect, Mapping):
        expect = [f"{glob}={scheme}" for glob, scheme in expect.items()]
    texts = [expect] if isinstance(expect, str) else expect
    expectations = [Expectation.parse(text) for text in texts]
    layout = read_layout(layout, "layout")

    with ExitStack() as resources:
        # Path.expanduser would raise for a file whose name merely starts with a tilde.
        stored, notes = open_checkpoint(Path(os.path.expanduser(path)), resources)  # noqa: PTH111
        floats = [entry for entry in stored if "float" in entry.encoding.name and entry.size]
        kernels = {entry.name: Kernel(entry.shape, layout) for entry in floats}
        expected, unchecked = assign(expectations, kernels)
        tensors = _read(stored, layout, progress)
    if unread := [entry.name for entry in stored if entry.encoding.decode is None]:
        notes.append(f"Not read, as initx does not decode that dtype: {some(unread)}.")
    findings = by_severity(_findings(tensors, expected))
    return Inspection(os.fspath(path), layout, tensors, expected, findings, (*notes, *unchecked))


def _read(
    stored: Sequence[Stored], layout: str, progress: Callable[[float], None]
) -> tuple[Tensor, ...]:
    done, total = 0, sum(entry.size for entry in stored if entry.encoding.decode)

    def counted(entry: Stored) -> Iterator[Array]:
        nonlocal done
        for block in entry.blocks():
            yield block
            done += block.size
            progress(done / total)

    return tuple(
        Tensor(
            entry.name, Kernel(entry.shape, layout), entry.encoding.name, summarize(counted(entry))
        )
        for entry in stored
    )


def _findings(tensors: Sequence[Tensor], expected: Mapping[str, Expected]) -> Iterator[Finding]:
    shapes = {tensor.name: tensor.kernel.shape for tensor in tensors}
    blank = not any(tensor.values.peak > 0 for tensor in tensors if tensor.real)
    for tensor in tensors:
        yield from uninitialized(tensor)
        yield from outliers(tensor)
        if tensor.name in expected:
            yield from mismatches(tensor, expected[tensor.name])
        elif tensor.matrix and tensor.values.constant:
            stem = tensor.name.removesuffix("weight").removesuffix("scale")
            # A norm over several axes has a scale and a bias of one shape; a layer does not.
            if shapes.get(stem + "bias") != tensor.kernel.shape and "mask" not in tensor.name:
                yield from _constant(tensor, blank)
    yield from duplicates(tensors, "Unless they are tied, they were cloned or share a seed.")


def _constant(tensor: Tensor, blank: bool) -> Iterator[Finding]:
    if not tensor.values.zero:
        yield symmetric(tensor)
    elif blank:
        message = f"{named(tensor.name)} is all zeros, like every other tensor in this checkpoint."
        yield Finding("uninitialized", "error", None, message, tensor.name)
    elif not tensor.name.endswith("bias"):
        message = (
            f"{named(tensor.name)} is all zeros. That is sound at the end of a residual branch "
            "or in a head, and fatal before a ReLU; `initx check` can tell which."
        )
        yield Finding("dead", "warning", None, message, tensor.name)
