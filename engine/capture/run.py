"""Starts the process that runs a script, and reads what it has found."""

import json
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import numpy as np

from ..check.wishes import LONG_RACE, Wishes
from ..errors import CancelledError, InputError, quoted
from ..notation import syntax
from ..openmp import brief_spins
from ..results.followed import Followed
from ..results.formats import read_as
from ..results.run import Figures
from ..results.starts import StartRace, Watch

STEPS, MAX_STEPS = 20, 10**9

_HOME = str(Path(str(sys.modules["initx"].__file__)).absolute().parents[1])
"""Where the child finds initx, if it is not installed."""
_START = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from initx.engine.capture.child import main; sys.path.pop(); main()"
)


def run(arguments: Sequence[str | os.PathLike[str]], **options: Any) -> Followed:
    """It takes what `Script` does."""
    with ExitStack() as resources:
        return Script(resources, arguments, **options).checked(lambda share, race: None)


class Script:
    """A script in its process, which answers as a Bench does."""

    def __init__(
        self,
        resources: ExitStack,
        arguments: Sequence[str | os.PathLike[str]],
        *,
        steps: object = None,
        stays: bool = False,
        **wished: object,
    ) -> None:
        """`arguments` would follow `python`. One that `stays` answers until `resources` ends."""
        count: int = 0 if steps is None else syntax.whole(1, MAX_STEPS)(steps, "steps")
        wishes = Wishes.parse(count, **wished)
        if any(map(callable, wishes.init)):
            raise InputError(
                "a script runs in its own process, so name a start as file.py:function"
            )
        order = {
            "arguments": _read_arguments(arguments),
            "steps": count or (LONG_RACE if wishes.race else STEPS),
            "wishes": vars(wishes) | {"steps": count if wishes.race else 0},
            "stays": stays,
        }
        command = [sys.executable, "-P", "-c", _START, _HOME, json.dumps(order)]
        # In a session of its own Ctrl-C does not reach the script, which would unwind and save.
        self._child = Popen(
            command,
            stdin=PIPE if stays else None,
            stdout=PIPE,
            env=os.environ | brief_spins(),
            start_new_session=True,
        )
        self._turn = threading.Lock()
        resources.callback(self._end)

    def checked(self, watch: Watch) -> Followed:
        return Followed.from_dict(self._answer(watch))

    def raced(self, init: Sequence[str], watch: Watch) -> Followed:
        with self._turn:
            self._send({"init": list(init)})
            return self.checked(watch)

    def figures(self, start: str) -> Figures:
        with self._turn:
            self._send({"start": start})
            figures = self._answer(lambda share, race: None)["figures"]
        return {key: np.array(texts, float) for key, texts in figures.items()}

    def _send(self, message: object) -> None:
        if self._child.stdin:
            with suppress(OSError):  # the lack of an answer tells that it has ended
                self._child.stdin.write(json.dumps(message).encode() + b"\n")
                self._child.stdin.flush()

    def _answer(self, watch: Watch) -> dict[str, Any]:
        while "share" in (message := self._received()):
            try:
                watch(message["share"], read_as(StartRace | None, message["race"]))
            except CancelledError:
                self._send(False)
                self._received()
                raise
            self._send(True)
        if "error" in message:
            raise InputError(message["error"])
        return message

    def _received(self) -> dict[str, Any]:
        assert self._child.stdout
        if not (line := self._child.stdout.readline()).endswith(b"\n"):
            status = self._end()
            how = f"signal {-status}" if status < 0 else f"status {status}"
            raise InputError(f"the script's process ended abruptly, with {how}")
        return dict(json.loads(line))

    def _end(self) -> int:
        child = self._child
        if child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL) if os.name == "posix" else child.kill()
        with suppress(OSError), child:  # which closes its pipes
            pass
        return child.wait()


def _read_arguments(given: Sequence[str | os.PathLike[str]]) -> list[str]:
    arguments = (
        [os.fspath(given)] if isinstance(given, str | os.PathLike) else list(map(str, given))
    )
    if arguments in ([], ["-m"]):
        raise InputError("name the script to run, as in train.py, or a module after -m")
    first = arguments[0]
    if first in ("torchrun", "accelerate", "deepspeed") or arguments[1:2] == [
        "torch.distributed.run"
    ]:
        raise InputError("run follows one process; give it the script alone, or use `initx check`")
    if first != "-m" and not os.path.exists(first):  # noqa: PTH110  (it may be no path at all)
        hint = "; leave out python" if first.startswith("python") else ""
        hint = "; `initx check` takes a function" if ".py:" in first else hint
        raise InputError(f"there is no script {quoted(first, 200)}{hint}")
    if first.endswith((".ipynb", ".sh")):
        raise InputError(f"{quoted(first, 200)} is not a Python script")
    return arguments
