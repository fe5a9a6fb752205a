"""The `initx` program: its commands, and how it ends."""

import gc
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from .. import __version__
from ..engine.errors import InputError, printable, unknown
from ..engine.openmp import brief_spins
from . import streams

TASKS = {
    "See why a start fails": ("explore", "learn", "propagate", "histogram"),
    "Check your own model": ("run", "check", "inspect", "diff", "scale"),
    "Find what trains": ("train", "tune"),
    "Look up an initializer": ("describe", "list", "defaults"),
}
"""The modules in `commands/`, under their headings in the help."""

COMMANDS = tuple(name for names in TASKS.values() for name in names)
_YOUNG_OBJECTS = 50_000  # between collections; imports make many objects and no garbage
_OWN_FLAGS = ("-h", "--help", "--version", "--install-completion", "--show-completion")


class _ByTask(TyperGroup):
    """Lists the commands under their tasks, each with the first line of its help."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for task, names in TASKS.items():
            helps = {name.ljust(width): self.commands[name].help or "" for name in names}
            with formatter.section(task):
                formatter.write_dl([(name, text.split("\n")[0]) for name, text in helps.items()])


def _version(asked: bool) -> None:
    if asked:
        print(f"initx {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Will the signal and its gradient survive this network? If not: where, why, and the fix.

    Without a command, initx opens the explorer. A signal that survives does not prove that a
    network learns; `initx train` tries it.

    \b
    Examples:
      initx
      initx learn
      initx propagate --init glorot_uniform --depth 30
      initx train --init he --init mirrored
      initx tune --activation tanh --depth 100
      initx describe he_normal 5x5x3x6
      initx run train.py

    Exit status: 0 done, 1 a check found an error, 2 bad input.
    """


def build(names: Sequence[str] = COMMANDS) -> typer.Typer:
    from .options import with_groups_expanded  # it loads numpy, which must wait for `main`

    app = typer.Typer(
        cls=_ByTask,
        callback=_root,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in names:
        module = import_module(f".commands.{name}", __package__)
        app.command(name, context_settings=getattr(module, "CONTEXT", None))(
            with_groups_expanded(module.command)
        )
    return app


def run(arguments: Sequence[str]) -> int:
    """Runs one command line, and returns its exit status."""
    first = arguments[0] if arguments else "-"
    if first.startswith("-") and first not in _OWN_FLAGS and "_INITX_COMPLETE" not in os.environ:
        first, arguments = "explore", ["explore", *arguments]
    try:
        if not (first in COMMANDS or first.startswith("-")):
            raise unknown("command", first, COMMANDS)
        # Building only the command that runs saves importing the others.
        app = build([first]) if first in COMMANDS else build()
        with streams.collected() if set(arguments) & set(_OWN_FLAGS) else nullcontext():
            return int(app(list(arguments), prog_name="initx", standalone_mode=False) or 0)
    except InputError as error:
        message = str(error)
    except typer.TyperException as error:
        message = error.format_message()
    except MemoryError:
        message = "out of memory; use a smaller network or batch"
    streams.tell(f"initx: {printable(message)}\n")
    return 2


def main() -> None:
    os.environ |= brief_spins()
    # The user's own code keeps its threads and its collector.
    if sys.argv[1:2] not in (["run"], ["check"], ["diff"], ["scale"]):
        # numpy would start BLAS threads that initx never uses, and they spin while it loads.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        gc.set_threshold(_YOUNG_OBJECTS)
    streams.prepare()
    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    if threading.active_count() > 1:
        # Abandoned work may be inside a long matrix product, which a normal exit would wait for.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    gc.freeze()  # spares the last collection
    sys.exit(status)
