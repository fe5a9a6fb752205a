"""The screen for a simulated network: schemes side by side, and the keys that change them."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.containers import Vertical

from ...engine.experiments.examples import EXAMPLES, experiment_from
from ...engine.theory.predict import MSE_CAVEAT
from .. import keys
from ..charts.cells import Line
from ..panes.chart import ChartsPane
from ..panes.comparison import ComparisonPane
from ..panes.histogram import HistogramPane
from ..panes.initializer import InitializerPane, arguments_of, editable, edited
from ..panes.kernel import KernelPane
from ..panes.pane import Pane
from ..sheets import texts
from ..sheets.sheet import Prompt
from ..state.session import Session
from ..state.view import HISTOGRAM_AXES, following
from .base import progress_bar
from .layered import LayeredScreen

if TYPE_CHECKING:
    from ...engine.results.tuning import Tuning

BAND_TRIALS = 32
_NUDGES = 16  # to a doubling, so that eight make √2
_CHANGES = {call.partition("(")[0] for a in keys.SCOPES["change"] for call in a.calls.values()}


class SimulationScreen(LayeredScreen):
    SCOPES = ("look", "compare", "change", "screen")
    BINDINGS = keys.bindings(*SCOPES)

    def __init__(self, session: Session) -> None:
        self._editors: list[Pane] = []
        if session.editable:
            self._kernel = KernelPane(session, 2, "Kernel")
            self._editors = [InitializerPane(session, 1, "Initializer"), self._kernel]
        self._side = Vertical(id="side")
        charts, self._histogram = ChartsPane(session, 3), HistogramPane(session, 4, "Histogram")
        self._comparison = ComparisonPane(session, 5, "Comparison")
        super().__init__(
            session, [*self._editors, charts, self._histogram, self._comparison], charts
        )

    def compose_panes(self) -> ComposeResult:
        yield Vertical(self.home, self._side, self._histogram, self._comparison, id="panes")

    def on_mount(self) -> None:
        if (comparison := self.session.comparison).command == "tune":
            sheet = texts.tuned(self.session, cast("Tuning", comparison.report))
            self.call_later(self.app.push_screen, sheet)
        elif comparison.command == "train":
            self.call_later(self.action_race)

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        self.call_later(self._mount_editors)

    async def _mount_editors(self) -> None:
        """They have half of the widgets, and the first chart need not wait for those."""
        if not self._side.children:
            await self._side.mount_all(self._editors)
            self.show()

    def arrange_panes(self) -> None:
        """On a small screen three panes are tabs of one place, which pane 5 takes for its text."""
        tabs, current = [*self._editors, self._histogram], self.current
        opened = self._histogram if current is self.home else current
        for pane in tabs:
            pane.display = pane is opened or not self.compact
            pane.tabs = tabs if self.compact else [pane]
        self._side.display = any(pane.display for pane in self._editors)

    def show(self) -> None:
        takes_tabs = self.compact and self.current is self._comparison
        self._comparison.styles.height = "2fr" if takes_tabs else self._comparison_height()
        self.home.styles.height = "1fr" if takes_tabs else "3fr"
        self.collect_tuning()
        super().show()

    def _comparison_height(self) -> int:
        """Its frame and its table, and some rows of findings: more on a taller screen."""
        height = self.app.size.height
        if self.compact:
            frame, text = 1, (2 if self.current not in self._editors else 0) + (height - 24) // 4
        else:
            frame, text = 2, 4 + max(0, height - 36) // 3
        return max(2, min(frame + 1 + self.session.count + text, height * 2 // 5))

    def status(self) -> Line:
        jobs, tuning = self.session.jobs, self.session.tuning
        if tuning:
            return [*progress_bar("tuning", tuning.share), *super().status()]
        if any(job.slow for job in jobs):
            share = sum(1 if job.done else job.share for job in jobs) / len(jobs)
            return [*progress_bar("", share), *super().status()]
        return super().status()

    @property
    def scopes(self) -> tuple[str, ...]:
        return tuple(scope for scope in self.SCOPES if self.session.editable or scope != "change")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "pane":
            return any(pane.number == parameters[0] for pane in self.panes)
        if action == "race" and self.session.comparison.command == "train":
            return True
        return self.session.editable or action not in _CHANGES

    def commands(self) -> Iterator[SystemCommand]:
        yield from super().commands()
        for name, example in EXAMPLES.items() if self.session.editable else ():
            opening = partial(self.run_action, f"example({name!r})")
            yield SystemCommand(f"Example: {example.title} ({name})", "", opening)

    def on_paste(self, event: events.Paste) -> None:
        """Outside any field, it is taken for a scheme."""
        if self.session.editable:
            advice = "Enter adds it to the comparison."
            text, add = " ".join(event.text.split()), self.session.add
            self.app.push_screen(
                Prompt(self.session, "Scheme", text, advice, lambda t: add(edited(t)))
            )

    def action_tensor(self) -> None:
        super().action_tensor()
        self._reveal_histograms()

    def action_histogram_axis(self) -> None:
        self.session.look(
            histogram_axis=following(HISTOGRAM_AXES, self.session.view.histogram_axis)
        )
        self._reveal_histograms()

    def _reveal_histograms(self) -> None:
        if not self._histogram.display or self.maximized:
            self.action_pane(self._histogram.number)

    def action_theory(self) -> None:
        session = self.session
        session.look(theory=not session.view.theory)
        note = session.series()[session.view.selected].run.prediction_note
        caveat = MSE_CAVEAT if session.editable and session.experiment.loss == "mse" else ""
        if session.view.theory:
            self.say(f"No theory: {note}." if note else f"Dotted: the theory. {caveat}")

    def action_network(self) -> None:
        """The form is slow to build, so it is kept. A kept screen would miss a change of theme."""
        from ..sheets.network import NetworkSheet

        name = f"network {self.app.theme}"
        if not self.app.is_screen_installed(name):
            self.app.install_screen(NetworkSheet(self.session), name)
        self.app.push_screen(name)

    def action_examples(self) -> None:
        from ..sheets.examples import ExamplesSheet

        self.app.push_screen(ExamplesSheet(self.session))

    def action_example(self, name: str) -> None:
        self.session.open(experiment_from(example=name))

    def action_race(self) -> None:
        from .race import RaceScreen

        self.action_pane(self.home.number)  # which ends any preview
        self.app.push_screen(RaceScreen(self.session))

    def action_tune(self) -> None:
        self.session.tune()

    def action_nudge(self, by: int) -> None:
        scheme = self.session.selected_scheme
        steps = round(_NUDGES * math.log2(abs(scheme.gain))) + by if scheme.gain else 0
        gain = float(f"{2 ** min(steps / _NUDGES, 1000):.4g}")
        self.session.replace_selected(scheme.having(gain=math.copysign(gain, scheme.gain)))

    def action_remove(self) -> None:
        self.session.remove_selected()

    def action_edit(self) -> None:
        session, scheme = self.session, self.session.selected_scheme

        def apply(text: str) -> None:
            session.replace_selected(edited(text))

        self.app.push_screen(
            Prompt(session, "Scheme", editable(scheme), arguments_of(scheme), apply)
        )

    def action_reroll(self) -> None:
        """Past every seed that is on screen."""
        experiment = self.session.experiment
        offset = max(scheme.seed_offset for scheme in experiment.schemes)
        self.session.change(seed=experiment.seed + offset + experiment.trials)

    def action_band(self) -> None:
        banded = self.session.experiment.trials > 1
        self.session.change(trials=1 if banded else BAND_TRIALS)
        if not (banded or self.session.view.fit):
            self.say("A band can be thinner than its line. f fits the axes to the selected scheme.")

    def action_command(self) -> None:
        self.app.push_screen(texts.command(self.session, self.session.experiment.command()))

    def action_code(self) -> None:
        self.app.push_screen(texts.code(self.session, self._kernel.description()))

    def action_undo(self) -> None:
        self.session.undo()

    def action_leave(self) -> None:
        if self.session.tuning:
            self.session.stop_tuning()
        else:
            super().action_leave()
