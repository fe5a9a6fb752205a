from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ..audits import tensor_table
from ..options import TextPrinter, option
from ..printer import Printer
from ..streams import progress

if TYPE_CHECKING:
    from ...engine.checkpoints.inspection import Inspection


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
    printer.emit(result, _lines(printer, result), result.notes)
    return 0 if result.ok else 1


def _lines(printer: Printer, result: "Inspection") -> Iterator[str]:
    yield from printer.wrap(result.summary)
    yield from printer.notes(result.notes)
    yield from ["", *tensor_table(printer, "tensor", [[row] for row in result.rows()]), ""]
    checked = f", {len(result.expected):,} held against a scheme" if result.expected else ""
    yield f"Verdict: {'ok' if result.ok else 'faulty'}{checked}"
    yield from printer.findings(result.findings) or ["  no findings"]
