"""Each scheme's verdict and figures, and the selected one's findings."""

import math
from collections.abc import Callable

from textual.app import ComposeResult

from ...engine.numbers import counted, short
from ...engine.results.run import Run
from ..widgets.table import Column, SchemeTable
from ..widgets.text import Page
from .findings import diagnosis, verdict
from .pane import Pane, Scroller


class ComparisonPane(Pane):
    NAME = "comparison"

    def compose(self) -> ComposeResult:
        self._table, self._findings = SchemeTable(self.session), Page()
        yield self._table
        yield Scroller(self._findings)

    def show(self) -> None:
        session, depth = self.session, self.session.depth
        series = session.series()[: session.count]

        def column(heading: str, cell: Callable[[Run], str]) -> Column:
            return heading, [[(cell(s.run), "dim" if s.awaited else "")] for s in series]

        def ends(tensor: str, start: int, end: int) -> Column:
            return column(
                f"{tensor} {start} → {end}",
                lambda run: " → ".join(short(run.at(f"{tensor}_std", at)) for at in (start, end)),
            )

        columns: list[Column] = [("verdict  ", [[verdict(one)] for one in series])]
        columns.append(column("decades act/grad", _decades))
        if any(one.run.failing_fraction is not None for one in series):
            columns.append(column("seeds fail", _failing))
        columns += [ends("activation", 1, depth), ends("gradient", depth, 0)]
        self._table.show(series, columns, self.size.width)
        self._findings.show(diagnosis(session))

        count = len(series[session.view.selected].run.findings)
        hint = f"  i: {counted(count, 'finding')}" if count else ""
        self.entitle([*self.title(), (hint, "dim")])

    def on_resize(self) -> None:
        self.show()


def _failing(run: Run) -> str:
    share = run.failing_fraction
    return "-" if share is None else f"{round(share * run.trials)} of {run.trials}"


def _decades(run: Run) -> str:
    changes = run.decided("activation"), run.decided("gradient")
    return " / ".join(("-" if math.isnan(c) else f"{c:+z.1f}").rjust(5) for c in changes)
