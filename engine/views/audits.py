"""The pages of a checked model and of an inspected checkpoint."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..names import role_of, starred
from ..numbers import counted, dimensions, short
from ..results.check import titled
from ..results.findings import Finding
from ..results.followed import Followed
from .page import CHART, GAP, Code, Heading, Page, Table, Text, findings, item, notes
from .runs import layer_table

if TYPE_CHECKING:
    from ..checkpoints.inspection import Inspection
    from ..results.check import Check, Fix
    from ..results.starts import StartRace

Row = Mapping[str, Any]

_MOST_ROWS = 16
_MOST_SCHEMES = 2


def of_check(check: "Check", all_layers: bool = False) -> Page:
    yield from (Heading(check.summary, check.notes), CHART)
    if all_layers:
        yield from (layer_table(check.runs[0]), GAP)
    rows = check.parameters
    if groups := [[row] for row in rows] if all_layers else _alike(rows)[:_MOST_ROWS]:
        yield _tensor_table("parameter", groups)
        if hidden := len(rows) - sum(map(len, groups)):
            yield Text(f"and {counted(hidden, 'more parameter')}; --all-layers prints them")
        yield GAP
    yield from verdict_and_fix(check)


def verdict_and_fix(check: "Check") -> Page:
    if first := _first_loss(check.loss):
        yield Text(first, "First loss: ")
    if isinstance(check, Followed) and any(map(math.isfinite, losses := check.history.loss)):
        yield Text(f"loss {short(losses[0])} → {short(losses[-1])} in {check.how}", "Training: ")
    if training := check.training:
        losses = training["losses"]
        ends = f"{short(losses[0])} → {'diverged' if losses[-1] is None else short(losses[-1])}"
        rate = f" at {training['lr']:g}" if training["lr"] else ""
        how = f"in {counted(len(losses), 'step')} of {titled(training['optimizer'])}{rate}"
        how += f" on {training.get('on', 'one batch')}"
        if training.get("held_out") is not None:
            how += f", and {short(training['held_out'])} held out"
        yield Text(f"{training['outcome']}, loss {ends} {how}", "Training: ")
    if check.race:
        yield from (*_race(check.race), GAP)
    yield from _verdict(check.runs[0].headline, check.runs[0].findings)
    if fix := check.fix:
        yield from (GAP, Text(fix.reason, "Fix: "))
        if fix.code:
            yield from (GAP, _before_and_after(fix), GAP, Code(fix.code))
        if fix.edit:
            yield from (GAP, Text(fix.edit.reason), GAP, Code("\n".join(fix.edit.lines)))


def _race(race: "StartRace") -> Page:
    yield from (Text(race.how, "Race: "), GAP)
    rows = [[start.name, *start.cells.values()] for start in race.starts]
    yield Table([["start", *race.starts[0].cells], *rows], right=(2, 3, 4, 5))
    yield from (GAP, Text(race.verdict))


def of_inspection(result: "Inspection") -> Page:
    yield from (Text(result.summary), *notes(result.notes), GAP)
    yield from (_tensor_table("tensor", [[row] for row in result.rows()]), GAP)
    checked = f", {len(result.expected):,} held against a scheme" if result.expected else ""
    yield from _verdict(f"{'ok' if result.ok else 'faulty'}{checked}", result.findings)


def _verdict(headline: str, found: Sequence[Finding]) -> Page:
    yield Text(headline, "Verdict: ")
    yield from findings(found) if found else [item("no findings")]


def _first_loss(loss: Row) -> str:
    parts = [] if loss["value"] in (None, loss["cross_entropy"]) else [short(loss["value"])]
    if loss["cross_entropy"] is not None:
        entropy = short(loss["cross_entropy"])
        if loss["estimated"]:
            entropy = f"about {entropy} for random labels, if the outputs are logits"
        even = f"ln {loss['classes']:,} = {short(math.log(loss['classes']))}"
        parts.append(f"cross-entropy {entropy} ({even})")
    return "; ".join(parts)


def _before_and_after(fix: "Fix") -> Table:
    outcomes = [fix.before, *filter(None, [fix.after])]

    def drifts(key: str) -> list[str]:
        values = (getattr(outcome, key) for outcome in outcomes)
        return ["-" if drift is None else f"{drift:+.1f} decades" for drift in values]

    columns = {
        "": ["before", "after"][: len(outcomes)],
        "verdict": [outcome.headline for outcome in outcomes],
        "activations": drifts("activation_drift"),
        "gradient": drifts("gradient_drift"),
    }
    if outcomes[-1].cross_entropy:
        columns["first loss"] = [short(outcome.cross_entropy) for outcome in outcomes]
    if trained := fix.after and fix.training:
        losses = ("diverged" if x is None else short(x) for x in (trained.before, trained.after))
        columns[f"after {trained.steps} steps"] = list(losses)
    return Table([list(columns), *zip(*columns.values(), strict=True)])


def _alike(rows: Iterable[Row]) -> list[list[Row]]:
    """The weights, with those of successive blocks together."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        if row["fan_in"] is not None:
            groups.setdefault((role_of(row["name"]), *row["shape"]), []).append(row)
    return list(groups.values())


def _tensor_table(heading: str, groups: Iterable[Sequence[Row]]) -> Table:
    header = [heading, "shape", "fan in", "fan out", "std", "consistent with"]
    return Table([header, *map(_cells, groups)], right=(2, 3, 4))


def _cells(group: Sequence[Row]) -> list[object]:
    first = group[0]
    name = starred([row["name"] for row in group]) + (f" ({len(group)})" if group[1:] else "")
    stds = sorted(row["std"] for row in group if row["std"] is not None) or [None]
    ends = dict.fromkeys((short(stds[0]), short(stds[-1])))
    common = [s for s in first["consistent_with"] if all(s in r["consistent_with"] for r in group)]
    more = f" +{len(common) - _MOST_SCHEMES}" if len(common) > _MOST_SCHEMES else ""
    fans = ["-" if first[key] is None else first[key] for key in ("fan_in", "fan_out")]
    schemes = ", ".join(common[:_MOST_SCHEMES]) + more
    return [name, dimensions(first["shape"], "×"), *fans, " to ".join(ends), schemes or "-"]
