"""The sheets that are only read: the help, a command, code, findings, and what tuning found."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Horizontal

from .. import keys
from ..charts.cells import Line, Span
from ..panes.findings import code_lines, diagnosis, verdict
from ..panes.pane import Scroller
from ..state.session import Session
from ..widgets.text import Prose
from ..wording import TERMS, in_keys
from .sheet import Reader

if TYPE_CHECKING:
    from ...engine.frameworks.description import Description
    from ...engine.results.tuning import Tuning

_HELP_COLUMN = 40


class HelpSheet(Reader):
    """How to read the screen, the keys of some scopes in as many columns as fit, and some terms."""

    def __init__(
        self, session: Session, about: str, scopes: Sequence[str], terms: Iterable[str]
    ) -> None:
        super().__init__(session, "Help", lambda: [[(about, "dim")]])
        self._scopes, self._terms = dict.fromkeys(scopes), terms

    def compose_content(self) -> ComposeResult:
        across = max(1, min(3, self.app.size.width // _HELP_COLUMN))
        columns: list[list[tuple[str, Span]]] = [[] for _ in range(across)]
        for scope in self._scopes:
            if actions := [action for action in keys.SCOPES[scope] if action.help]:
                column = min(columns, key=len)
                column += [("", ("", "")), ("", (scope.capitalize(), "bold"))]
                column += [(" ".join(a.listed.split()), (a.help, "")) for a in actions]
        terms = [("", ("", "")), ("", ("Terms", "bold"))]
        terms += [(term, (TERMS[term], "")) for term in self._terms]
        by_scope = Horizontal(*map(self._column, filter(None, columns)))
        yield Scroller(self._prose, by_scope, self._column(terms))

    def _column(self, rows: list[tuple[str, Span]]) -> Prose:
        """The keys are aligned to the right, next to what they do."""
        prose, leads = Prose(), [self.session.text(lead) for lead, _ in rows]
        width = max(map(len, leads))
        prose.show([[text] for _, text in rows], [[(f"{x:>{width}} ", "accent")] for x in leads])
        return prose


def _numbered(parts: Iterable[tuple[str, str | None]]) -> list[Line]:
    lines: list[Line] = []
    for number, (label, code) in enumerate(parts, 1):
        lines.append([(f"{number} ", "accent bold"), (label, "dim")])
        lines += (
            code_lines(code, "bash" if code[0] == "-" else "python")
            if code
            else [[("no equivalent", "warning")]]
        )
    return lines


def command(session: Session, text: str) -> Reader:
    return Reader(session, "Command", lambda: code_lines(text, "bash"), [text], copied=1)


def code(session: Session, description: "Description") -> Reader:
    parts = [
        (name, written and "\n".join(filter(None, (written, description.bias_code.get(name)))))
        for name, written in description.code.items()
    ]
    return Reader(
        session,
        f"Code for {description.scheme.label} on {description.kernel}",
        lambda: _numbered(parts),
        [text or "" for _, text in parts],
        copied=list(description.code).index(description.scheme.framework) + 1,
    )


def findings(session: Session) -> Reader:
    report, command = session.comparison.report, session.comparison.command
    reason, *fix = (report.advice if report and command != "train" else None) or [""]

    def paragraphs() -> list[Line]:
        series = session.series()[session.view.selected]
        badge = [] if command in ("check", "run") else [*series.badge, (" ", "")]
        lines = [[*badge, (f"{series.run.title}: ", ""), verdict(series)]]
        lines += diagnosis(session)
        lines += [[(note, "accent")] for note in session.comparison.notes]
        if reason:
            lines += [[], [("Fix: ", "good bold"), (reason, "")]]
        return lines + code_lines("\n".join(["", *fix]))

    return Reader(session, "Findings", paragraphs, ["\n".join(fix)])


def tuned(session: Session, tuning: "Tuning") -> Reader:
    parts = (
        [("arguments", " ".join(tuning.arguments)), *tuning.labelled_code()] if tuning.ok else []
    )
    reason = [(in_keys(tuning.reason), "good" if tuning.ok else "error")]
    return Reader(
        session,
        "Tuned" if tuning.ok else "Not tuned",
        lambda: [reason, *_numbered(parts)],
        [code for _, code in parts],
    )
