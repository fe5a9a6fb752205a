"""What goes wrong after the start: the first step at which it does, and the layer."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean

from ..check.examination import Examination
from ..models.diary import Diary, Row
from ..models.motion import Motion
from ..models.trace import Trace
from ..names import named
from ..numbers import counted, short
from ..results.findings import Cause, Finding

_LASTING = {"overflow", "gradient_overflow", "dead", "dead_units", "saturated", "wrong_mode"}
"""What is a fault at any step. Training gives the rest, such as drift, a meaning of its own."""

_TOO_FAST = "Lower the rate, or warm it up."


def later_findings(
    diary: Diary,
    start: Trace,
    snapshots: Mapping[int, Examination],
    incidents: Mapping[int, Examination],
    names: Mapping[Motion, str],
) -> Iterator[Finding]:
    """Of those that tell the same thing at one step, the most exact comes first."""
    for step, examination in incidents.items():
        yield from _of_pass(examination, step, f"That is the pass of step {step}.")
        if _has_modes(start) and not _has_modes(examination.trace):
            yield _switched(step, examination.trace)
    if diary.overflow:
        yield _overflow(diary.overflow, names)
    for earlier, (step, examination) in zip([0, *snapshots], snapshots.items(), strict=False):
        yield from _of_pass(
            examination, step, f"It is so at step {step}, and was not at {earlier}."
        )
    yield from _jolt(diary, names)


def _of_pass(examination: Examination, step: int, remark: str) -> Iterator[Finding]:
    """A head may saturate, as it grows sure of its answers."""
    for finding in examination.alarms:
        at_head = examination.anatomy.layers[finding.layer or 0].place == "head"
        if finding.code in _LASTING and not (at_head and finding.code == "saturated"):
            # What causes this at the start, such as the weights' scale, is now an effect.
            driven = Cause("Training has driven the model there.", _TOO_FAST, in_code=True)
            cause = finding.cause if finding.cause.in_code else driven
            yield replace(finding, cause=cause, remarks=(remark,), step=step)


def _has_modes(trace: Trace) -> bool:
    """Whether some dropout or batch norm is in train mode."""
    return any(layer.dropout or layer.norm_count < math.inf for layer in trace.layers)


def _switched(step: int, trace: Trace) -> Finding:
    reason = f"From step {step} the model trains in eval mode."
    cause = Cause(reason, "Call train() after each evaluation.", in_code=True)
    effect = "There a batch norm keeps its old statistics, and dropout is off."
    name = next((layer.name for layer in trace.layers if layer.stale), "eval")
    return Finding("wrong_mode", "warning", None, effect, cause, name, step=step)


def _overflow(row: Row, names: Mapping[Motion, str]) -> Finding:
    """For a pass that was not traced. Going back, a nan spreads to all the earlier layers."""
    lost = [x for x in names if x in row.moved and not math.isfinite(row.moved[x].gradient)]
    name = names[lost[-1]] if lost and math.isfinite(row.loss) else "loss"
    what = "loss" if name == "loss" else f"gradient of {named(name)}"
    reason = f"At step {row.step} the {what} turns to inf or nan."
    cause = Cause(reason, "Look at that batch, and at the rate.", in_code=True)
    return Finding("overflow", "error", None, "", cause, name, step=row.step)


def _jolt(diary: Diary, names: Mapping[Motion, str]) -> Iterator[Finding]:
    """Large updates are a fault if the loss leaps, or if they overwrite the weights to no gain."""
    if not (jolt := diary.jolt) or jolt.motion not in names:
        return
    first, name = diary.rows[0].loss, names[jolt.motion]
    settled = diary.overflow or diary.step - jolt.step > len(diary.recent)
    failed = diary.overflow or fmean(diary.recent) > first - abs(first) / 10
    if settled and (diary.worst_loss > first + abs(first) or (jolt.ratio > 1 and failed)):
        effect = (
            f"At step {jolt.step} an update changes most matrices by {short(jolt.ratio)} times "
            f"their size, and {named(name)} the most. The loss goes from {short(first)} to "
            f"{short(diary.recent[-1])} in {counted(diary.step, 'update')}."
        )
        cause = Cause("The updates are far too large.", _TOO_FAST, blamed=name, in_code=True)
        severity = "error" if failed else "warning"
        yield Finding("large_update", severity, None, effect, cause, name, step=jolt.step)
