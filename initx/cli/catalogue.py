"""`describe`, `list` and `defaults`: what the frameworks' initializers are, without a network."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..engine.frameworks import TITLES
from ..engine.numbers import dimensions, short
from .options import Ascii, Format, option, scheme_names
from .output import Output

if TYPE_CHECKING:
    from ..engine.frameworks.defaults import Defaults, Weight
    from ..engine.frameworks.description import Description
    from ..engine.frameworks.listing import Catalogue


def _true_fan_kinds() -> list[str]:
    from ..engine.frameworks.true_fans import KINDS

    return list(KINDS)


def _layer_kinds() -> list[str]:
    from ..engine.frameworks.defaults import KINDS

    return list(KINDS)


Groups = Annotated[str | None, option("--groups", "N", "A convolution's groups.")]


def describe(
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
    layout: Annotated[
        str | None,
        option(
            "--layout",
            "NAME",
            "keras (window, in, out) or torch (out, in, window). Default: the scheme's.",
            "keras",
            "torch",
        ),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--kind",
            metavar="KIND",
            help="The layer, for its true fans: dense, conv, conv_transpose, depthwise, lstm, gru "
            "or attention.",
            autocompletion=_true_fan_kinds,
        ),
    ] = None,
    groups: Groups = None,
    stride: Annotated[
        str | None, option("--stride", "N", "A convolution's stride, such as 2 or 2x1.")
    ] = None,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """Show a scheme's fans, std and limit on a kernel, and its code in each framework.

    Examples:

    \b
      initx describe he_normal 5x5x3x6
      initx describe torch.default 256x128 --format json
      initx describe keras.lecun_uniform 3x3x64x1 --kind depthwise
      initx describe kaiming_normal 256x32x4x4 --kind conv_transpose --stride 2
    """
    from ..engine.frameworks import description

    output = Output.of(format, ascii)
    # A shape typed without quotes, as in `5 5 3 6` or `5, 5`, arrives in pieces.
    result = description.describe(
        scheme, " ".join(shape), layout=layout, kind=kind, groups=groups, stride=stride
    )
    output.emit(
        result.to_dict, lambda: [_flat(result.to_dict())], lambda: _described(result, output)
    )


def _flat(document: dict[str, Any]) -> dict[str, Any]:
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
    return row


def _described(result: "Description", output: Output) -> Iterator[str]:
    scheme, kernel = result.scheme, result.kernel
    resolved = f" = {scheme.resolved}" * (scheme.label != scheme.resolved)
    gain = f", times gain {scheme.gain:g}" * (scheme.gain != 1)
    facts = [
        ("scheme", scheme.label + resolved),
        ("formula", scheme.formula + gain),
        ("kernel", f"{kernel} in {kernel.layout} layout: {result.labelled}"),
        *result.facts(),
    ]
    if kernel.size:
        facts.append(("measured std", f"{short(result.measured_std(), 4)} in one draw"))
    for label, text in facts:
        yield from output.wrap(text, f"{label:17}")
    yield ""
    yield from output.wrap(scheme.note)
    yield from _notes(result.notes, output)
    for framework, code in result.code.items():
        shape = result.shape_in(framework)
        yield ""
        yield TITLES[framework] + (f", for a weight of shape {dimensions(shape)}" if shape else "")
        # Code is never wrapped, so that it can be pasted.
        yield from (f"  {line}" for line in (code or "no equivalent").splitlines())
        if bias := result.bias_code.get(framework):
            yield f"  {bias}" + "  # for the bias" * (framework != "torch")
        if mended := result.true_fan_code.get(framework):
            yield "  # or, by the true fans:"
            yield from (f"  {line}" for line in mended.splitlines())


def _notes(notes: tuple[str, ...], output: Output) -> Iterator[str]:
    yield from [""] * bool(notes)
    for note in notes:
        yield from output.wrap(note, "note: ")


def list_catalogue(
    framework: Annotated[
        str | None,
        option("--framework", "NAME", "Only keras, torch or jax.", "keras", "torch", "jax"),
    ] = None,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """List the schemes and activations, with their formulas and arguments.

    Examples:

    \b
      initx list
      initx list --framework torch
      initx list --format json
    """
    from ..engine.frameworks.listing import catalogue

    output = Output.of(format, ascii)
    result = catalogue(framework)
    output.emit(result.to_dict, result.rows, lambda: _listed(result, output))


def _listed(result: "Catalogue", output: Output) -> Iterator[str]:
    def heading(row: dict[str, Any]) -> str:
        if row["type"] == "activation":
            return "Activations"
        return (
            "Presets" if row["family"] == "Preset" else TITLES.get(row["framework"], "From papers")
        )

    rows = result.rows()
    width = max(len(row["name"]) for row in rows) + 2
    for title, group in groupby(rows, heading):
        yield title
        for row in group:
            arguments = f" ({row['arguments']})" * bool(row["arguments"])
            yield from output.wrap(row["formula"] + arguments, f"  {row['name']:{width}}")
        yield ""
    yield from output.wrap(
        "Write a scheme as name:key=value,... Every scheme also takes gain, bias_std and "
        "seed_offset. A name without a framework means Keras's, else PyTorch's, else JAX's. "
        "`initx describe SCHEME SHAPE` says where one is used and where it fails."
    )


def defaults(
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND",
            help="dense, conv, conv_transpose, depthwise, embedding, lstm, gru or attention.",
            autocompletion=_layer_kinds,
        ),
    ],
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
        str | None, option("--flax", "API", "linen (the default) or nnx.", "linen", "nnx")
    ] = None,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """Show what Keras, PyTorch and Flax give each parameter of a fresh layer.

    Examples:

    \b
      initx defaults dense --in 128 --out 256
      initx defaults conv --in 128 --out 256 --window 3x3 --groups 4
      initx defaults attention --in 512 --heads 8 --format json
    """
    from ..engine.frameworks.defaults import defaults as layer_defaults

    output = Output.of(format, ascii)
    result = layer_defaults(
        kind, inputs, outputs, window=window, groups=groups, heads=heads, context=context, flax=flax
    )
    output.emit(result.to_dict, result.rows, lambda: _compared(result, output))


def _compared(result: "Defaults", output: Output) -> Iterator[str]:
    """The frameworks side by side for each role, with the biases last."""
    roles = sorted(dict.fromkeys(p.role for p in result.parameters), key=lambda r: r == "bias")
    groups = [[_cells(p) for p in result.parameters if p.role == role] for role in roles]
    header = ("", "parameter", "shape", "scheme", "std", "limit")
    lines = iter(output.table([header, *(row for group in groups for row in group)]))
    yield output.text(result.sizes)
    yield ""
    yield f" {next(lines)}"
    for role, group in zip(roles, groups, strict=True):
        yield role
        yield from (f" {next(lines)}" for _ in group)
    forget = any(parameter.forget_bias for parameter in result.parameters)
    marked = ("* Keras then sets the forget gate's quarter to 1.",) * forget
    yield from _notes(marked + result.notes, output)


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
