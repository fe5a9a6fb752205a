"""The flags that several commands share. Values arrive as text, and the engine reads them."""

import functools
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from ..engine.errors import InputError
from .printer import FORMATS, Printer


def option(
    flag: str, metavar: str, help: str, words: Iterable[str] | Callable[[], list[str]] = ()
) -> Any:
    """A flag that takes a value, for which the shell completes `words`."""
    completion = words if callable(words) else (lambda: list(words)) if words else None
    return typer.Option(flag, metavar=metavar, help=help, autocompletion=completion)


def switch(flag: str, help: str) -> Any:
    return typer.Option(flag, help=help)


class FlagGroup:
    """Marks a parameter that stands for several flags, and gets what `read` makes of them.

    Each flag is its annotation and its default.
    """

    def __init__(self, read: Callable[..., object], /, **flags: tuple[Any, object]) -> None:
        self.read = read
        self.parameters = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            for name, (annotation, default) in flags.items()
        ]


def with_groups_expanded(command: Callable[..., int]) -> Callable[..., int]:
    """The command as typer needs it, with a parameter for each flag."""
    groups: dict[str, FlagGroup] = {}
    parameters: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        mark = getattr(parameter.annotation, "__metadata__", [None])[0]
        if isinstance(mark, FlagGroup):
            groups[name] = mark
            parameters += mark.parameters
        else:
            parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def run(**flags: Any) -> int:
        for name, group in groups.items():
            flags[name] = group.read(**{p.name: flags.pop(p.name) for p in group.parameters})
        return command(**flags)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def scheme_names() -> list[str]:
    from ..engine.schemes.catalogue import FRAMEWORKS, PRESETS, PUBLISHED

    entries = [entry for entries in (*FRAMEWORKS.values(), PUBLISHED) for entry in entries]
    return [*PRESETS, *dict.fromkeys(n for e in entries for n in (e.name, e.full_name))]


def _figure_path(given: str) -> Path:
    from ..engine.views.picture import figure_path

    try:
        return figure_path(given)
    except InputError as error:  # typer would drop the message of a ValueError
        raise typer.TyperException(str(error)) from None


Ascii = Annotated[bool, switch("--ascii", "Draw with ASCII characters only.")]
Light = Annotated[bool, switch("--light", "Start in the light theme.")]
_Format = Annotated[str, option("--format", "NAME", "table, json or csv.", FORMATS)]
_Plot = Annotated[bool, switch("--plot", "Print the charts; goes with the table only.")]
_Figure = Annotated[
    Path | None,
    typer.Option(
        "--figure",
        metavar="FILE",
        help="Also save the charts as .png, .svg or .pdf; needs matplotlib.",
        parser=_figure_path,
    ),
]
_TEXT_FLAGS = {"format": (_Format, "table"), "ascii": (Ascii, False)}

TextPrinter = Annotated[Printer, FlagGroup(Printer.parse, **_TEXT_FLAGS)]
ChartPrinter = Annotated[
    Printer, FlagGroup(Printer.parse, plot=(_Plot, False), figure=(_Figure, None), **_TEXT_FLAGS)
]

Groups = Annotated[str | None, option("--groups", "N", "A convolution's groups.")]
InputShape = Annotated[
    str | None,
    option("--input-shape", "SHAPE", "Draw a normal batch for the model, such as 8x3x32x32."),
]
Vocabulary = Annotated[str | None, option("--vocabulary", "N", "That batch is token ids below N.")]
InputFile = Annotated[str | None, option("--input", "FILE", "Your own batch, one example a row.")]
Device = Annotated[
    str | None, option("--device", "NAME", "Such as cpu or cuda:0. Default: the model's.")
]
NoFix = Annotated[bool, switch("--no-fix", "Do not look for a fix.")]
InitWith = Annotated[
    str | None,
    option(
        "--init-with",
        "NAME",
        "The method, or file.py:function, that starts a model on the meta device.",
    ),
]
Fresh = Annotated[
    list[str] | None, option("--fresh", "GLOB", "Parameters that hold nothing learned. Repeat it.")
]
