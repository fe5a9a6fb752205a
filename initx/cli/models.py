"""The command for a user's own model: check."""

from collections.abc import Iterator
from typing import Annotated

import typer

from ..engine.errors import InputError
from . import audits, tables
from .options import Ascii, FigureFile, Format, Plot, check_plot, option
from .output import Output, progress
from .redirect import redirect_output


def check(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET",
            help="model.py:build or package.module:build: a module, or a callable that returns "
            "a module or (module, inputs).",
        ),
    ],
    input_shape: Annotated[
        str | None, option("--input-shape", "SHAPE", "Draw a normal batch, such as 8x3x32x32.")
    ] = None,
    vocabulary: Annotated[
        str | None, option("--vocabulary", "N", "The input is token ids below N.")
    ] = None,
    input: Annotated[
        str | None, option("--input", "FILE.npy", "Your own batch, one example a row.")
    ] = None,
    batch: Annotated[str | None, option("--batch", "N", "Rows of --input to use: 32.")] = None,
    seed: Annotated[str, option("--seed", "N", "Seed of the build and the passes.")] = "1",
    mode: Annotated[str, option("--mode", "NAME", "train or eval.", "train", "eval")] = "train",
    device: Annotated[
        str | None, option("--device", "NAME", "Such as cpu or cuda:0. Default: the model's.")
    ] = None,
    no_fix: Annotated[bool, typer.Option("--no-fix", help="Do not look for a fix.")] = False,
    keep: Annotated[
        list[str] | None, option("--keep", "GLOB", "Parameters that no fix may touch. Repeat it.")
    ] = None,
    steps: Annotated[
        str | None, option("--steps", "N", "Also train a copy on the batch for N steps.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")] = False,
    all_layers: Annotated[
        bool, typer.Option("--all-layers", help="Print every layer and every parameter.")
    ] = False,
    explore: Annotated[
        bool, typer.Option("--explore", help="Open the result in the explorer.")
    ] = False,
    histograms: Annotated[
        bool, typer.Option("--histograms", help="Put histograms in the JSON, for `initx explore`.")
    ] = False,
    plot: Plot = False,
    figure: FigureFile = None,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """Diagnose your own model: the first bad layer, the cause, and a confirmed fix.

    It takes PyTorch, Keras 3, Flax and Equinox.
    This imports TARGET and runs your code, so use it only on code that you trust. What that code
    prints goes to stderr. It exits 1 if it finds an error.

    \b
    Examples:
      initx check examples/deep_convnet.py:build
      initx check model.py:build --input-shape 8x3x32x32 --plot
      initx check package.module:build --input-shape 4x128 --vocabulary 50257 --explore
    """
    output = Output.of(format, ascii)
    check_plot(plot, output)
    if explore:
        from .explorer import open_explorer, require_terminal

        if plot or output.format != "table":
            raise InputError("--explore goes with neither --plot nor --format")
        require_terminal()
    from ..engine.probe.check import check
    from ..engine.probe.target import Target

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
            steps=steps,
            strict=strict,
            histograms=explore or histograms,
            progress=advance,
        )

    def lines() -> Iterator[str]:
        yield from tables.heading(output, report)
        if plot:
            from .model_charts import charts

            yield from [*charts(output, report), ""]
        if all_layers:
            yield from [*tables.layer_table(output, report.runs[0]), ""]
        yield from audits.checked(output, report, all_layers)

    if explore:
        open_explorer(report, ascii=ascii)
    else:
        output.emit(report.to_dict, report.rows, lines, report.notes)
    if figure:
        report.picture().save(figure)
    if not report.ok:
        raise typer.Exit(1)
