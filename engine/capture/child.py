"""The process in which a script runs. It answers in lines of JSON, and never unwinds.

It imports nothing heavy before the script does, which may set the environment first.
"""

import json
import os
import random
import runpy
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import InputError, quoted
from ..models.imports import after_import
from ..models.saves import before_overwriting
from ..models.user_errors import as_input_error
from .line import Line

if TYPE_CHECKING:
    from ..models.diary import Diary

_FOLLOWERS = {"torch": "pytorch.script.hooks", "keras": "keras.fit", "jax": "jax.script"}


class Child:
    def __init__(
        self, arguments: list[str], steps: int, wishes: dict[str, Any], stays: bool
    ) -> None:
        """One that `stays` takes requests on stdin after its first answer."""
        self._arguments, self._steps, self._wishes = arguments, steps, wishes
        self._process, self._script = os.getpid(), sys.modules["__main__"]
        self._line = Line(stays)

    @cached_property
    def _diary(self) -> "Diary":
        from ..models.diary import Diary
        from ..models.step import MOST_BATCHES

        seed, histograms, race = (self._wishes[key] for key in ("seed", "histograms", "race"))
        kept = max(MOST_BATCHES, self._steps if race else 0)
        return Diary(self._steps, seed, histograms, self.end, kept)

    def run(self) -> NoReturn:
        random.seed(seed := self._wishes["seed"])
        before_overwriting(self._spare)
        with ExitStack() as hooks:
            hooks.enter_context(
                after_import("numpy.random", lambda: sys.modules["numpy.random"].seed(seed % 2**32))
            )
            for package, module in _FOLLOWERS.items():
                hooks.enter_context(after_import(package, partial(self._follow, module)))
            try:
                self._start(*self._arguments)
            except BaseException as error:
                finished = isinstance(error, SystemExit) and not error.code
                self.end(None if finished else error)
            self.end(None)

    def _spare(self, checkpoint: str) -> None:
        """A few steps must not cost the user the result of a real run."""
        if self._diary.follower:
            note = f"The script was ended before it replaced {quoted(checkpoint, 200)}."
            self._diary.notes.append(note)
            self.end(None)

    def _follow(self, module: str) -> None:
        self._script = sys.modules["__main__"]  # which is gone by the time that the script ends
        import_module(f"..models.{module}", __package__).follow(self._diary)

    def _start(self, first: str, *rest: str) -> None:
        """As `python` would."""
        sys.argv = list(rest) if first == "-m" else [first, *rest]
        sys.path.insert(0, str(Path.cwd() if first == "-m" else Path(first).resolve().parent))
        if first == "-m":
            runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(first, run_name="__main__")

    def end(self, error: BaseException | None) -> NoReturn:
        """No `finally` or `atexit` code of the script's gets to save a half-trained model."""
        try:
            for stream in (sys.stdout, sys.stderr, sys.__stdout__):
                with suppress(Exception):
                    stream.flush()  # type: ignore[union-attr]
            self._answer(_explained(error))
        finally:
            os._exit(0)

    def _answer(self, error: str | None) -> None:
        from ..models.diary import failure_of

        diary = self._diary
        diary.busy = True
        if diary.follower is None or os.getpid() != self._process:
            self._line.send({"error": error or _untrained(diary.step)})
            return
        try:
            from ..check.bench import at_work
            from ..check.wishes import Wishes
            from .judging import ScriptBench

            # A start that is a function of the script must not run the script again.
            if not hasattr(sys.modules["__main__"], "__file__"):
                sys.modules["__main__"] = self._script
            script = sys.modules["__main__"]
            sys.modules.setdefault(Path(getattr(script, "__file__", "__main__")).stem, script)
            with at_work():
                bench = ScriptBench(diary, self._arguments, error, Wishes(**self._wishes))
            self._line.send(bench.checked(self._line.watch).to_dict())
        except Exception as failure:
            self._line.send({"error": error or str(failure_of(failure))})
            return
        self._line.serve(bench)


def _untrained(updates: int) -> str:
    if updates:
        return "the script's optimizer steps, but no backward pass runs; call backward on the loss"
    return (
        "the script ended without training: no backward pass of PyTorch and no fit of Keras ran in "
        "its process; for any other loop, use `initx check`"
    )


def _explained(error: BaseException | None) -> str | None:
    if error is None or type(error) is InputError:
        return str(error) if error else None
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return f"the script exited with status {error.code}"
    try:
        with as_input_error(lambda: "in the script"):
            raise error
    except InputError as described:
        from ..models.building import explained

        return str(explained(described))
    except BaseException:  # the script has raised one such as KeyboardInterrupt
        return f"the script ended with {type(error).__name__}"


def _end_with(parent: int) -> None:
    """If initx itself is killed, the script and its workers must not train on."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    if os.name == "posix":
        threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    Child(**json.loads(sys.argv[1])).run()
