"""Results as strict JSON and as CSV."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ..errors import printable

SCHEMA = 1
"""It stays as it is while keys are only added."""

Rows = Sequence[Mapping[str, Any]]
Value = TypeVar("Value")


def header(command: str) -> dict[str, Any]:
    """The keys that every document starts with."""
    return {"schema": SCHEMA, "command": command}


def typed(value: object, kind: type[Value]) -> Value:
    """A value of a stored document, which must be of this type."""
    if not isinstance(value, kind):
        raise TypeError(f"{kind.__name__} expected")
    return value


def optional(value: object, kind: type[Value]) -> Value | None:
    return None if value is None else typed(value, kind)


def figure(value: Any) -> float | None:
    """A stored number. Other programs write 1.0 as 1."""
    return None if value is None else float(value)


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
