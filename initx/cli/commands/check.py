from collections.abc import Iterable
from typing import Annotated

import typer

from ...engine.errors import InputError
from ...engine.views.audits import of_check
from ..options import (
    ChartPrinter,
    Device,
    Fresh,
    InputFile,
    InputShape,
    NoFix,
    Vocabulary,
    option,
    switch,
)
from ..redirect import redirect_output
from ..streams import progress


def command(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET",
            help="model.py:build or package.module:build: a module, or a callable that returns "
            "a module or (module, inputs).",
        ),
    ],
    *,
    input_shape: InputShape = None,
    vocabulary: Vocabulary = None,
    input: InputFile = None,
    batch: Annotated[str | None, option("--batch", "N", "Rows of --input to use: 32.")] = None,
    seed: Annotated[str, option("--seed", "N", "Seed of the build and the passes.")] = "1",
    mode: Annotated[str, option("--mode", "NAME", "train or eval.", ("train", "eval"))] = "train",
    device: Device = None,
    no_fix: NoFix = False,
    keep: Annotated[
        list[str] | None, option("--keep", "GLOB", "Parameters that no fix may touch. Repeat it.")
    ] = None,
    fresh: Fresh = None,
    steps: Annotated[
        str | None, option("--steps", "N", "Also train a copy on the batch for N steps.")
    ] = None,
    strict: Annotated[bool, switch("--strict", "Exit 1 on a warning too.")] = False,
    all_layers: Annotated[
        bool, switch("--all-layers", "Print every layer and every parameter.")
    ] = False,
    explore: Annotated[bool, switch("--explore", "Open the result in the explorer.")] = False,
    histograms: Annotated[
        bool, switch("--histograms", "Put histograms in the JSON, for `initx explore`.")
    ] = False,
    printer: ChartPrinter,
) -> int:
    """Diagnose your own model: the first bad layer, the cause, and a confirmed fix.

    It takes PyTorch, Keras 3, Flax and Equinox. This imports TARGET and runs your code, so use it
    only on code that you trust. What that code prints goes to stderr. It exits 1 if it finds an
    error.

    \b
    Examples:
      initx check examples/deep_convnet.py:build
      initx check model.py:build --input-shape 8x3x32x32 --plot
      initx check package.module:build --input-shape 4x128 --vocabulary 50257 --explore
    """
    if explore:
        from .explore import open_explorer, require_terminal

        if printer.plot or printer.format != "table":
            raise InputError("--explore goes with neither --plot nor --format")
        require_terminal()
    from ...engine.check.check import check
    from ...engine.models.target import Target

    with progress("checking") as advance, redirect_output():
        report = check(
            Target(target),
            input_shape=input_shape,
            vocabulary=vocabulary,
            input=input,
            batch=batch,
            seed=seed,
            mode=mode,
            device=device,
            fix=not no_fix,
            keep=keep or (),
            fresh=fresh or (),
            steps=steps,
            strict=strict,
            histograms=explore or histograms,
            progress=advance,
        )
    if explore:
        open_explorer(report, printer)
    else:
        chart: Iterable[str] = ()
        if printer.plot:
            from .. import charts

            chart = charts.of_model(printer, report)
        printer.emit(report, printer.lines(of_check(report, all_layers), chart), report.notes)
    return 0 if report.ok else 1
