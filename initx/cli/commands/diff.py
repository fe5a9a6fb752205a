import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.numbers import dimensions, short
from ..audits import starred
from ..options import Fresh, InputFile, InputShape, NoFix, TextPrinter, Vocabulary, option, switch
from ..printer import Printer
from ..redirect import redirect_output
from ..streams import progress

if TYPE_CHECKING:
    from ...engine.results.diff import Diff, Pair, Unmatched

_MOST_PAIRS = 12
"""Beyond so many, the table puts the pairs of successive blocks together."""


def command(
    a: Annotated[
        str,
        typer.Argument(metavar="A", help="The original: model.py:build, or a checkpoint."),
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
    strict: Annotated[
        bool, switch("--strict", "Exit 1 also if a partner is missing or guessed.")
    ] = False,
    all_layers: Annotated[bool, switch("--all-layers", "Print every pair on its own.")] = False,
    printer: TextPrinter,
) -> int:
    """Compare how two models start, across frameworks, and get the code that makes them agree.

    A target is imported and run, so use only code that you trust; a checkpoint runs none. It exits
    1 if a pair of parameters differs by more than sampling error.

    \b
    Examples:
      initx diff examples/keras_lstm.py:build examples/torch_lstm.py:build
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
            strict=strict,
            fresh=fresh or (),
            progress=advance,
        )
    printer.emit(result, _lines(printer, result, all_layers), result.notes)
    return 0 if result.ok else 1


def _lines(printer: Printer, result: "Diff", every_pair: bool) -> Iterator[str]:
    for letter, side in (("A", result.a), ("B", result.b)):
        yield from printer.wrap(f"{side.target} · {side.framework}", f"{letter}: ")
    yield from printer.notes(result.notes)
    apart = every_pair or len(result.pairs) <= _MOST_PAIRS
    groups = [[pair] for pair in result.pairs] if apart else _alike(result.pairs)
    if groups:
        rows = [row for group in groups for row in _rows(group)]
        header = ["", "parameter", "shape", "scheme", "std", "B/A", ""]
        yield from ["", *printer.table([header, *rows], right=(4, 5), names=2)]
    yield from ["", *printer.wrap(result.verdict, "Verdict: ")]
    for group in groups:
        if group[0].differs:
            yield from printer.item(f"{_name([x.b for x in group])}: {group[0].message}")
    yield from _unmatched(printer, result.unmatched, every_pair)
    if fix := result.fix:
        yield from ["", *printer.wrap(fix.reason, "Fix: ")]
        yield from ["", *printer.code(fix.code)] if fix.code else ()


def _unmatched(printer: Printer, unmatched: Sequence["Unmatched"], each: bool) -> Iterator[str]:
    groups: dict[object, list[Unmatched]] = {}
    for x in unmatched:
        name = x.name if each or len(unmatched) <= _MOST_PAIRS else _unnumbered(x.name)
        groups.setdefault((x.side, name, _unnumbered(x.message), *x.shape), []).append(x)
    for group in groups.values():
        x, name = group[0], _name([x.name for x in group])
        text = f"only in {x.side.upper()}: {name}, of shape {dimensions(x.shape, '×')}. {x.message}"
        yield from printer.item(text)


def _alike(pairs: Sequence["Pair"]) -> list[list["Pair"]]:
    groups: dict[object, list[Pair]] = {}
    for x in pairs:
        names = _unnumbered(x.a), _unnumbered(x.b)
        key = (*names, *x.a_shape, x.a_scheme, x.b_scheme, x.differs, x.paired_by == "guess")
        groups.setdefault(key, []).append(x)
    return list(groups.values())


def _unnumbered(name: str) -> str:
    """Keras gives the first of `dense`, `dense_1` and so on no number."""
    return re.sub(r"\d+", "0", re.sub(r"_\d+/", "/", name))


def _name(names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    alike = len({re.sub(r"\d+", "0", name) for name in names}) == 1
    return f"{starred(names if alike else [re.sub(r'_[0-9]+/', '*/', names[-1])])} ({len(names)})"


def _rows(group: Sequence["Pair"]) -> list[list[str]]:
    """A line for A and one for B, with the figures of the group's first pair."""
    x = group[0]
    mark = ", ".join(["differs"] * x.differs + ["guessed"] * (x.paired_by == "guess"))
    ratio = short(x.ratio) if x.a_std else ""
    a, b = _name([pair.a for pair in group]), _name([pair.b for pair in group])
    return [
        ["A", a, dimensions(x.a_shape, "×"), x.a_scheme, short(x.a_std), "", ""],
        ["B", b, dimensions(x.b_shape, "×"), x.b_scheme, short(x.b_std), ratio, mark],
    ]
