from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any

from ...engine.frameworks import TITLES
from ..options import TextPrinter, option
from ..printer import Printer


def command(
    *,
    framework: Annotated[
        str | None,
        option("--framework", "NAME", "Only keras, torch or jax.", ("keras", "torch", "jax")),
    ] = None,
    printer: TextPrinter,
) -> int:
    """List the schemes and activations, with their formulas and arguments.

    \b
    Examples:
      initx list
      initx list --framework torch
      initx list --format json
    """
    from ...engine.frameworks.overview import catalogue

    result = catalogue(framework)
    printer.emit(result, _lines(printer, result.rows()))
    return 0


def _heading(row: dict[str, Any]) -> str:
    if row["type"] == "activation":
        return "Activations"
    return "Presets" if row["family"] == "Preset" else TITLES.get(row["framework"], "From papers")


def _lines(printer: Printer, rows: list[dict[str, Any]]) -> Iterator[str]:
    width = max(len(row["name"]) for row in rows) + 2
    for title, group in groupby(rows, _heading):
        yield title
        for row in group:
            arguments = f" ({row['arguments']})" if row["arguments"] else ""
            yield from printer.wrap(row["formula"] + arguments, f"  {row['name']:{width}}")
        yield ""
    yield from printer.wrap(
        "Write a scheme as name:key=value,... Every scheme also takes gain, bias_std and "
        "seed_offset. A name without a framework means Keras's, else PyTorch's, else JAX's. "
        "`initx describe SCHEME SHAPE` says where one is used and where it fails."
    )
