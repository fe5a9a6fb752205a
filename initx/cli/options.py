"""The flags that several commands share. Values arrive as text, and the engine reads them."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..engine.errors import InputError
from .output import Output

Command = Callable[..., None]

Format = Annotated[
    str,
    typer.Option(
        "--format",
        metavar="NAME",
        help="table, json or csv.",
        autocompletion=lambda: ["table", "json", "csv"],
    ),
]
Ascii = Annotated[bool, typer.Option("--ascii", help="Draw with ASCII characters only.")]
AllLayers = Annotated[bool, typer.Option("--all-layers", help="Print every layer's figures.")]
Plot = Annotated[bool, typer.Option("--plot", help="Print the charts; goes with the table only.")]


def option(flag: str, metavar: str, help: str, *words: str) -> Any:
    return typer.Option(
        flag, metavar=metavar, help=help, autocompletion=(lambda: list(words)) if words else None
    )


def _figure_path(given: str) -> Path:
    from ..engine.figures.picture import figure_path

    try:
        return figure_path(given)
    except InputError as error:  # typer would drop the message of a ValueError
        raise typer.TyperException(str(error)) from None


FigureFile = Annotated[
    Path | None,
    typer.Option(
        "--figure",
        metavar="FILE",
        help="Also save the charts as .png, .svg or .pdf; needs matplotlib.",
        parser=_figure_path,
    ),
]

Steps = Annotated[str | None, option("--steps", "N", "Optimizer steps: 200.")]
Optimizers = Annotated[
    list[str] | None, option("--optimizer", "NAME", "adam or sgd; by default both.", "adam", "sgd")
]
Rates = Annotated[
    list[str] | None,
    option(
        "--lr",
        "X",
        "A learning rate; repeat it to try several. Default: Adam at 1e-4, 1e-3 and 3e-3, and SGD "
        "at 1e-3 and 1e-2.",
    ),
]
Classes = Annotated[str | None, option("--classes", "N", "Classes of the built-in task: 10.")]
LabelsFile = Annotated[
    str | None,
    option("--labels", "FILE", "The class of each row of --input: .npy, .npz or CSV."),
]


def check_plot(plot: bool, output: Output) -> None:
    if plot and output.format != "table":
        raise InputError(f"--plot goes with the table only, not with --format {output.format}")


def scheme_names() -> list[str]:
    from ..engine.schemes.catalogue import FRAMEWORKS, PRESETS, PUBLISHED

    entries = [entry for entries in (*FRAMEWORKS.values(), PUBLISHED) for entry in entries]
    return [*PRESETS, *dict.fromkeys(n for e in entries for n in (e.name, e.full_name))]


def _flag(
    name: str, kind: Any, metavar: str, help: str, words: Callable[[], list[str]] | None
) -> Any:
    flag = typer.Option(
        "--" + name.replace("_", "-"),
        metavar=metavar,
        help=help,
        autocompletion=words,
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=Annotated[kind, flag])


def _constant(words: tuple[str, ...]) -> Callable[[], list[str]] | None:
    return (lambda: list(words)) if words else None


def with_experiment(command: Command) -> Command:
    """Gives a command the flags of an experiment, which it receives as its first argument."""
    from ..engine.experiments.examples import experiment_from

    return with_experiment_flags(command, experiment_from)


def with_experiment_flags(command: Command, read: Callable[..., object] = dict) -> Command:
    """The command's first argument is what `read` makes of those flags."""
    from ..engine.experiments.examples import EXAMPLES
    from ..engine.experiments.options import OPTIONS

    init_help = "A scheme, such as he_normal or normal:std=0.01. Repeat it to compare."
    example_help = f"Start from a ready-made experiment: {', '.join(EXAMPLES)}."
    shared = [
        _flag("init", list[str] | None, "SCHEME", init_help, scheme_names),
        _flag("last", str | None, "N", "Use only the last N of the --init schemes.", None),
        *(
            _flag(option.name, str | None, option.metavar, option.help, _constant(option.choices))
            for option in OPTIONS.values()
        ),
        _flag("example", str | None, "NAME", example_help, _constant(tuple(EXAMPLES))),
    ]

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        given = {parameter.name: flags.pop(parameter.name) for parameter in shared}
        command(read(**given), **flags)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [*shared, *(p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in own)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
