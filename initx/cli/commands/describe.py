from collections.abc import Mapping
from typing import Annotated, Any

import typer

from ...engine.numbers import dimensions
from ...engine.views.layers import of_description
from ..options import Groups, TextPrinter, option, scheme_names


def _kinds() -> list[str]:
    from ...engine.frameworks.true_fans import KINDS

    return list(KINDS)


def command(
    scheme: Annotated[
        str,
        typer.Argument(
            metavar="SCHEME",
            help="Such as he_normal or torch.kaiming_uniform:a=2.236.",
            autocompletion=scheme_names,
        ),
    ],
    shape: Annotated[
        list[str],
        typer.Argument(metavar="SHAPE", help="The weight's shape, such as 64x64 or 5x5x3x6."),
    ],
    *,
    layout: Annotated[
        str | None,
        option(
            "--layout",
            "NAME",
            "keras (window, in, out) or torch (out, in, window). Default: the scheme's.",
            ("keras", "torch"),
        ),
    ] = None,
    kind: Annotated[
        str | None,
        option(
            "--kind",
            "KIND",
            "The layer, for its true fans: dense, conv, conv_transpose, depthwise, lstm, gru or "
            "attention.",
            _kinds,
        ),
    ] = None,
    groups: Groups = None,
    stride: Annotated[
        str | None, option("--stride", "N", "A convolution's stride, such as 2 or 2x1.")
    ] = None,
    printer: TextPrinter,
) -> int:
    """Show a scheme's fans, std and limit on a kernel, and its code in each framework.

    \b
    Examples:
      initx describe he_normal 5x5x3x6
      initx describe torch.default 256x128 --format json
      initx describe keras.lecun_uniform 3x3x64x1 --kind depthwise
      initx describe kaiming_normal 256x32x4x4 --kind conv_transpose --stride 2
    """
    from ...engine.frameworks.description import describe

    # A shape typed without quotes, as in `5 5 3 6` or `5, 5`, arrives in pieces.
    result = describe(
        scheme, " ".join(shape), layout=layout, kind=kind, groups=groups, stride=stride
    )
    printer.emit(result, printer.lines(of_description(result)), rows=_rows)
    return 0


def _rows(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One CSV row. A cell is one line, so statements are joined as Python allows."""
    row: dict[str, Any] = {}
    for key, value in document.items():
        if key in ("code", "bias_code", "true_fan_code"):
            code = value or {}
            row |= {f"{key}_{f}": (code.get(f) or "").replace("\n", "; ") for f in document["code"]}
        elif key == "bias":
            row |= {f"bias_{name}": (value or {}).get(name) for name in ("distribution", "std")}
        elif key not in ("schema", "command"):
            row[key] = dimensions(value) if key == "shape" else value
    return [row]
