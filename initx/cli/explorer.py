"""Opens the explorer. Only this module imports Textual, and only then."""

import gc
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, cast

import typer

from ..engine.errors import InputError
from ..engine.experiments.experiment import Experiment
from .options import Ascii, with_experiment
from .output import Output

if TYPE_CHECKING:
    from ..engine.results.check import Check
    from ..engine.results.loading import Result

_HEAD_START_SECONDS = 0.3


@with_experiment
def explore(
    experiment: Experiment,
    context: typer.Context,
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE.json]", help="A saved result to open."),
    ] = None,
    ascii: Ascii = False,
    light: Annotated[bool, typer.Option("--light", help="Start in the light theme.")] = False,
) -> None:
    """Open the explorer, as `initx` alone does. Press ? inside for the keys.

    \b
    Examples:
      initx explore --example batchnorm
      initx explore --init torch.default --init he --kernel 3x3x3x32
      initx explore result.json
    """
    subject = experiment if file is None else _saved(file, context.params)
    require_terminal()
    open_explorer(subject, ascii=ascii, light=light)


def _saved(file: str, flags: Mapping[str, object]) -> "Result":
    from ..engine.results.loading import load
    from ..tui.state.saved import reopened

    for name, value in flags.items():
        if value not in (None, (), []) and name not in ("file", "ascii", "light"):
            flag = "--" + name.replace("_", "-")
            raise InputError(f"a saved result brings its own settings; give the file or {flag}")
    result = load(file)
    reopened(result)  # what is wrong with the file comes before the lack of a terminal
    return result


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise InputError(
            "the explorer needs a terminal (over SSH, use ssh -t); "
            "without one, use `initx propagate`"
        )


def open_explorer(
    subject: "Experiment | Result", *, ascii: bool = False, light: bool = False
) -> None:
    from ..tui.state.session import Session

    gc.disable()  # imports make many objects and no garbage
    session = Session(subject, ascii=ascii or _plain_locale(), light=light)
    # Beside Textual's start, a quick simulation would take twice as long, and be drawn twice.
    session.wait(_HEAD_START_SECONDS)
    from ..tui.app import Explorer

    gc.freeze()  # or a key would now and then wait for a walk over every imported module
    gc.enable()
    app = Explorer(session)
    app.run()
    if app.return_code:
        raise typer.Exit(app.return_code)
    if session.comparison.command == "check":
        _leave_findings(cast("Check", subject), Output.of("table", ascii))


def _leave_findings(check: "Check", output: Output) -> None:
    """The explorer's screen vanishes when it ends, and the fix is what the user came for."""
    from .audits import checked

    lines = checked(output, replace(check, parameters=()), every_parameter=False)
    output.emit(check.to_dict, check.rows, lambda: map(output.text, lines))


def _plain_locale() -> bool:
    """In the C locale Python sets LC_CTYPE to C.UTF-8, so the encoding alone cannot tell."""
    chosen = os.environ.get("LC_CTYPE", "").removeprefix("C.UTF-8")
    name = os.environ.get("LC_ALL") or chosen or os.environ.get("LANG")
    return name in ("C", "POSIX") or not sys.stdout.encoding.lower().startswith("utf")
