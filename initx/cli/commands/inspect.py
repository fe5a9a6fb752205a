from typing import Annotated

import typer

from ...engine.views.audits import of_inspection
from ..options import TextPrinter, option
from ..streams import progress


def command(
    path: Annotated[
        str,
        typer.Argument(
            metavar="PATH",
            help="A file or folder of safetensors, PyTorch, Keras, Flax, Orbax, Equinox, GGUF or "
            ".npz weights; also a model in the Hugging Face cache, or a diffusers pipeline.",
        ),
    ],
    *,
    expect: Annotated[
        list[str] | None,
        option(
            "--expect",
            "GLOB=SCHEME",
            "The scheme that these tensors should have. Repeat it; the last match wins.",
        ),
    ] = None,
    layout: Annotated[
        str | None,
        option(
            "--layout",
            "NAME",
            "torch (out, in, window) or keras (window, in, out). Default: the format's own.",
            ("torch", "keras"),
        ),
    ] = None,
    printer: TextPrinter,
) -> int:
    """Audit the tensors of a checkpoint, without running any code.

    It exits 1 if it finds an error, such as raw memory or a std other than the expected one.

    \b
    Examples:
      initx inspect model.safetensors
      initx inspect model.keras --expect '*=keras.default'
      initx inspect checkpoint/ --expect '*.c_proj.weight=normal:std=0.02/sqrt(24)'
      initx inspect weights.npz --layout keras --format csv
    """
    from ...engine.checkpoints.inspection import inspect

    with progress("reading") as advance:
        result = inspect(path, expect=expect or (), layout=layout, progress=advance)
    printer.emit(result, printer.lines(of_inspection(result)), result.notes)
    return 0 if result.ok else 1
