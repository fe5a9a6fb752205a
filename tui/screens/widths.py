"""The screen for a result of `scale`: how each layer follows the width, and which is at fault."""

from ...engine.errors import InputError
from ...engine.results.scaling import FIGURES, CoordinateCheck
from ...engine.views.picture import Picture
from ...engine.views.scale import SLOPES
from .. import keys
from ..charts.cells import Line
from ..panes.widths import GrowthPane, LayerFindingsPane, SlopesPane
from ..sheets.menu import figures
from ..state.session import Session
from .base import PaneScreen


class WidthsScreen(PaneScreen):
    SCOPES = ("widths", "screen")
    BINDINGS = keys.bindings(*SCOPES)
    TERMS = ("activation", "fan-in", "SGD")
    ABOUT = f"{SLOPES} In the charts, each line starts at 1."

    def __init__(self, session: Session, result: CoordinateCheck) -> None:
        self._result = result
        self._faulty = [row for row, fold in enumerate(result.folds) if fold.fault]
        self._slopes = SlopesPane(session, 2, result)
        panes = [
            GrowthPane(session, 1, result),
            self._slopes,
            LayerFindingsPane(session, 3, result),
        ]
        super().__init__(session, panes, self._slopes)
        session.look(selected=min(self._faulty, default=0))

    def arrange_panes(self) -> None:
        frame = 1 if self.compact else 2
        self._slopes.styles.height = min(frame + 1 + self.session.count, self.app.size.height // 3)

    @property
    def summary(self) -> str:
        return self._result.summary

    def status(self) -> Line:
        return [("scales", "good") if self._result.ok else ("does not scale", "error bold")]

    def action_walk(self, by: int) -> None:
        """In the pane of text, the same keys scroll."""
        if self.current is self.panes[-1]:
            self.action_scroll_text(by)
        else:
            self.session.look(selected=self.session.view.selected + by)

    def action_finding(self, by: int) -> None:
        if not self._faulty:
            raise InputError("No layer is at fault.")
        at, count = self.session.view.selected, self.session.count
        self.session.look(selected=min(self._faulty, key=lambda row: (by * (row - at) - 1) % count))

    def action_figure(self, side: int) -> None:
        self.app.push_screen(figures(self.session, side, FIGURES))

    def picture(self) -> Picture:
        return self._result.picture()
