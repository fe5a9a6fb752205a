"""Opens the explorer. Only this module imports Textual, and only then."""

import gc
import os
import sys
from typing import Annotated

import typer

from ..engine.errors import InputError
from ..engine.experiments.experiment import Experiment
from ..engine.results.report import Report
from .options import Ascii, with_experiment


@with_experiment
def explore(
    experiment: Experiment,
    ascii: Ascii = False,
    light: Annotated[bool, typer.Option("--light", help="Start in the light theme.")] = False,
) -> None:
    """Open the explorer, as `initx` alone does. Press ? inside for the keys.

    \b
    Examples:
      initx explore --example batchnorm
      initx explore --init torch.default --init he --kernel 3x3x3x32
    """
    require_terminal()
    open_explorer(experiment, ascii=ascii, light=light)


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise InputError(
            "the explorer needs a terminal (over SSH, use ssh -t); "
            "without one, use `initx propagate`"
        )


def open_explorer(
    subject: Experiment | Report, *, ascii: bool = False, light: bool = False
) -> None:
    from ..tui.app import Explorer
    from ..tui.session import Session

    gc.freeze()  # or a key would now and then wait for a walk over every imported module
    app = Explorer(Session(subject, ascii=ascii or _plain_locale(), light=light))
    app.run()
    if app.return_code:
        raise typer.Exit(app.return_code)


def _plain_locale() -> bool:
    """In the C locale Python sets LC_CTYPE to C.UTF-8, so the encoding alone cannot tell."""
    chosen = os.environ.get("LC_CTYPE", "").removeprefix("C.UTF-8")
    name = os.environ.get("LC_ALL") or chosen or os.environ.get("LANG")
    return name in ("C", "POSIX") or not sys.stdout.encoding.lower().startswith("utf")
