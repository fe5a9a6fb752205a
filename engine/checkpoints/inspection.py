"""`inspect`: the audit of a checkpoint, one block of values at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ..arrays import Array
from ..errors import printable
from ..names import by_number, some
from ..numbers import counted
from ..results.findings import Cause, Finding, by_severity, no_error
from ..results.formats import header
from ..results.shown import Shown
from ..weights.tensors import Tensor, mostly_trained
from .checkpoint import open_checkpoint
from .expectations import Expectation, Expected, assign, likely_embeddings
from .faults import faults
from .readers.stored import Stored

_NO_WEIGHTS = ("str", "bytes", "object", "datetime", "timedelta")


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Shown):
    command: ClassVar[str] = "inspect"

    path: str
    tensors: tuple[Tensor, ...]
    roles: Mapping[str, str | None]
    expected: Mapping[str, Expected]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return no_error(self.findings)

    @property
    def layout(self) -> str:
        """torch or keras; mixed for a folder that has both."""
        first, *others = {tensor.kernel.layout for tensor in self.tensors}
        return "mixed" if others else first

    @property
    def trained(self) -> bool:
        return mostly_trained(self.tensors)

    @property
    def summary(self) -> str:
        values = sum(tensor.kernel.size for tensor in self.tensors)
        sizes = f"{counted(len(self.tensors), 'tensor')} · {counted(values, 'value')}"
        summary = f"{self.path} · {sizes} · {self.layout} layout"
        return f"{summary} · looks trained" if self.trained else summary

    def rows(self) -> list[dict[str, Any]]:
        rows = [tensor.to_dict() for tensor in self.tensors]
        for row in rows:
            expected = self.expected.get(row["name"])
            row["expected"] = expected and str(expected.scheme)
            row["expected_std"] = expected and expected.distribution.std
            row["role"] = self.roles[row["name"]]
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            **header(self.command),
            "path": self.path,
            "layout": self.layout,
            "trained": self.trained,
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
    layout: str | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Inspection:
    """Audit a checkpoint's file or folder. Without a `layout`, that of its format holds.

    Each of `expect` is `GLOB=SCHEME`; for a tensor that several match, the last one counts.
    """
    if isinstance(expect, Mapping):
        expect = [f"{glob}={scheme}" for glob, scheme in expect.items()]
    texts = [expect] if isinstance(expect, str) else expect
    expectations = [Expectation.parse(text) for text in texts]

    with open_checkpoint(path, layout) as checkpoint:
        stored = sorted(checkpoint.tensors, key=lambda entry: by_number(entry.name))
        expected, unchecked = assign(expectations, stored)
        tensors = _read(stored, progress)
    notes = [*checkpoint.notes, *unchecked]
    if checkpoint.layout_in_doubt:
        notes.append(
            "The format has no layout, so torch is assumed, but the names are those of Keras or "
            "Flax; try --layout keras."
        )
    unread = [entry for entry in stored if entry.size and not entry.read]
    if texts := [entry.name for entry in unread if entry.dtype.startswith(_NO_WEIGHTS)]:
        notes.append(f"Not read, as they hold no numbers: {some(texts)}.")
    if tables := likely_embeddings(tensors, expected):
        notes.append(f"Not checked, as the values are those of a fresh embedding: {some(tables)}.")
        expected = {name: wanted for name, wanted in expected.items() if name not in tables}
    places = {entry.name: place for place, entry in enumerate(stored)}
    found = sorted(
        faults(stored, tensors, expected), key=lambda finding: places[finding.name or ""]
    )
    if weights := [entry for entry in unread if entry.name not in texts]:
        reason = f"initx does not decode {weights[0].dtype}."
        effect = f"It cannot vouch for {some(entry.name for entry in weights)}."
        cause = Cause(reason, "Inspect the weights in another dtype.")
        found.append(Finding("unread", "error", None, effect, cause, weights[0].name))
    roles = {entry.name: entry.role for entry in stored}
    return Inspection(os.fspath(path), tensors, roles, expected, by_severity(found), tuple(notes))


def _read(stored: Sequence[Stored], progress: Callable[[float], None]) -> tuple[Tensor, ...]:
    done, total = 0, sum(entry.size for entry in stored if entry.read)

    def counted(entry: Stored) -> Iterator[Array]:
        nonlocal done
        for block in entry.blocks():
            yield block
            done += block.size
            progress(done / total)

    return tuple(
        Tensor.of(entry.name, entry.kernel, entry.dtype, counted(entry)) for entry in stored
    )
