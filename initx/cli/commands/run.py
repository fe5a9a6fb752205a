from contextlib import ExitStack
from typing import Annotated

import typer

from ...engine.errors import InputError
from ..diagnosis import DiagnosisFlags
from ..options import ChartPrinter, option, switch
from ..streams import progress

CONTEXT = {"allow_interspersed_args": False}


def command(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A training script, unmodified.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGUMENTS]...", help="The script's own.")
    ] = None,
    *,
    module: Annotated[bool, switch("-m", "SCRIPT is a module, as after python -m.")] = False,
    steps: Annotated[
        str | None, option("--steps", "N", "Updates to follow: 20, or in a race 400.")
    ] = None,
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
      initx run --race --init he --init gpt2 train.py
      initx run --explore train.py --lr 0.1
      initx run --steps 500 -m package.train
    """
    options = diagnosis.options(printer)
    from ...engine.capture.run import Script

    words = [*(["-m"] if module else []), script, *(arguments or ())]
    with ExitStack() as resources:
        with progress(diagnosis.doing) as advance:
            followed = Script(resources, words, steps=steps, stays=diagnosis.explore, **options)
            report = followed.checked(lambda share, race: advance(share))
        status = diagnosis.show(report, printer, followed)
    if error := report.script["error"]:
        raise InputError(error)
    return status
