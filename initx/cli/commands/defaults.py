from typing import Annotated

import typer

from ...engine.views.layers import of_defaults
from ..options import Groups, TextPrinter, option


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
    printer.emit(result, printer.lines(of_defaults(result)))
    return 0
