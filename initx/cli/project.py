"""`[tool.initx]` in the working folder's pyproject.toml: what a team has settled on."""

from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from ..engine.errors import InputError, quoted, unknown

_FILE = Path("pyproject.toml")


@dataclass(frozen=True)
class Project:
    ignore: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    strict: bool = False

    @classmethod
    def read(cls) -> Self:
        from ..engine.check.ignoring import Ignored

        try:
            settings = _table()
            for key in settings.keys() - (known := [own.name for own in fields(cls)]):
                raise unknown("key in [tool.initx]:", key, known)
            project = cls(**{key: _value(key, value) for key, value in settings.items()})
            Ignored.parse(project.ignore)
        except InputError as error:
            raise InputError(f"{_FILE}: {error}") from None
        return project

    def is_strict(self, flag: bool | None) -> bool:
        return self.strict if flag is None else flag


def _table() -> dict[str, Any]:
    from ..engine.notation.toml import MAX_BYTES, read_toml

    try:
        tools = read_toml(_FILE).get("tool") if _FILE.is_file() else None
    except InputError:
        # Other tools may read a newer TOML than Python does. Without our table, that is no matter.
        with suppress(OSError), _FILE.open("rb") as file:
            if b"initx" not in file.read(MAX_BYTES).replace(b"\0", b""):
                return {}
        raise
    table = tools.get("initx", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise InputError("tool.initx must be a table, under the heading [tool.initx]")
    return table


def _value(key: str, value: Any) -> Any:
    if key == "strict":
        if not isinstance(value, bool):
            raise InputError(f"strict must be true or false, without quotes, not {quoted(value)}")
        return value
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise InputError(f"{key} must be a list of strings, not {quoted(value)}")
    return texts
