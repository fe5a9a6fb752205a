"""`scale`: will it still work when it is wider?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..engine.results.scaling import FIGURES, CoordinateCheck
from . import tables
from .options import (
    Ascii,
    Classes,
    FigureFile,
    Format,
    LabelsFile,
    Plot,
    check_plot,
    option,
    with_experiment_flags,
)
from .output import Output, progress
from .redirect import redirect_output

if TYPE_CHECKING:
    from ..tui.charts.cells import Line


@with_experiment_flags
def scale(
    flags: dict[str, Any],
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[TARGET]",
            help="model.py:build, where build(width) returns (model, inputs) or (model, inputs, "
            "optimizer).",
        ),
    ] = None,
    widths: Annotated[
        str | None, option("--widths", "N,N,N", "Three or more: 64,128,256,512.")
    ] = None,
    parametrization: Annotated[
        str | None,
        option(
            "--parametrization", "NAME", "Without a target: standard or mup.", "standard", "mup"
        ),
    ] = None,
    steps: Annotated[
        str | None, option("--steps", "N", "Optimizer steps at each width: 3.")
    ] = None,
    optimizer: Annotated[
        str | None, option("--optimizer", "NAME", "adam (default) or sgd.", "adam", "sgd")
    ] = None,
    lr: Annotated[
        str | None, option("--lr", "X", "The learning rate: 1e-3 for Adam, 1e-2 for SGD.")
    ] = None,
    classes: Classes = None,
    labels: LabelsFile = None,
    input_shape: Annotated[
        str | None, option("--input-shape", "SHAPE", "Draw a normal batch for the target.")
    ] = None,
    vocabulary: Annotated[
        str | None, option("--vocabulary", "N", "The target's input is token ids below N.")
    ] = None,
    device: Annotated[
        str | None, option("--device", "NAME", "Such as cuda:0. Default: the model's.")
    ] = None,
    plot: Plot = False,
    figure: FigureFile = None,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """Will it still work when it is wider? Finds the layer whose update grows or dies.

    It takes a few steps at each width, and exits 1 if a layer breaks a rule of µP. With TARGET it
    runs your code, so use it only on code that you trust. Without, it simulates one scheme: here
    --init is he, --depth is 3 and --batch is 64 unless you set them.

    \b
    Examples:
      initx scale --plot
      initx scale --parametrization mup --arch transformer
      initx scale examples/wide_transformer.py:mup
      initx scale model.py:build --widths 128,256,512,1024 --trials 3
    """
    output = Output.of(format, ascii)
    check_plot(plot, output)
    from ..engine.probe.target import Target
    from ..engine.scaling.scale import scale

    with progress("scaling") as advance, redirect_output():
        result = scale(
            None if target is None else Target(target),
            widths=widths,
            parametrization=parametrization,
            steps=steps,
            optimizer=optimizer,
            lr=lr,
            classes=classes,
            labels=labels,
            input_shape=input_shape,
            vocabulary=vocabulary,
            device=device,
            progress=advance,
            **flags | {"init": flags["init"] or None},
        )

    def lines() -> Iterator[str]:
        yield from output.wrap(result.summary)
        yield from (line for note in result.notes for line in output.wrap(note, "note: "))
        yield ""
        if plot:
            yield from _charts(output, result)
        yield from output.table(result.table(), right=(2, 3, 4))
        yield from output.wrap(
            "Each figure is a slope against the width: 0 holds steady, and +1 doubles when the "
            "width does."
        )
        yield from ["", *output.wrap(result.verdict), *output.findings(result.findings)]

    output.emit(result.to_dict, result.rows, lines, result.notes)
    if figure:
        result.picture().save(figure)
    if not result.ok:
        raise typer.Exit(1)


def _charts(output: Output, result: CoordinateCheck) -> list[str]:
    from ..tui.charts.widths import width_chart

    def draw(key: str, width: int) -> list["Line"]:
        chart = width_chart(result.widths, result.folds, key, width, 12, ascii=output.ascii)
        return [[(f"{FIGURES[key]}, over that at width {result.widths[0]:,}", "bold")], *chart]

    return tables.panels(output, ("size", "update"), draw, series=())
