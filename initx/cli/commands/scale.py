from collections.abc import Iterable
from typing import Annotated

import typer

from ...engine.views.scale import of_widths
from ..experiment_options import Classes, ExperimentFlags, LabelsFile
from ..options import ChartPrinter, Device, InputShape, Vocabulary, option
from ..redirect import redirect_output
from ..streams import progress


def command(
    flags: ExperimentFlags,
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[TARGET]",
            help="model.py:build, where build(width) returns (model, inputs) or (model, inputs, "
            "optimizer).",
        ),
    ] = None,
    *,
    widths: Annotated[
        str | None, option("--widths", "N,N,N", "Three or more: 64,128,256,512.")
    ] = None,
    parametrization: Annotated[
        str | None,
        option(
            "--parametrization", "NAME", "Without a target: standard or mup.", ("standard", "mup")
        ),
    ] = None,
    steps: Annotated[
        str | None, option("--steps", "N", "Optimizer steps at each width: 3.")
    ] = None,
    optimizer: Annotated[
        str | None, option("--optimizer", "NAME", "adam (default) or sgd.", ("adam", "sgd"))
    ] = None,
    lr: Annotated[
        str | None, option("--lr", "X", "The learning rate: 1e-3 for Adam, 1e-2 for SGD.")
    ] = None,
    classes: Classes = None,
    labels: LabelsFile = None,
    input_shape: InputShape = None,
    vocabulary: Vocabulary = None,
    device: Device = None,
    printer: ChartPrinter,
) -> int:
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
    from ...engine.models.target import Target
    from ...engine.scale.scale import scale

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
            **flags,
        )
    chart: Iterable[str] = ()
    if printer.plot:
        from .. import charts

        chart = charts.of_widths(printer, result)
    printer.emit(result, printer.lines(of_widths(result), chart), result.notes)
    return 0 if result.ok else 1
