"""Tells when a script is about to replace a checkpoint that was there before it started."""

import functools
import inspect
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".tar", ".pkl", ".safetensors", ".keras", ".h5")


def before_overwriting(call: Callable[[str], object]) -> None:
    started = time.time()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            target = arguments[0]
        elif event in ("os.rename", "os.remove"):
            target = arguments[1 if event == "os.rename" else 0]
        else:
            return
        with suppress(OSError, TypeError):
            path = Path(os.fsdecode(target))
            if path.suffix in _SUFFIXES and path.stat().st_mtime < started:
                call(str(path))

    sys.addaudithook(audit)


def announcing(save: Callable[..., Any], argument: str) -> Any:
    """A function that writes from compiled code, made to tell the audit of the file first."""

    @functools.wraps(save)
    def announced(*args: Any, **kwargs: Any) -> Any:
        path = inspect.signature(save).bind(*args, **kwargs).arguments[argument]
        sys.audit("open", path, "w", os.O_WRONLY)
        return save(*args, **kwargs)

    return announced
