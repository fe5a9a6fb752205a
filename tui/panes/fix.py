"""A model's fix: its code, what that did on a copy, and why."""

from textual.app import ComposeResult

from ...engine.numbers import short
from ...engine.results.check import Check
from ..charts.cells import Line, width_of
from ..state.session import Session
from ..widgets.text import Prose
from .findings import code_lines
from .pane import Pane, Scroller


class FixPane(Pane):
    def __init__(self, session: Session, number: int, check: Check) -> None:
        super().__init__(session, number, "Fix")
        self._check, self._text = check, Prose()

    def compose(self) -> ComposeResult:
        yield Scroller(self._text)

    def show(self) -> None:
        session, fix = self.session, self._check.fix
        lines: list[Line] = [[("Nothing to mend.", "good")]]
        outcome = ""
        if fix:
            lines = code_lines(session, (fix.code or "").replace("\n\n", "\n"))
            lines.append([(session.text(fix.reason), "dim" if fix.code else "warning")])
            if training := fix.training:
                ends = training.before, training.after
                losses = " → ".join("diverged" if loss is None else short(loss) for loss in ends)
                outcome = f" · loss after {training.steps} steps {losses}"
            elif fix.code and fix.after:
                outcome = f" · {fix.before.verdict} → {fix.after.verdict}"
        elif self._check.runs[0].findings:
            lines = [[("This result has no fix.", "dim")]]
        self._text.show(lines)
        width, height = self.app.size
        rows = sum(-(-width_of(line) * 3 // (2 * width)) for line in lines)  # once they are wrapped
        edges = 1 if self.screen.has_class("-compact") else 2
        self.styles.height = min(
            rows + edges, height // 3 if self.current else max(5, height // 4 - 1)
        )
        self.entitle([*self.title(outcome), *[("  y copies", "dim")] * bool(fix and fix.code)])
