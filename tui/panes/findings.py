"""Verdicts, findings and code as styled text, for every pane and sheet that shows them."""

from collections.abc import Callable, Iterable

from ...engine.results.findings import Finding, in_brief
from ..charts.cells import Line, Span
from ..charts.lines import ChartedRun
from ..state.session import Session
from ..wording import in_keys

MARKS = {"error": "✕", "warning": "!", "note": "·"}
_CODE_STYLES = {
    "Comment": "dim",
    "Keyword": "accent bold",
    "Operator.Word": "accent bold",
    "String": "good",
    "Number": "warning",
    "Builtin": "accent",
}
"""By a part of the name of a token's kind."""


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


def paragraphs(findings: Iterable[Finding], worded: Callable[[str], str] = str) -> list[Line]:
    return [
        [(f"{MARKS[f.severity]} {f.code}", f"{f.severity} bold"), (f": {worded(f.message)}", "")]
        for f in in_brief(findings)
    ]


def code_lines(code: str, language: str = "python") -> list[Line]:
    if not code.strip():
        return []
    from pygments.lexers import get_lexer_by_name

    lines: list[Line] = [[]]
    for token, text in get_lexer_by_name(language, stripnl=False).get_tokens(code):
        style = next((s for kind, s in _CODE_STYLES.items() if kind in str(token)), "")
        first, *others = text.split("\n")
        lines[-1].append((first, style))
        lines += ([(other, style)] for other in others)
    return lines[:-1]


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
    lines = paragraphs(run.findings, in_keys if session.editable else str)
    if not lines and run.has("activation_std"):
        lines = [[("No findings: the signal and the gradient both survive.", "good")]]
        if session.editable:
            lines[0].append((" R shows whether it also learns.", "dim"))
    if session.view.theory and run.prediction_note:
        lines.append([(f"No theory: {run.prediction_note}.", "dim")])
    return lines
