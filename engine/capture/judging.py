"""From a script's diary to a result. The judge and the search for a fix are those of `check`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..check.bench import Bench
from ..check.examination import Examination
from ..check.wishes import Wishes
from ..errors import InputError
from ..models.diary import Diary, Row, Start
from ..models.motion import Motion
from ..models.provenance import Provenance
from ..models.trace import Trace
from ..numbers import finite
from ..results.findings import Finding, by_severity
from ..results.followed import Followed, History
from ..results.run import Run
from ..results.starts import Watch
from .later import later_findings


class ScriptBench(Bench):
    """Its results also tell how the script went on."""

    def __init__(
        self, diary: Diary, arguments: list[str], error: str | None, wishes: Wishes
    ) -> None:
        assert diary.follower
        self._diary, self._start = diary, diary.follower.rewound()
        self._script = {"arguments": arguments, "updates": diary.step, "error": error}
        subject = self._start.subject
        trace = subject.trace(wishes.seed, histograms=wishes.histograms)
        trace = trace.knowing(motion=self._start.motions, **self._start.facts)
        trace = replace(trace, training=True, real=True, followed=True)
        label = arguments[1] if arguments[0] == "-m" else arguments[0]
        settings = {"target": label, "input": None, "mode": "train", "loss": "given"}
        super().__init__(subject, trace, settings, wishes)

    def _require_race(self, trace: Trace) -> None:
        if self._start.opposed:
            raise InputError(
                "a race ranks starts by one loss, and the script's optimizers lower several in turn"
            )
        super()._require_race(trace)

    def _checked(self, wishes: Wishes, watch: Watch) -> Followed:
        check, diary, start = super()._checked(wishes, watch), self._diary, self._start
        trace, ignored = self.examination.trace, self.examination.ignored
        provenance, names = Provenance(trace), {x: name for name, x in start.motions.items()}

        def examined(traces: Iterable[tuple[int, Trace]]) -> dict[int, Examination]:
            return {step: Examination(replace(x, training=True), provenance) for step, x in traces}

        snapshots, incidents = examined(diary.snapshots.items()), examined(diary.incidents.values())
        later = map(ignored.noted, later_findings(diary, trace, snapshots, incidents, names))
        run = _with_later(check.runs[0], later)
        runs = {step: x.run(run.scheme, wishes.seed) for step, x in snapshots.items()}
        runs = {step: other for step, other in runs.items() if other.depth == run.depth}
        if (fix := check.fix) and fix.code and start.model not in ("", "model"):
            fix = replace(fix, code=f"# Here `model` is {start.model}.\n{fix.code}")
        return Followed(
            **vars(replace(check, runs=(run,), fix=fix, notes=(*diary.notes, *check.notes))),
            script=self._script,
            optimizers=tuple(_optimizers(start, diary.rows, names)),
            history=_history(diary.rows, names, runs),
        )


def _with_later(run: Run, later: Iterable[Finding]) -> Run:
    """Only the first alarm of each kind is kept, and all nans are of one kind."""

    def kind(finding: Finding) -> str:
        spoils = finding.code == "bad_update" and finding.step is not None
        return "overflow" if spoils else finding.code.removeprefix("gradient_")

    told = {kind(finding) for finding in run.findings if finding.severity != "note"}
    noted = set(map(kind, run.findings))
    findings = [replace(finding, step=finding.step or 0) for finding in run.findings]
    for finding in sorted(later, key=lambda finding: finding.step or 0):
        ignored = finding.severity == "note"  # which must not hide a later alarm of its kind
        if kind(finding) not in told and not (ignored and kind(finding) in noted):
            (noted if ignored else told).add(kind(finding))
            # Another batch may have taken another way through the model.
            known = finding.layer is not None and finding.layer <= run.depth
            findings.append(finding if known else replace(finding, layer=None))
    return replace(run, findings=by_severity(findings))


def _optimizers(
    start: Start, rows: Sequence[Row], names: Mapping[Motion, str]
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


def _history(rows: Sequence[Row], names: Mapping[Motion, str], runs: Mapping[int, Run]) -> History:
    def series(figure: str) -> dict[str, Any]:
        return {
            name: np.array([getattr(row.moved.get(motion), figure, math.nan) for row in rows])
            for motion, name in names.items()
        }

    steps, losses = tuple(row.step for row in rows), np.array([row.loss for row in rows])
    return History(steps, losses, series("gradient"), series("ratio"), runs)
