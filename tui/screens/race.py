"""The screen for a race: the schemes on show train, and their loss curves grow."""

from ...engine.errors import InputError
from ...engine.numbers import counted
from ...engine.results.race import Race
from ...engine.results.report import summary_of
from ...engine.training.spiral import Spiral
from .. import keys
from ..charts.cells import Line
from ..panes.pane import Pane
from ..panes.race import CurvesPane, OutcomesPane, PlanesPane, entries
from ..sheets import texts
from ..state.session import Session
from .base import PaneScreen, progress_bar


class RaceScreen(PaneScreen):
    SCOPES = ("lesson", "race", "screen")
    BINDINGS = keys.bindings(*SCOPES)
    ABOUT = (
        "A scheme trains if its accuracy gets 90% of the way from chance to the baseline, and is "
        "slow from 20%. The task is a toy, so this does not tell how yours will end."
    )
    TERMS = ("accuracy", "loss", "diverged", "SGD", "update ratio", "verdict")

    def __init__(self, session: Session, task: str) -> None:
        """Raises InputError if these schemes cannot race."""
        session.races.task = task
        if saved := session.races.saved(session.comparison):
            attempts, points = saved.trainings[0].attempts, saved.points
            rates = {o: tuple(a.lr for a in attempts if a.optimizer == o) for o in saved.optimizers}
            self._steps = max(1, *(len(a.losses) for t in saved.trainings for a in t.attempts))
        else:
            rules = session.races.rules(session.experiment)
            rates, self._steps = rules.rates, rules.steps
            points = Spiral(rules.fitted(session.experiment)).points if rules.spiral else None
        self._planes = [PlanesPane(session, 1, points)] if points else []
        self._curves = CurvesPane(session, len(self._planes) + 1, rates, self._steps, bool(points))
        self._outcomes = OutcomesPane(session, len(self._planes) + 2, rates)
        panes: list[Pane] = [*self._planes, self._curves, self._outcomes]
        named = (pane for name in session.view.panes for pane in panes if name == pane.NAME)
        super().__init__(session, panes, next(named, panes[0]))
        self._place = session.place
        session.stop_tuning()
        self._follow()

    def _follow(self) -> None:
        shown = entries(self.session, self.session.races.lanes(self.session.comparison))
        self._curves.entries = self._outcomes.entries = shown
        for pane in self._planes:
            pane.entries = shown

    def arrange_panes(self) -> None:
        shown = self.for_lesson if self.compact else []
        for pane in self.panes:
            pane.display = pane in shown or not shown

    def show(self) -> None:
        if self not in self.app.screen_stack or self._place is not self.session.place:
            return  # it is about to go, and would start the race again
        self.collect_tuning()
        self._follow()
        text_rows = 4 if self.compact else 8
        if self._planes and self.current is not self._outcomes:
            text_rows = 0 if self.compact else 4
        self._outcomes.styles.height = min(
            self.session.count + 2 + text_rows, self.app.size.height // 2
        )
        super().show()

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    @property
    def summary(self) -> str:
        session = self.session
        if saved := session.races.saved(session.comparison):
            settings = saved.experiment
        else:
            settings = session.races.rules(session.experiment).fitted(session.experiment).to_dict()
        kind = "Spiral" if self._planes else "Race"
        return f"{kind} of {counted(self._steps, 'step')} · {summary_of(settings)}"

    def status(self) -> Line:
        if tuning := self.session.tuning:
            return progress_bar("tuning", tuning.share)
        running = [job.share for job in self.session.races.jobs if not job.done]
        return progress_bar("training", min(running)) if running else []

    def result(self) -> Race:
        return self.session.races.result(self.session.comparison)

    def action_rate(self, by: int) -> None:
        self._curves.turn(by)
        self.show()

    def action_tune(self) -> None:
        self.session.tune(self.session.races.rules(self.session.experiment))

    def action_command(self) -> None:
        command = self.session.races.rules(self.session.experiment).command(self.session.experiment)
        self.app.push_screen(texts.command(self.session, command))

    def action_other_task(self) -> None:
        races, task = self.session.races, self.session.races.task
        races.stop()
        try:
            self.app.switch_screen(
                RaceScreen(self.session, "clusters" if self._planes else "spiral")
            )
        except InputError:
            races.task = task
            raise

    def action_reroll(self) -> None:
        self.session.reroll()

    def action_leave(self) -> None:
        if self.zoomed:
            self.action_zoom()
        else:
            self.session.stop_tuning()
            self.session.races.stop()
            self.app.pop_screen()
