"""Only this command imports Textual, and only once it has a terminal."""

import gc
import os
import sys
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from ...engine.errors import InputError
from ...engine.experiments.examples import experiment_from, lesson_named
from ...tui.state.course import Place
from ..experiment_options import ExperimentFlags
from ..options import Ascii, Light
from ..printer import Printer

if TYPE_CHECKING:
    from ...engine.experiments.experiment import Experiment
    from ...engine.results.check import Check
    from ...engine.results.loading import Result
    from ...tui.state.rivals import Live

_HEAD_START_SECONDS = 0.3


def command(
    flags: ExperimentFlags,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE.json]", help="A saved result to open.")
    ] = None,
    ascii: Ascii = False,
    light: Light = False,
) -> int:
    """Open the explorer, as `initx` alone does. Press ? inside for the keys.

    \b
    Examples:
      initx explore --example batchnorm
      initx explore --init torch.default --init he --kernel 3x3x3x32
      initx explore result.json
    """
    subject = _chosen(flags) if file is None else _saved(file, flags)
    require_terminal()
    open_explorer(subject, Printer.parse("table", ascii), light)
    return 0


def _chosen(flags: dict[str, Any]) -> "Experiment | Place":
    """An example that no flag changes comes with its lesson."""
    if [name for name, value in flags.items() if value is not None] == ["example"]:
        return Place(lesson_named(flags["example"]))
    return experiment_from(**flags)


def _saved(file: str, flags: dict[str, Any]) -> "Result":
    from ...engine.results.loading import load
    from ...tui.state.saved import reopened

    for name, value in flags.items():
        if value is not None:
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
    subject: "Experiment | Place | Result",
    printer: Printer,
    light: bool = False,
    live: "Live | None" = None,
) -> "Check | None":
    """Returns a model's result as the explorer has left it."""
    from ...tui.state.session import Session

    gc.disable()  # imports make many objects and no garbage
    session = Session(subject, ascii=printer.ascii or _plain_locale(), light=light, live=live)
    # Beside Textual's start, a quick simulation would take twice as long, and be drawn twice.
    session.wait(_HEAD_START_SECONDS)
    from ...tui.app import Explorer

    gc.freeze()  # or a key would now and then wait for a walk over every imported module
    gc.enable()
    app = Explorer(session)
    app.run()
    if live:
        session.rivals.wait()
    if app.return_code:
        raise typer.Exit(app.return_code)
    if session.comparison.command not in ("check", "run"):
        return None
    from ...engine.views.audits import verdict_and_fix

    # The explorer's screen has vanished, and the fix is what the user came for.
    check = cast("Check", session.comparison.report)
    printer.emit(check, printer.lines(verdict_and_fix(check)))
    return check


def _plain_locale() -> bool:
    """In the C locale Python sets LC_CTYPE to C.UTF-8, so the encoding alone cannot tell."""
    chosen = os.environ.get("LC_CTYPE", "").removeprefix("C.UTF-8")
    name = os.environ.get("LC_ALL") or chosen or os.environ.get("LANG")
    return name in ("C", "POSIX")
