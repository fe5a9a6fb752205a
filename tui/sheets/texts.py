"""The sheets that are only read: the command, the code, the findings and what tuning found."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...engine.frameworks.description import Description
from ..charts.cells import Line, wrapped
from ..panes.comparison import ComparisonPane, verdict
from ..session import Session
from .sheet import Reader

if TYPE_CHECKING:
    from ...engine.results.tuning import Tuning

_PROSE = 110  # the longest line that is still easy to read


def _verbatim(code: str, width: int) -> list[Line]:
    """Broken at the edge of the screen and nowhere else."""
    step = max(1, width)
    rows = code.splitlines()
    return [[(row[at : at + step], "bold")] for row in rows for at in range(0, len(row) or 1, step)]


def _numbered(parts: Iterable[tuple[str, str | None]], width: int) -> list[Line]:
    lines: list[Line] = []
    for number, (label, code) in enumerate(parts, 1):
        lines.append([(f"{number} ", "accent bold"), (label, "dim")])
        lines += _verbatim(code, width) if code else [[("no equivalent", "warning")]]
    return lines


def command(session: Session) -> Reader:
    text = session.experiment.command()
    return Reader(session, "Command", lambda width: _verbatim(text, width), [text])


def code(session: Session, description: Description) -> Reader:
    parts = [
        (name, written and "\n".join(filter(None, (written, description.bias_code.get(name)))))
        for name, written in description.code.items()
    ]
    title = session.text(f"Code for {description.scheme.label} on {description.kernel}")
    return Reader(session, title, lambda w: _numbered(parts, w), [text or "" for _, text in parts])


def findings(session: Session, comparison: ComparisonPane) -> Reader:
    """Up and down scroll here, so it stays on the scheme that was selected."""

    def content(width: int) -> list[Line]:
        series, width = session.series()[session.view.selected], min(width, _PROSE)
        heading = [*series.badge, (session.text(f" {series.run.title}: "), ""), verdict(series)]
        notes = session.comparison.notes
        noted = [line for note in notes for line in comparison.paragraph(note, width, "accent")]
        lines = [heading, *comparison.findings(width), *noted]
        if session.comparison.report and session.comparison.report.advice:
            reason, *code = map(session.text, session.comparison.report.advice)
            lines += [[], *wrapped(reason, width, "", [("Fix: ", "good bold")])]
            lines += _verbatim("\n".join(code), width)
        return lines

    return Reader(
        session,
        "Findings",
        content,
        ["\n".join(session.comparison.report.advice[1:] if session.comparison.report else ())],
    )


def tuned(session: Session, tuning: "Tuning") -> Reader:
    parts = (
        [("arguments", " ".join(tuning.arguments)), *tuning.labelled_code()] if tuning.ok else []
    )

    def content(width: int) -> list[Line]:
        style = "good" if tuning.ok else "error"
        reason = wrapped(session.text(tuning.reason), min(width, _PROSE), style)
        return reason + _numbered(parts, width)

    return Reader(session, "Tuned" if tuning.ok else "Not tuned", content, [c for _, c in parts])
