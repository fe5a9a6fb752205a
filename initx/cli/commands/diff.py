from typing import Annotated

import typer

from ...engine.views.diff import of_diff
from ..options import (
    Fresh,
    InitWith,
    InputFile,
    InputShape,
    NoFix,
    TextPrinter,
    Vocabulary,
    option,
    switch,
)
from ..project import Project
from ..redirect import redirect_output
from ..streams import progress


def command(
    a: Annotated[
        str,
        typer.Argument(
            metavar="A", help="The original: model.py:build, a checkpoint or a saved check."
        ),
    ],
    b: Annotated[
        str, typer.Argument(metavar="B", help="What should start as A does, in any framework.")
    ],
    *,
    input_shape: InputShape = None,
    vocabulary: Vocabulary = None,
    input: InputFile = None,
    seed: Annotated[str, option("--seed", "N", "Seed of both builds.")] = "1",
    no_fix: NoFix = False,
    fresh: Fresh = None,
    init_with: InitWith = None,
    strict: Annotated[
        bool | None,
        switch("--strict/--no-strict", "Exit 1 also if a partner is missing or guessed."),
    ] = None,
    all_layers: Annotated[bool, switch("--all-layers", "Print every pair on its own.")] = False,
    printer: TextPrinter,
) -> int:
    """Compare how two models start, across frameworks, and get the code that makes them agree.

    A target is imported and run, so use only code that you trust; a checkpoint runs none. It exits
    1 if a pair of parameters differs by more than sampling error.

    \b
    Examples:
      initx diff examples/keras_lstm.py:build examples/torch_lstm.py:build
      initx diff start.json model.py:build
      initx diff original.keras port.py:build
      initx diff before.safetensors after.safetensors --format csv
    """
    from ...engine.diff.diff import diff

    with progress("comparing") as advance, redirect_output():
        result = diff(
            a,
            b,
            input_shape=input_shape,
            vocabulary=vocabulary,
            input=input,
            seed=seed,
            fix=not no_fix,
            strict=Project.read().is_strict(strict),
            fresh=fresh or (),
            init_with=init_with,
            progress=advance,
        )
    printer.emit(result, printer.lines(of_diff(result, all_layers)), result.notes)
    return 0 if result.ok else 1
