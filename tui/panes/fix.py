"""A model's fix: its code, what that did on a copy, and why."""

import math

from textual.app import ComposeResult

from ...engine.numbers import short
from ...engine.results.check import Check, Fix
from ..charts.cells import Line, width_of
from ..state.session import Session
from ..widgets.text import Prose
from .findings import code_lines
from .pane import Pane, Scroller

_WRAPPED = 0.55  # of the screen's width, which a wrapped row of this pane fills at least


class FixPane(Pane):
    def __init__(self, session: Session, number: int, check: Check) -> None:
        super().__init__(session, number, "Fix")
        self._check, self._text = check, Prose()

    def compose(self) -> ComposeResult:
        yield Scroller(self._text)

    def show(self) -> None:
        fix, lines = self._check.fix, self._lines()
        self._text.show(lines)
        self.entitle(
            [*self.title(_effect(fix)), ("  y copies", "dim")] if fix and fix.code else self.title()
        )
        width, height = self.app.size
        rows = sum(math.ceil(width_of(line) / (width * _WRAPPED)) for line in lines)
        edges = 1 if self.screen.has_class("-compact") else 2
        most = height // 3 if self.current else max(5, height // 4 - 1)
        self.styles.height = min(rows + edges, most)

    def _lines(self) -> list[Line]:
        if fix := self._check.fix:
            code = code_lines((fix.code or "").replace("\n\n", "\n"))
            if edit := fix.edit:
                changed = ([(x, "error" if x[0] == "-" else "good")] for x in edit.lines)
                code += [[(edit.reason, "dim")], *changed]
            return [*code, [(fix.reason, "dim" if fix.code else "warning")]]
        if self._check.runs[0].findings:
            return [[("This result has no fix.", "dim")]]
        return [[("Nothing to mend.", "good")]]


def _effect(fix: Fix) -> str:
    if training := fix.training:
        ends = training.before, training.after
        losses = " → ".join("diverged" if loss is None else short(loss) for loss in ends)
        return f" · loss after {training.steps} steps {losses}"
    return f" · {fix.before.headline} → {fix.after.headline}" if fix.after else ""
