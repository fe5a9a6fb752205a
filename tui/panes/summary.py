"""A whole model in a few lines, for the root of its tree."""

import math
from collections import defaultdict
from typing import Any

from ...engine.names import role_of, starred
from ...engine.numbers import counted, decades, dimensions, short
from ...engine.results.check import Check
from ..charts.cells import Line
from ..charts.model import Selection

_MOST_KINDS = 16


def summary(check: Check, trunk: Selection) -> list[Line]:
    lines: list[Line] = []
    if not check.runs[0].findings:
        lines.append(
            [("No findings.", "good bold"), (" The signal and the gradient both survive.", "")]
        )
    run, span = trunk.series[0].run, counted(len(trunk.layers), "layer")
    signal, gradient = (
        decades(run.at(figure, end), run.at(figure, run.depth - end))
        for figure, end in (("activation_std", run.depth), ("gradient_std", 0))
    )
    span = counted(trunk.blocks[-1] + 1, "block") if trunk.blocks else span
    changes = {"the signal": signal, "the gradient": gradient}
    if told := [f"{what} by {x:+z.1f}" for what, x in changes.items() if not math.isnan(x)]:
        lines.append([(f"Decades of change over {span}: {', and '.join(told)}.", "")])
    if (entropy := check.loss["cross_entropy"]) is not None and (
        classes := check.loss.get("classes")
    ):
        guess = short(math.log(classes)) if isinstance(classes, int) and classes > 0 else "-"
        lines.append([(f"The first loss is {short(entropy)}, and a blind guess gets {guess}.", "")])
    return [*lines, *_weights(check.parameters)]


def _weights(parameters: tuple[dict[str, Any], ...]) -> list[Line]:
    """A line for each kind of matrix."""
    kinds = defaultdict(list)
    for row in (row for row in parameters if len(row["shape"]) > 1):
        kinds[role_of(row["name"]), *row["shape"]].append(row)
    lines: list[Line] = [[]] if kinds else []
    for rows in list(kinds.values())[:_MOST_KINDS]:
        typical = sorted(rows, key=lambda row: row["std"] or 0)[len(rows) // 2]
        count = f"{len(rows)} of " if len(rows) > 1 else ""
        like = "".join(f" · like {scheme}" for scheme in typical["consistent_with"][:1])
        lines.append(
            [
                (f"{starred([row['name'] for row in rows])} ", "bold"),
                (f"{count}{dimensions(typical['shape'], '×')} ", "dim"),
                (f"std {short(typical['std'])}", ""),
                (like, "dim"),
            ]
        )
    if len(kinds) > _MOST_KINDS:
        lines.append([(f"and {counted(len(kinds) - _MOST_KINDS, 'more kind')}", "dim")])
    return lines
