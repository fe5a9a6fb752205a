"""A result from the JSON document that a command or the explorer wrote."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError, printable, quoted
from ..numbers import megabytes
from .check import Check
from .diff import Diff
from .findings import Finding
from .followed import Followed
from .formats import SCHEMA, as_json, header, read_as, restored, typed
from .race import Race
from .report import Report
from .scaling import CoordinateCheck
from .tuning import Tuning

MAX_BYTES = 2e9

_KINDS: dict[str, type[Report | CoordinateCheck]] = {
    kind.command: kind for kind in (Report, Race, Tuning, Check, Followed, CoordinateCheck)
}

_TELLTALE_KEYS = {
    "check": {"runs", "parameters"},
    "tune": {"runs", "arguments"},
    "propagate": {"runs"},
    "histogram": {"experiment", "histograms"},
    "inspect": {"tensors", "findings"},
    "describe": {"scheme", "fan_in"},
    "list": {"schemes", "activations"},
    "defaults": {"kind", "parameters"},
}
"""The first release wrote no `command`. The first entry whose keys are all there tells it."""


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    """The result of a command that has no runs, such as `describe` or `inspect`."""

    command: str
    stored: Mapping[str, Any]
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return bool(self.stored.get("ok", True))

    def to_dict(self) -> dict[str, Any]:
        return header(self.command) | dict(self.stored)

    def __repr__(self) -> str:
        return "\n  ".join([printable(f"initx {self.command}"), *map(str, self.findings)])


Result = Report | Diff | CoordinateCheck | Document


def load(path: str | os.PathLike[str]) -> Result:
    """Its `to_dict()` holds all that the file does."""
    if not isinstance(path, str | os.PathLike):
        raise InputError("a saved result must be given as the path of its JSON file")
    name = quoted(os.fspath(path), 200)
    stored = _read(Path(os.path.expanduser(path)), name)  # noqa: PTH111  (`~x` may be a file)
    schema = stored.get("schema") if isinstance(stored, dict) else None
    if type(schema) is int and schema > SCHEMA:
        raise InputError(
            f"{name} has schema {quoted(schema)}, from a later initx; this one reads schema "
            f"{SCHEMA}, so upgrade it"
        )
    command = _command(stored) if type(schema) is int and schema == SCHEMA else None
    if not isinstance(command, str):
        raise InputError(f"{name} is JSON, but not a result that initx wrote")
    try:
        as_json(stored)
        return _result(command, stored)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        flaw = f"lacks the key {quoted(error.args[0])}" if type(error) is KeyError else "is damaged"
        raise InputError(f"{name} is a result of {quoted(command)} that {flaw}") from None


def _read(path: Path, name: str) -> Any:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            limit = megabytes(MAX_BYTES)
            raise InputError(
                f"{name} has {megabytes(size)}, past the limit of {limit} for a result"
            )
        return json.loads(path.read_bytes())
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{name} is cut short or is not JSON; a result comes from --format json, or from "
            "the explorer's s"
        ) from None


def _command(stored: Mapping[str, Any]) -> object:
    evident = (command for command, keys in _TELLTALE_KEYS.items() if keys <= stored.keys())
    return stored.get("command") or next(evident, None)


def _result(command: str, stored: Mapping[str, Any]) -> Result:
    if command == Diff.command:
        return restored(Diff, stored, stored=stored)
    if command not in _KINDS:
        return Document(command, stored, read_as(tuple[Finding, ...], stored.get("findings", [])))
    result = _KINDS[command].from_dict(stored)
    typed(result.summary, str)  # it reads the settings, so any that is missing shows here
    return result
