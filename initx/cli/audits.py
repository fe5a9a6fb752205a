"""A checked model and an inspected checkpoint as lines of text."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..engine.numbers import counted, dimensions, short
from .printer import Printer

if TYPE_CHECKING:
    from ..engine.results.check import Check

Row = Mapping[str, Any]

_MOST_ROWS = 16
_MOST_SCHEMES = 2


def parameter_table(printer: Printer, rows: Sequence[Row], every_parameter: bool) -> Iterator[str]:
    groups = [[row] for row in rows] if every_parameter else _alike(rows)[:_MOST_ROWS]
    if groups:
        yield from tensor_table(printer, "parameter", groups)
        if hidden := len(rows) - sum(map(len, groups)):
            yield f"and {counted(hidden, 'more parameter')}; --all-layers prints them"
        yield ""


def verdict_and_fix(printer: Printer, report: "Check") -> Iterator[str]:
    if first := _first_loss(report.loss):
        yield from printer.wrap(first, "First loss: ")
    if training := report.training:
        losses = training["losses"]
        ends = f"{short(losses[0])} → {'diverged' if losses[-1] is None else short(losses[-1])}"
        how = f"in {counted(len(losses), 'step')} of Adam at {training['lr']:g} on this batch"
        yield from printer.wrap(f"{training['outcome']}, loss {ends} {how}", "Training: ")
    yield f"Verdict: {report.runs[0].headline}"
    yield from printer.findings(report.runs[0].findings) or ["  no findings"]
    if fix := report.fix:
        yield from ["", *printer.wrap(fix.reason, "Fix: ")]
        if fix.code:
            yield from ["", *printer.table(fix.comparison()), "", *printer.code(fix.code)]


def _first_loss(loss: Row) -> str:
    parts = [] if loss["value"] in (None, loss["cross_entropy"]) else [short(loss["value"])]
    if loss["cross_entropy"] is not None:
        entropy = f"cross-entropy {'about ' * loss['estimated']}{short(loss['cross_entropy'])}"
        labels = " for random labels, if the outputs are logits" * loss["estimated"]
        parts.append(
            f"{entropy}{labels} (ln {loss['classes']:,} = {short(math.log(loss['classes']))})"
        )
    return "; ".join(parts)


def _alike(rows: Iterable[Row]) -> list[list[Row]]:
    """The weights, with those of successive blocks together."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        if row["fan_in"] is not None:
            groups.setdefault((re.sub(r"\d+", "0", row["name"]), *row["shape"]), []).append(row)
    return list(groups.values())


def starred(names: Iterable[str]) -> str:
    """Names that differ only in numbers as one, with a star for each number that varies."""
    parts = zip(*(re.split(r"(\d+)", name) for name in names), strict=True)
    return "".join(part[0] if len(set(part)) == 1 else "*" for part in parts)


def tensor_table(printer: Printer, heading: str, groups: Iterable[Sequence[Row]]) -> list[str]:
    header = [heading, "shape", "fan in", "fan out", "std", "consistent with"]
    return printer.table([header, *map(_cells, groups)], right=(2, 3, 4))


def _cells(group: Sequence[Row]) -> list[object]:
    first = group[0]
    name = starred(row["name"] for row in group) + f" ({len(group)})" * (len(group) > 1)
    stds = sorted(row["std"] for row in group if row["std"] is not None) or [None]
    ends = dict.fromkeys((short(stds[0]), short(stds[-1])))
    common = [s for s in first["consistent_with"] if all(s in r["consistent_with"] for r in group)]
    more = f" +{len(common) - _MOST_SCHEMES}" if len(common) > _MOST_SCHEMES else ""
    fans = ["-" if first[key] is None else first[key] for key in ("fan_in", "fan_out")]
    schemes = ", ".join(common[:_MOST_SCHEMES]) + more
    return [name, dimensions(first["shape"], "×"), *fans, " to ".join(ends), schemes or "-"]
