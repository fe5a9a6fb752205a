"""The screen for a race: the schemes on show train, and their loss curves grow."""

from ...engine.experiments.experiment import TRAINING_DEFAULTS
from ...engine.numbers import counted
from ...engine.results.race import Race
from ...engine.results.report import summary_of
from ...engine.training.rules import for_training
from .. import keys
from ..charts.cells import Line
from ..panes.race import CurvesPane, OutcomesPane, entries
from ..sheets import texts
from ..state.session import Session
from .base import PaneScreen, progress_bar


class RaceScreen(PaneScreen):
    SCOPES = ("race", "screen")
    BINDINGS = keys.bindings(*SCOPES)
    ABOUT = (
        "A scheme trains if its accuracy gets 90% of the way from chance to the baseline, and is "
        "slow from 20%. The task is easy, so this does not tell how yours will end."
    )

    def __init__(self, session: Session) -> None:
        """Raises InputError if these schemes cannot race."""
        if isinstance(saved := session.comparison.report, Race):
            attempts = saved.trainings[0].attempts
            rates = {o: tuple(a.lr for a in attempts if a.optimizer == o) for o in saved.optimizers}
            self._steps = max(1, *(len(a.losses) for t in saved.trainings for a in t.attempts))
        else:
            rules = session.races.rules(session.experiment)
            rates, self._steps = rules.rates, rules.steps
        self._curves = CurvesPane(session, 1, rates, self._steps)
        self._outcomes = OutcomesPane(session, 2, rates)
        super().__init__(session, [self._curves, self._outcomes], self._curves)
        session.stop_tuning()
        self._follow()

    def _follow(self) -> None:
        session = self.session
        lanes = session.races.lanes(session.comparison)
        self._curves.entries = self._outcomes.entries = entries(session, lanes)

    def show(self) -> None:
        if self not in self.app.screen_stack:  # it would start the race again
            return
        self.collect_tuning()
        self._follow()
        text_rows = 4 if self.compact else 8
        self._outcomes.styles.height = min(
            self.session.count + 2 + text_rows, self.app.size.height // 2
        )
        super().show()

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    @property
    def summary(self) -> str:
        if isinstance(saved := self.session.comparison.report, Race):
            settings = saved.experiment
        else:
            experiment = self.session.experiment
            unset = {k: v for k, v in TRAINING_DEFAULTS.items() if k not in experiment.given}
            settings = experiment.to_dict() | unset
        return f"Race of {counted(self._steps, 'step')} · {summary_of(settings)}"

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
        experiment = for_training(self.session.experiment)
        flags = self.session.races.rules(experiment).arguments
        self.app.push_screen(texts.command(self.session, experiment.command("train", flags)))

    def action_leave(self) -> None:
        if self.zoomed:
            self.action_zoom()
        else:
            self.session.stop_tuning()
            self.session.races.stop()
            self.dismiss()
