"""Each scheme's verdict and figures, and the selected one's findings."""

import math
from collections.abc import Callable

from textual.app import ComposeResult

from ...engine.diagnosis.decades import ERROR_DECADES
from ...engine.numbers import counted, short
from ...engine.results.run import Run
from ..widgets.table import Column, SchemeTable
from ..widgets.text import Page
from .findings import diagnosis, verdict
from .pane import Pane, Scroller

_PASSES = "activation", "gradient"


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
        if any(_tolerated(s.run, s.run.decided(tensor)) for s in series for tensor in _PASSES):
            hint += "  *such networks still train"
        self.entitle([*self.title(), (hint, "dim")])

    def on_resize(self) -> None:
        self.show()


def _failing(run: Run) -> str:
    share = run.failing_fraction
    return "-" if share is None else f"{round(share * run.trials)} of {run.trials}"


def _tolerated(run: Run, change: float) -> bool:
    """A few layers, or norms, may drift further without an error."""
    return run.ok and abs(change) > ERROR_DECADES


def _decades(run: Run) -> str:
    def cell(change: float) -> str:
        return (
            "-" if math.isnan(change) else f"{change:+z.1f}{'*' if _tolerated(run, change) else ''}"
        )

    return " / ".join(cell(run.decided(tensor)).rjust(5) for tensor in _PASSES)
