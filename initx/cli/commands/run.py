from typing import Annotated

import typer

from ...engine.errors import InputError
from ..diagnosis import DiagnosisFlags
from ..options import ChartPrinter, option, switch

CONTEXT = {"allow_interspersed_args": False}


def command(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A training script, unmodified.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGUMENTS]...", help="The script's own.")
    ] = None,
    *,
    module: Annotated[bool, switch("-m", "SCRIPT is a module, as after python -m.")] = False,
    steps: Annotated[str | None, option("--steps", "N", "Updates to follow: 20.")] = None,
    diagnosis: DiagnosisFlags,
    printer: ChartPrinter,
) -> int:
    """Check your training script as it is: its start, its loss and its first updates.

    It follows any PyTorch loop, and Keras's fit. The script runs once, and is ended after some
    updates, so its code for the end of training never runs. What it prints goes to stderr. Put
    initx's options before SCRIPT. It exits 1 if it finds an error.

    \b
    Examples:
      initx run examples/classifier.py
      initx run --explore train.py --lr 0.1
      initx run --steps 500 -m package.train
    """
    options = diagnosis.options(printer)
    from ...engine.capture.run import run

    report = run([*(["-m"] if module else []), script, *(arguments or ())], steps=steps, **options)
    status = diagnosis.show(report, printer)
    if error := report.script["error"]:
        raise InputError(error)
    return status
