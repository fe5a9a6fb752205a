from contextlib import ExitStack
from typing import Annotated

import typer

from ...engine.errors import InputError
from ..diagnosis import DiagnosisFlags
from ..options import (
    ChartPrinter,
    Device,
    InitWith,
    InputFile,
    InputShape,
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
            "a module, (module, inputs), or a dict of model, data, loss and optimizer.",
        ),
    ],
    *,
    input_shape: InputShape = None,
    vocabulary: Vocabulary = None,
    input: InputFile = None,
    batch: Annotated[str | None, option("--batch", "N", "Rows of --input to use: 32.")] = None,
    mode: Annotated[str, option("--mode", "NAME", "train or eval.", ("train", "eval"))] = "train",
    device: Device = None,
    steps: Annotated[
        str | None, option("--steps", "N", "Train a copy for N steps, or race for N.")
    ] = None,
    init_with: InitWith = None,
    no_pass: Annotated[
        bool, switch("--no-pass", "Audit the parameters, and pass no signal.")
    ] = False,
    diagnosis: DiagnosisFlags,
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
      initx check model.py:build --race
      initx check package.module:build --input-shape 4x128 --vocabulary 50257 --explore
    """
    if no_pass and (diagnosis.explore or printer.plot or printer.figure):
        raise InputError("--no-pass measures no layer, so there is nothing to explore or to plot")
    options = diagnosis.options(printer)
    from ...engine.check.bench import Bench
    from ...engine.check.check import bench_of
    from ...engine.models.target import Target

    options |= {"input_shape": input_shape, "vocabulary": vocabulary, "input": input}
    options |= {"batch": batch, "mode": mode, "device": device, "steps": steps}
    options |= {"init_with": init_with, "no_pass": no_pass}
    with ExitStack() as resources:
        with progress(diagnosis.doing) as advance, redirect_output():
            bench = bench_of(resources, Target(target), progress=advance, **options)
            report = bench.checked(lambda share, race: advance(share))
        return diagnosis.show(report, printer, bench if isinstance(bench, Bench) else None)
