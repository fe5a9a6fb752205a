"""From a script's diary to a result: the findings at the start, and those that came later."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from statistics import fmean
from typing import Any

import numpy as np

from ..check.check import Wishes, diagnosed
from ..check.examination import Examination
from ..check.faults.fault import Fault
from ..models.diary import Diary, Row, Start
from ..models.motion import Motion
from ..models.provenance import Provenance
from ..models.trace import Trace
from ..names import named
from ..numbers import counted, finite, short
from ..results.check import Check
from ..results.findings import Cause, Finding, by_severity
from ..results.followed import Followed, History
from ..results.run import Run

_LATER = {"overflow", "gradient_overflow", "dead", "dead_units", "saturated", "wrong_mode"}
"""What is a fault at any step. Training gives the rest, such as drift, a meaning of its own."""


def judged(diary: Diary, arguments: list[str], error: str | None, wishes: Wishes) -> Followed:
    assert diary.follower
    start = diary.follower.rewound()
    traces: list[Trace] = []

    def informed(trace: Trace) -> Trace:
        trace = replace(start.informed(trace), training=True, real=True, followed=True)
        traces.append(trace.knowing(motion=start.motions))
        return traces[0]

    label = arguments[arguments[0] == "-m"]
    settings = {"target": label, "input": None, "mode": "train", "loss": "given"}
    check = diagnosed(start.subject, informed, settings, wishes)
    names = {motion: name for name, motion in start.motions.items()}
    provenance = Provenance(traces[0])
    later = {step: _examined(trace, provenance) for step, trace in diary.snapshots.items()}
    findings = [replace(x, step=x.step or 0) for x in check.runs[0].findings]
    for finding in sorted(
        _later_findings(diary, later, provenance, names), key=lambda x: x.step or 0
    ):
        if not any(_repeats(finding, earlier) for earlier in findings):
            findings.append(finding)
    run = replace(check.runs[0], findings=by_severity(findings))
    runs = {
        step: x.run(label, wishes.seed)
        for step, x in later.items()
        if len(x.trace.layers) == len(run.names)
    }
    own: dict[str, Any] = {field.name: getattr(check, field.name) for field in fields(Check)} | {
        "runs": (run,)
    }
    if check.fix and check.fix.code and start.model not in ("", "model"):
        own["fix"] = replace(check.fix, code=f"# Here `model` is {start.model}.\n{check.fix.code}")
    return Followed(
        **own,
        script={"arguments": arguments, "updates": diary.step, "error": error},
        optimizers=tuple(_optimizers(start, diary.rows, names)),
        history=_history(diary.rows, names, runs),
    )


def _examined(trace: Trace, provenance: Provenance) -> Examination:
    """Weights that training has spoilt are no raw memory, so the pass is all that is judged."""
    return Examination(replace(trace, training=True), provenance)


def _repeats(finding: Finding, earlier: Finding) -> bool:
    """A later finding adds nothing to an earlier one of its kind, or to a nan."""
    spoilt = "overflow" in earlier.code or (
        earlier.code == "bad_update" and earlier.name != "zero_grad"
    )
    same = finding.code == earlier.code and earlier.severity != "note"
    return same or (spoilt and earlier.severity == "error" and "overflow" in finding.code)


def _later_findings(
    diary: Diary,
    snapshots: Mapping[int, Examination],
    provenance: Provenance,
    names: Mapping[Motion, str],
) -> Iterator[Finding]:
    for what, (step, trace) in diary.incidents.items():
        examination = _examined(trace, provenance)
        yield from _of_pass(examination, step, f"This is the batch of step {step}.")
        stale = next((layer for layer in trace.layers if layer.stale), None)
        if what == "modes" and not any(x.dropout or x.norm_count < math.inf for x in trace.layers):
            yield from _switched(step, stale.name if stale else "eval", snapshots)
    if row := diary.overflow:
        yield _overflow(row, names)
    earlier = 0
    for step, examination in snapshots.items():
        yield from _of_pass(
            examination, step, f"It holds at step {step}, and did not at step {earlier}."
        )
        earlier = step
    yield from _jolt(diary, names)


def _of_pass(examination: Examination, step: int, remark: str) -> Iterator[Finding]:
    """A head may saturate, as it grows sure of its answers."""
    for finding in examination.alarms:
        at_head = examination.anatomy.layers[finding.layer or 0].place == "head"
        if finding.code in _LATER and not (at_head and finding.code == "saturated"):
            cause = finding.cause
            if not cause.in_code:  # the start's causes, such as the weights' scale, do not apply
                cause = Cause("Training has driven it there.", "Lower the rate, or warm it up.")
            yield replace(finding, cause=cause, remarks=(remark,), step=step, layer=finding.layer)


def _switched(step: int, name: str, snapshots: Mapping[int, Examination]) -> Iterator[Finding]:
    """The snapshots have the modes of the first step."""
    layers = (layer for x in snapshots.values() for layer in x.trace.layers)
    if any(layer.dropout or layer.norm_count < math.inf for layer in layers):
        reason = f"From step {step} the model trains in eval mode."
        effect = "Its batch norms keep their old statistics, and its dropout is off."
        remedy = "Call train() after each evaluation."
        yield Fault.in_code("wrong_mode", "warning", name, reason, remedy, effect).at(step).finding


def _overflow(row: Row, names: Mapping[Motion, str]) -> Finding:
    """For a pass that could not be traced. Going backward, a nan spreads to the earlier layers."""
    spoilt = [
        names[x]
        for x, moved in row.moved.items()
        if x in names and not math.isfinite(moved.gradient)
    ]
    what = f"gradient of {named(spoilt[-1])}" if math.isfinite(row.loss) and spoilt else "loss"
    cause = Cause(
        f"At step {row.step} the {what} turns to inf or nan.",
        "Look at that batch, and lower the rate.",
    )
    return Finding(
        "overflow", "error", None, "", cause, spoilt[-1] if spoilt else "loss", step=row.step
    )


def _jolt(diary: Diary, names: Mapping[Motion, str]) -> Iterator[Finding]:
    """Large updates are a fault if they overwrite the weights, or if the loss leaps."""
    if not (jolt := diary.jolt) or jolt.motion not in names:
        return
    first = diary.rows[0].loss
    if jolt.ratio > 1 or not diary.worst_loss < first + abs(first):
        recovered = fmean(diary.recent) < first - abs(first) / 10
        effect = (
            f"At step {jolt.step} an update changes most matrices by {short(jolt.ratio)} times "
            f"their size, and {named(names[jolt.motion])} the most. The loss goes from "
            f"{short(first)} to {short(diary.recent[-1])} in {counted(diary.step, 'update')}."
        )
        reason, remedy = "The updates are far too large.", "Lower the rate, or warm it up."
        severity = "warning" if recovered else "error"
        yield (
            Fault.in_code("large_update", severity, names[jolt.motion], reason, remedy, effect)
            .at(jolt.step)
            .finding
        )


def _optimizers(
    start: Start, rows: list[Row], names: Mapping[Motion, str]
) -> Iterator[dict[str, Any]]:
    for number, (kind, groups) in enumerate(start.optimizers):
        listed = [
            {
                "parameters": [names[motion] for motion in group if motion in names],
                "rates": [finite(row.rates.get((number, index))) for row in rows],
            }
            for index, group in enumerate(groups)
        ]
        yield {"class": kind, "groups": listed}


def _history(rows: list[Row], names: Mapping[Motion, str], runs: Mapping[int, Run]) -> History:
    def series(figure: int) -> dict[str, Any]:
        return {
            name: np.array([row.moved.get(motion, (math.nan,) * 2)[figure] for row in rows])
            for motion, name in names.items()
        }

    losses = np.array([row.loss for row in rows])
    return History(tuple(row.step for row in rows), losses, series(0), series(1), runs)
