"""TOML files: a teacher's lesson, and a project's settings."""

import tomllib
from pathlib import Path
from typing import Any

from ..errors import InputError

MAX_BYTES = 1_000_000


def read_toml(path: Path) -> dict[str, Any]:
    """The caller's message names the file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) <= MAX_BYTES:
            return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except UnicodeError:
        raise InputError("it is not UTF-8; save it in that encoding") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid TOML: {error}") from None
    raise InputError("it is past the limit of 1 MB")
