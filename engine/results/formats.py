"""Results as strict JSON and as CSV, and the way back from JSON."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import numpy as np

from ..arrays import Array
from ..errors import printable
from .shown import Shown

SCHEMA = 1
"""It stays as it is while keys are only added."""

Rows = Sequence[Mapping[str, Any]]
Value = TypeVar("Value")


def header(command: str) -> dict[str, Any]:
    """The keys that every document starts with."""
    return {"schema": SCHEMA, "command": command}


@dataclass(frozen=True, eq=False, repr=False)
class Loadable(Shown):
    """A result that goes to JSON and comes back through `initx.load`."""

    stored: Mapping[str, Any] | None = field(default=None, kw_only=True)
    """The document that it was loaded from. It may hold keys that this release does not know."""

    def to_dict(self) -> dict[str, Any]:
        return header(self.command) | dict(self.stored or self._document())

    def _document(self) -> dict[str, Any]:
        """Its keys after the header."""
        raise NotImplementedError


def restored(kind: type[Value], stored: Mapping[str, Any], /, **known: Any) -> Value:
    """A dataclass from the keys that are named like its fields, each checked against its type.

    A field with a default may be missing, as it is from an earlier release's document.
    """
    for own in fields(kind):  # type: ignore[arg-type]
        required = own.default is MISSING and own.default_factory is MISSING
        if own.name not in known and (required or own.name in stored):
            known[own.name] = read_as(own.type, stored[own.name])
    return kind(**known)


def read_as(kind: Any, value: Any) -> Any:
    """A stored value as the type that an annotation names."""
    container, parts = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if kind is float:  # other programs write 1.0 as 1
        return float(value)
    if kind == Array:
        return np.array([np.nan if item is None else float(item) for item in typed(value, list)])
    if container is UnionType:
        return None if value is None else read_as(parts[0], value)
    if container in (list, tuple):
        return container(read_as(parts[0], item) for item in typed(value, list))
    if container in (dict, Mapping):
        return {key: read_as(parts[1], item) for key, item in typed(value, dict).items()}
    if hasattr(kind, "from_dict"):
        return kind.from_dict(value)
    return restored(kind, value) if hasattr(kind, "__dataclass_fields__") else typed(value, kind)


def typed(value: object, kind: type[Value]) -> Value:
    """A value of a stored document, which must be of this type."""
    if not isinstance(value, kind):
        raise TypeError(f"{kind.__name__} expected")
    return value


def as_json(document: Mapping[str, Any]) -> str:
    return json.dumps(document, allow_nan=False) + "\n"


def as_csv(rows: Rows) -> str:
    """The columns are every key of any row, in the order in which they first appear."""
    text = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row.get(key)) for key in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = ("x" if all(isinstance(part, int) for part in value) else "; ").join(
            map(str, value)
        )
    if not isinstance(value, str):
        return value
    # A spreadsheet runs a cell that starts like a formula; an apostrophe keeps it text.
    text = printable(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
