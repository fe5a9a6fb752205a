"""Starts the process that runs a script, and reads what it has found."""

import json
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen

from ..errors import InputError, quoted
from ..experiments.options import OPTIONS
from ..notation import syntax
from ..results.followed import Followed

STEPS, MAX_STEPS = 20, 10**9

_HOME = str(Path(str(sys.modules["initx"].__file__)).absolute().parents[1])
"""Where the child finds initx, if it is not installed."""
_START = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from initx.engine.capture.child import main; sys.path.pop(); main()"
)


def run(
    arguments: Sequence[str | os.PathLike[str]],
    *,
    steps: object = None,
    seed: object = 1,
    fix: bool = True,
    strict: bool = False,
    keep: str | Iterable[str] = (),
    fresh: str | Iterable[str] = (),
    histograms: bool = False,
) -> Followed:
    """`arguments` are those that would follow `python`."""
    order = {
        "arguments": _read_arguments(arguments),
        "steps": STEPS if steps is None else syntax.whole(1, MAX_STEPS)(steps, "steps"),
        "wishes": {
            "seed": OPTIONS["seed"].read(seed, "seed"),
            "fix": bool(fix),
            "strict": bool(strict),
            "keep": [keep] if isinstance(keep, str) else list(map(str, keep)),
            "fresh": [fresh] if isinstance(fresh, str) else list(map(str, fresh)),
            "histograms": bool(histograms),
        },
    }
    command = [sys.executable, "-P", "-c", _START, _HOME, json.dumps(order)]
    # In a session of its own Ctrl-C does not reach the script, which would unwind and save.
    with Popen(command, stdout=PIPE, start_new_session=True) as child:
        try:
            assert child.stdout
            answer = child.stdout.readline()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL) if os.name == "posix" else child.kill()
    if not answer.endswith(b"\n"):
        how = (
            f"signal {-child.returncode}" if child.returncode < 0 else f"status {child.returncode}"
        )
        raise InputError(f"the script's process ended abruptly, with {how}")
    if "schema" not in (document := json.loads(answer)):
        raise InputError(document["error"])
    return Followed.from_dict(document)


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
