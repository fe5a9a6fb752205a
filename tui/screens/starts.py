"""The screen for a race of starts on a user's own model."""

from typing import TYPE_CHECKING, cast

from textual.app import ComposeResult
from textual.containers import Vertical

from ...engine.errors import InputError
from ...engine.results.check import Check
from .. import keys
from ..charts.cells import Line
from ..panes.starts import Board, CodePane, LossesPane, StandingsPane
from ..state.session import Session
from ..state.view import following
from .base import PaneScreen, progress_bar

if TYPE_CHECKING:
    from ...engine.views.picture import Picture


class StartsScreen(PaneScreen):
    SCOPES = ("starts", "screen")
    BINDINGS = keys.bindings(*SCOPES)
    ABOUT = (
        "Copies of your model train from each start on the same batches, and the loss on others "
        "ranks them. A start that is level shows no clear difference from the best. One that is "
        "dropped had fallen too far behind to go on."
    )
    TERMS = ("loss", "diverged", "scheme")

    def __init__(self, session: Session) -> None:
        self._board = board = Board(session)
        self._standings = StandingsPane(session, 2, "Standings", board)
        losses, code = (
            LossesPane(session, 1, "Loss by step", board),
            CodePane(session, 3, "Code", board),
        )
        super().__init__(session, [losses, self._standings, code], self._standings)

    def compose_panes(self) -> ComposeResult:
        yield Vertical(self.panes[0], Vertical(*self.panes[1:], id="below"), id="panes")

    @property
    def _check(self) -> Check:
        return cast(Check, self.session.comparison.report)

    def show(self) -> None:
        rivals, board = self.session.rivals, self._board
        if (job := rivals.race) and job.result:
            rivals.stop_race()
            self.session.supersede(job.result)
        if job := rivals.race:
            board.race = None if job.error else rivals.so_far
            about = "Each start trains on the same batches. Esc stops the race."
            board.remark = [(f"No race: {job.error}.", "error") if job.error else (about, "dim")]
        elif race := self._check.race:
            board.race, board.remark = race, [(race.verdict, "")]
        super().show()

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    @property
    def summary(self) -> str:
        race = self._board.race
        return f"Race · {race.how}" if race else f"Race · {self._check.experiment['target']}"

    def status(self) -> Line:
        job = self.session.rivals.race
        return progress_bar("training", job.share) if job and not job.done else []

    def result(self) -> Check:
        if self.session.rivals.race:
            raise InputError("the race has not finished")
        return self._check

    def picture(self) -> "Picture":
        from ...engine.views.charts import of_starts

        race = self.result().race
        assert race
        return of_starts(race)

    def action_select(self, by: int) -> None:
        if (race := self._board.race) and (start := self._board.selected):
            self._board.chosen = following(race.starts, start, by).name
            self.show()

    def action_copy(self) -> None:
        if not ((start := self._board.selected) and start.code):
            raise InputError("This start has no code to copy.")
        self.app.copy_to_clipboard(start.code)
        self.say("Copied its code.")

    def action_leave(self) -> None:
        if self.zoomed:
            self.action_zoom()
        else:
            self.session.rivals.stop_race()
            self.app.pop_screen()
