"""The screen for a result of `scale`: how each layer follows the width, and which is at fault."""

from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical

from ...engine.errors import InputError
from ...engine.numbers import short
from ...engine.results.scaling import FIGURES, JUDGED, CoordinateCheck
from .. import keys
from ..charts.cells import Line, fitted
from ..charts.widths import width_chart
from ..panes.chart import ChartPair
from ..panes.findings import paragraphs
from ..panes.pane import Frame, Pane, Scroller
from ..state.session import Session
from ..widgets.text import Drawing, Prose
from .base import PaneScreen


class WidthsScreen(PaneScreen):
    SCOPES = ("widths", "screen")
    BINDINGS = keys.bindings(*SCOPES)

    def __init__(self, session: Session, result: CoordinateCheck) -> None:
        self.saved, self.folds = result, result.folds
        self._faulty = [row for row, fold in enumerate(self.folds) if fold.fault]
        self.row = self._faulty[0] if self._faulty else 0
        self.figures = ["size", "update"]
        self._layers = _LayersPane(self, session)
        panes = [_ChartsPane(self, session), self._layers, _FindingsPane(self, session)]
        super().__init__(session, panes, self._layers)

    def compose_panes(self) -> ComposeResult:
        yield Vertical(*self.panes, id="panes")

    def arrange_panes(self) -> None:
        frame = 1 if self.compact else 2
        self._layers.styles.height = min(len(self.folds) + 1 + frame, self.app.size.height // 3)

    @property
    def summary(self) -> str:
        return self.saved.summary

    def status(self) -> Line:
        return [("scales", "good") if self.saved.ok else ("does not scale", "error bold")]

    def choose(self, row: int) -> None:
        self.row = min(max(row, 0), len(self.folds) - 1)
        self.show()

    def action_walk(self, by: int) -> None:
        """In the pane of text, the same keys scroll."""
        if self.current is self.panes[-1]:
            self.action_scroll_text(by)
        else:
            self.choose(self.row + by)

    def action_finding(self, by: int) -> None:
        if not self._faulty:
            raise InputError("No layer is at fault.")
        self.choose(
            min(self._faulty, key=lambda row: (by * (row - self.row) - 1) % len(self.folds))
        )

    def action_figure(self, side: int) -> None:
        names = list(FIGURES)
        self.figures[side] = names[(names.index(self.figures[side]) + 1) % len(names)]
        self.show()


class _ChartsPane(ChartPair):
    def __init__(self, owner: WidthsScreen, session: Session) -> None:
        super().__init__(session, 1)
        self._owner = owner
        self.frames = [Frame(Drawing(partial(self._lines, s)), classes="framed") for s in (0, 1)]

    def show(self) -> None:
        for frame, figure in zip(self.frames, self._owner.figures, strict=True):
            title = f"{self.number} " * (frame is self.frames[0]) + FIGURES[figure]
            frame.entitle([(title, "accent bold" if self.current else "bold")])
            frame.query_one(Drawing).show()

    def _lines(self, side: int, width: int, height: int) -> list[Line]:
        owner, ascii = self._owner, self.session.view.ascii
        chart = partial(width_chart, owner.saved.widths, owner.folds, owner.figures[side])
        return chart(width, height, selected=owner.folds[owner.row], ascii=ascii)


class _LayersPane(Pane):
    def __init__(self, owner: WidthsScreen, session: Session) -> None:
        super().__init__(session, 2, "Slopes against the width")
        self._owner, self._table = owner, Drawing(self._lines)
        self._cells = [list(map(session.text, row)) for row in owner.saved.table()]
        self._top = 0

    def compose(self) -> ComposeResult:
        yield self._table

    def show(self) -> None:
        self.entitle(self.title(f" · {self._owner.row + 1} of {len(self._owner.folds)}"))
        self._table.show()

    def _lines(self, width: int, height: int) -> list[Line]:
        chosen, (heading, *rows) = self._owner.row, self._cells
        self._top = max(0, chosen - height + 2, min(self._top, chosen, len(rows) - height + 1))
        sizes = [max(map(len, column)) for column in zip(*self._cells, strict=True)]
        sizes[0] = min(sizes[0], max(12, width - 2 - sum(size + 2 for size in sizes[1:])))

        def line(cells: list[str], style: str, mark: str = " ") -> Line:
            name, kind, *slopes, remark = cells
            numbers = "  ".join(s.rjust(n) for s, n in zip(slopes, sizes[2:], strict=False))
            return [
                (f"{mark} ", "accent"),
                *fitted([(name, style)], sizes[0]),
                (f"  {kind.ljust(sizes[1])}  {numbers}  ", style),
                (remark, "error"),
            ]

        shown = list(enumerate(rows))[self._top : self._top + height - 1]
        return [line(heading, "dim")] + [
            line(cells, "series0 bold", "▸") if row == chosen else line(cells, "")
            for row, cells in shown
        ]

    def on_click(self, event: events.Click) -> None:
        if (y := event.screen_y - self._table.region.y) > 0:
            self._owner.choose(self._top + y - 1)

    def on_mouse_scroll_up(self) -> None:
        self._owner.choose(self._owner.row - 1)

    def on_mouse_scroll_down(self) -> None:
        self._owner.choose(self._owner.row + 1)


class _FindingsPane(Pane):
    def __init__(self, owner: WidthsScreen, session: Session) -> None:
        super().__init__(session, 3)
        self._owner, self._text = owner, Prose()

    def compose(self) -> ComposeResult:
        yield Scroller(self._text)

    def show(self) -> None:
        session, result = self.session, self._owner.saved
        fold = self._owner.folds[self._owner.row]
        names = {layer.name for layer in fold.layers}
        own = (f for f in result.findings if f.rule == fold.fault or f.name in names)
        lines = paragraphs(session, own)
        if not lines:
            sound = result.verdict if result.ok else "It breaks no rule itself; n finds what does."
            lines = [[(session.text(sound), "good")]]
        first = fold.layers[0]
        for key in JUDGED:
            values = " → ".join(map(short, first.figures[key]))
            text = f"{FIGURES[key]}{f' of {first.name}' * (len(fold.layers) > 1)}: {values}"
            lines += [[(session.text(text), "dim")]] * any(first.figures[key])
        self._text.show(lines)
        self.entitle(self.title(fold.title))
