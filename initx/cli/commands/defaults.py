from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.numbers import dimensions, short
from ..options import Groups, TextPrinter, option
from ..printer import Printer

if TYPE_CHECKING:
    from ...engine.frameworks.defaults import Defaults, Weight


def _kinds() -> list[str]:
    from ...engine.frameworks.defaults import KINDS

    return list(KINDS)


def command(
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND",
            help="dense, conv, conv_transpose, depthwise, embedding, lstm, gru or attention.",
            autocompletion=_kinds,
        ),
    ],
    *,
    inputs: Annotated[
        str | None, option("--in", "N", "Input features or channels; an embedding's tokens.")
    ] = None,
    outputs: Annotated[
        str | None, option("--out", "N", "Output features or channels; a recurrent layer's units.")
    ] = None,
    window: Annotated[
        str | None, option("--window", "SHAPE", "A convolution's window. Default: 3x3.")
    ] = None,
    groups: Groups = None,
    heads: Annotated[
        str | None, option("--heads", "N", "Attention heads. Default: 8, where that divides --in.")
    ] = None,
    context: Annotated[
        str | None,
        option("--context", "N", "The width of attention's keys and values. Default: --in."),
    ] = None,
    flax: Annotated[
        str | None, option("--flax", "API", "linen (the default) or nnx.", ("linen", "nnx"))
    ] = None,
    printer: TextPrinter,
) -> int:
    """Show what Keras, PyTorch and Flax give each parameter of a fresh layer.

    \b
    Examples:
      initx defaults dense --in 128 --out 256
      initx defaults conv --in 128 --out 256 --window 3x3 --groups 4
      initx defaults attention --in 512 --heads 8 --format json
    """
    from ...engine.frameworks.defaults import defaults

    result = defaults(
        kind, inputs, outputs, window=window, groups=groups, heads=heads, context=context, flax=flax
    )
    printer.emit(result, _lines(printer, result))
    return 0


def _lines(printer: Printer, result: "Defaults") -> Iterator[str]:
    """The frameworks side by side for each role, with the biases last."""
    roles = sorted(dict.fromkeys(p.role for p in result.parameters), key=lambda r: r == "bias")
    groups = [[_cells(p) for p in result.parameters if p.role == role] for role in roles]
    header = ("", "parameter", "shape", "scheme", "std", "limit")
    lines = iter(printer.table([header, *(row for group in groups for row in group)], names=None))
    yield printer.text(result.sizes)
    yield ""
    yield f" {next(lines)}"
    for role, group in zip(roles, groups, strict=True):
        yield role
        yield from (f" {next(lines)}" for _ in group)
    forget = any(parameter.forget_bias for parameter in result.parameters)
    if notes := ("* Keras then sets the forget gate's quarter to 1.",) * forget + result.notes:
        yield from ["", *printer.notes(notes)]


def _cells(parameter: "Weight") -> tuple[str, ...]:
    row = parameter.to_dict()
    bounded = row["limit"] and row["distribution"] != "orthogonal"
    return (
        parameter.framework,
        parameter.name,
        dimensions(parameter.shape),
        parameter.scheme.entry.name + "*" * parameter.forget_bias,
        short(row["std"]),
        f"±{short(row['limit'])}" if bounded else "",
    )
