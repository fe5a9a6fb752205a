"""The panes of a race of starts: the loss curves, the standings, and one start's code."""

from textual import events
from textual.app import ComposeResult

from ...engine.results.starts import OWN, Standing, StartRace
from ..charts.cells import Line, fitted
from ..charts.lines import ChartedRun
from ..charts.losses import series_of, starts_chart
from ..state.session import Session
from ..widgets.text import Drawing, Page
from .findings import code_lines
from .pane import Pane, Scroller

_STYLES = {"best": "good bold", "level": "good", "behind": "warning", "": "dim"}
_SHORTEST_NAME = 12


class Board:
    """What the three panes show. The screen keeps it up to date."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.race: StartRace | None = None
        self.chosen = ""
        """The name of a start; until one is chosen, the first is."""
        self.remark: Line = []

    @property
    def selected(self) -> Standing | None:
        starts = self.race.starts if self.race else ()
        return next((x for x in starts if x.name == self.chosen), starts[0] if starts else None)

    @property
    def series(self) -> list[ChartedRun]:
        if not (self.race and self.selected):
            return []
        return series_of(self.race, self._session.series()[0].run, self.selected.name)


class _BoardPane(Pane):
    def __init__(self, session: Session, number: int, heading: str, board: Board) -> None:
        super().__init__(session, number, heading)
        self._board = board


class LossesPane(_BoardPane):
    def compose(self) -> ComposeResult:
        self._built: tuple[object, list[Line]] = (None, [])
        self._drawing = Drawing(self._lines)
        yield self._drawing

    def show(self) -> None:
        self.entitle(self.title())
        self._drawing.show()

    def _lines(self, width: int, height: int) -> list[Line]:
        board, ascii = self._board, self.session.view.ascii
        if board.race and self._built[0] != (key := (board.race, board.selected, width, height)):
            self._built = key, starts_chart(board.race, board.series, width, height, ascii=ascii)
        return self._built[1] if board.race else []


class StandingsPane(_BoardPane):
    def compose(self) -> ComposeResult:
        self._table, self._remark = Drawing(self._lines), Page()
        yield self._table
        yield Scroller(self._remark)

    def show(self) -> None:
        rows = len(self._board.race.starts) + 1 if self._board.race else 0
        self._table.styles.height = min(rows, max(3, self.app.size.height // 4))
        self._table.show()
        self._remark.show([self._board.remark])
        self.entitle(self.title())

    def _lines(self, width: int, height: int) -> list[Line]:
        """A column of names, then as many of the others as fit."""
        if not (race := self._board.race):
            return []
        cells = [start.cells for start in race.starts]
        names = [self.session.text(start.name) for start in race.starts]
        sizes = {key: max(len(key), *(len(row[key]) for row in cells)) + 2 for key in cells[0]}
        room = min(max(map(len, ["start", *names])), max(_SHORTEST_NAME, width // 3))
        while len(sizes) > 2 and 2 + room + sum(sizes.values()) > width:
            sizes.popitem()

        def aligned(key: str, text: str) -> str:
            return f"  {text}".ljust(sizes[key]) if key == "outcome" else text.rjust(sizes[key])

        rows: list[Line] = []
        for place, (start, one) in enumerate(zip(race.starts, self._board.series, strict=True)):
            name = fitted([(names[place].ljust(room), f"{one.colour} bold @row{place}")], room)
            style = _STYLES.get(start.outcome, "error")
            figures = [
                (
                    aligned(key, self.session.text(cells[place][key])),
                    style if key == "outcome" else "",
                )
                for key in sizes
            ]
            rows.append([("▸ " if one.selected else "  ", "accent"), *name, *figures])
        at = next(place for place, one in enumerate(self._board.series) if one.selected)
        heading = "  start".ljust(2 + room) + "".join(aligned(key, key) for key in sizes)
        return [[(heading, "dim")], *rows[max(0, at + 2 - height) :]]

    def on_click(self, event: events.Click) -> None:
        target, race = event.style.meta.get("target", ""), self._board.race
        if race and target.startswith("row"):
            self._board.chosen = race.starts[int(target.removeprefix("row"))].name
            self.session.on_change()


class CodePane(_BoardPane):
    def compose(self) -> ComposeResult:
        self._text = Page()
        yield Scroller(self._text)

    def show(self) -> None:
        start = self._board.selected
        lines = code_lines(start.code.replace("\n\n", "\n")) if start else []
        own = start and OWN in (start.name, start.same_as)
        self._text.show([[("The model as it was built.", "dim")]] if own else lines)
        title = self.title(f" · {self.session.text(start.name)}" if start else "")
        self.entitle([*title, ("  y copies", "dim")] if lines else title)
