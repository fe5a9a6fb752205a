"""Verdicts, findings and code as styled text, for every pane and sheet that shows them."""

from collections.abc import Iterable

from ...engine.results.findings import Finding, in_brief
from ..charts.cells import Line, Span
from ..charts.lines import ChartedRun
from ..state.session import Session

MARKS = {"error": "✕", "warning": "!", "note": "·"}


def verdict(series: ChartedRun) -> Span:
    run = series.run
    if series.awaited or not run.trials:
        return "running…", "dim"
    if not run.has("activation_std"):
        return "-", "dim"
    return (
        run.headline,
        "good" if run.headline == "stable" else "warning" if run.ok else "error bold",
    )


def paragraphs(findings: Iterable[Finding]) -> list[Line]:
    return [
        [(f"{MARKS[f.severity]} {f.code}", f"{f.severity} bold"), (f": {f.message}", "")]
        for f in in_brief(findings)
    ]


def code_lines(code: str) -> list[Line]:
    return [[(line, "bold")] for line in code.splitlines()]


def diagnosis(session: Session) -> list[Line]:
    """All that is known about the selected scheme."""
    series, job = session.series()[session.view.selected], session.selected_job
    run = series.run
    if job and job.error:
        return [[(job.error, "error")]]
    if series.awaited or not run.trials:
        predicted = (series.awaited or run).has("predicted_activation_std")
        return [
            [("Simulating." + (" The dotted lines are the theory's." if predicted else ""), "dim")]
        ]
    lines = paragraphs(run.findings)
    if not lines and run.has("activation_std"):
        lines = [[(f"No findings: both passes survive {run.scheme}.", "good")]]
        if session.editable:
            lines[0].append((" R shows whether it also learns.", "dim"))
    if session.view.theory and run.prediction_note:
        lines.append([(f"No theory: {run.prediction_note}.", "dim")])
    return lines
