"""The screen for a simulated network: schemes side by side, and the keys that change them."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.containers import Vertical

from ...engine.errors import InputError
from ...engine.experiments.examples import COURSE, EXAMPLES, LESSONS, lesson_named
from ...engine.results.histogram import HISTOGRAM_AXES
from ...engine.theory.predict import MSE_CAVEAT
from .. import keys
from ..charts.cells import Line
from ..panes.chart import ChartsPane
from ..panes.comparison import ComparisonPane
from ..panes.histogram import HistogramPane
from ..panes.initializer import InitializerPane, arguments_of, editable, edited
from ..panes.kernel import KernelPane
from ..panes.microscope import MicroscopePane
from ..panes.pane import Pane
from ..sheets import texts
from ..sheets.sheet import Prompt
from ..state.course import Place
from ..state.session import Session
from ..state.view import following
from ..wording import in_keys
from .base import PaneScreen, progress_bar
from .layered import LayeredScreen

if TYPE_CHECKING:
    from ...engine.results.tuning import Tuning
    from ...engine.views.picture import Picture

BAND_TRIALS = 32
_TALL = 46  # rows, from which the histograms and the microscope both show
_WELCOME = "Each line is an initializer: does its signal stay level? Press C for a course."
_NUDGES = 16  # to a doubling, so that eight make √2
_CHANGES = {call.partition("(")[0] for a in keys.SCOPES["change"] for call in a.calls.values()}


class SimulationScreen(LayeredScreen):
    SCOPES = ("lesson", "look", "compare", "change", "screen")
    BINDINGS = keys.bindings(*SCOPES)

    def __init__(self, session: Session) -> None:
        self._editors: list[Pane] = []
        self._histogram = HistogramPane(session, 4, "Histogram")
        self._lenses: list[Pane] = [self._histogram]
        """The panes that look at the cursor's layer."""
        if session.editable:
            self._kernel = KernelPane(session, 2, "Kernel")
            self._editors = [InitializerPane(session, 1, "Initializer"), self._kernel]
            self._lenses.append(MicroscopePane(session, 6, "Microscope"))
        self._side, self._lens = Vertical(id="side"), self._lenses[0]
        self._charts = ChartsPane(session, 3)
        self._comparison = ComparisonPane(session, 5, "Comparison")
        self._place: Place | None = None
        panes = [*self._editors, self._charts, *self._lenses, self._comparison]
        super().__init__(session, sorted(panes, key=lambda pane: pane.number), self._charts)

    def compose_panes(self) -> ComposeResult:
        yield Vertical(self._charts, self._side, *self._lenses, self._comparison, id="panes")

    def on_mount(self) -> None:
        if (comparison := self.session.comparison).command == "tune":
            sheet = texts.tuned(self.session, cast("Tuning", comparison.report))
            self.call_later(self.app.push_screen, sheet)
        elif comparison.command == "train":
            self.call_later(self.action_race, self.session.races.task)

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        self.call_later(self._mount_editors)

    async def _mount_editors(self) -> None:
        """They have half of the widgets, and the first chart need not wait for those."""
        if not self._side.children:
            await self._side.mount_all(self._editors)
            self.show()

    def arrange_panes(self) -> None:
        """Where room is short, some panes are tabs of one place. Pane 5 takes that for its text."""
        current, named = self.current, self.for_lesson
        self._lens = current if current in self._lenses else self._lens
        tabs = [*self._editors, *self._lenses] if self.compact else self._lenses
        if named or (not self.compact and self.app.size.height >= _TALL):
            tabs = []
        takes_tabs = self.compact and current is self._comparison
        opened = current if current in tabs or takes_tabs else self._lens
        for pane in self.panes:
            pane.display = pane in named if named else pane is opened or pane not in tabs
            pane.tabs = tabs if pane in tabs else [pane]
        self._side.display = any(pane.display for pane in self._editors)

    def show(self) -> None:
        if self._place is not self.session.place:
            self._follow_lesson()
        shown = [pane for pane in self.panes if pane.display and pane not in self._editors]
        reading = self.compact and self.current is self._comparison and not self.named
        fills = reading or shown == [self._comparison]
        self._comparison.styles.height = "2fr" if fills else self._comparison_height()
        self._charts.styles.height = "1fr" if reading else "3fr"
        self.collect_tuning()
        super().show()

    def _follow_lesson(self) -> None:
        """A step has set the view. It also sets the focus, and whether there is a race."""
        self._place = place = self.session.place
        if isinstance(self.app.screen, PaneScreen) and self.app.screen is not self:
            self.session.races.stop()
            self.app.pop_screen()
        named = [pane for pane in self.named if pane not in self._editors]
        self.home, self.zoomed = named[0] if named else self._charts, False
        self.action_pane(self.home.number)
        self.on_resize()
        self.refresh_bindings()
        if place and place.step.race:
            self.call_later(self.run_action, f"race({place.step.race!r})")

    def focus_moved(self, pane: Pane) -> None:
        """A preview lasts through the kernel's pane, which tells of the same scheme."""
        if pane not in self._editors:
            self.session.preview(None)

    def _comparison_height(self) -> int:
        """Its frame and its table, and some rows of findings: more on a taller screen."""
        height = self.app.size.height
        if self.compact:
            crowded = self.current in self._editors or self._lens is not self._histogram
            frame, text = 1, (0 if crowded or self.session.place else 2) + (height - 24) // 4
        else:
            frame, text = 2, 4 + max(0, height - (_TALL if height >= _TALL else 36)) // 3
        return max(2, min(frame + 1 + self.session.count + text, height * 2 // 5))

    @property
    def notes(self) -> tuple[str, ...]:
        session = self.session
        if session.editable and not (session.place or session.changed or session.comparison.notes):
            return (_WELCOME,)
        return tuple(map(in_keys, super().notes)) if session.editable else super().notes

    def picture(self) -> "Picture":
        """The focused pane's histograms or closeup, and else the charts."""
        from ...engine.simulation.layer_histograms import LayerHistograms
        from ...engine.views import charts

        session, view, report = self.session, self.session.view, self.result()
        if self.current is self._histogram:
            if not all((view.tensor, view.layer) in run.histograms for run in report.runs):
                raise InputError(f"layer {view.layer} has no histogram of its {view.tensor}")
            return LayerHistograms(report, view.layer, view.tensor).picture()
        if self.current in self._lenses and view.layer < len(seen := session.closeups()[0]):
            caption = f"Layer {view.layer} of {session.scheme.label} · {report.summary}"
            return charts.of_closeup(
                caption, seen[view.layer], session.experiment.network.activation
            )
        return charts.of_runs(report, view.figures)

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
        applies = {"change": self.session.editable, "lesson": self.session.place}
        return tuple(scope for scope in self.SCOPES if applies.get(scope, True))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "pane":
            return any(pane.number == parameters[0] for pane in self.panes)
        if action == "race" and self.session.comparison.command == "train":
            return self.session.editable or parameters == (self.session.races.task,)
        allowed = self.session.editable or action not in _CHANGES
        return allowed and super().check_action(action, parameters)

    def commands(self) -> Iterator[SystemCommand]:
        yield from super().commands()
        for lesson in map(lesson_named, LESSONS if self.session.editable else ()):
            title = f"{'Lesson' if lesson.name in COURSE else 'Example'}: {lesson.title}"
            opening = partial(self.session.teach, Place(lesson))
            yield SystemCommand(f"{title} ({lesson.name})", "", opening)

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
            self.say(f"No theory: {note}." if note else f"Dotted: the theory. {in_keys(caveat)}")

    def action_network(self) -> None:
        """The form is slow to build, so it is kept. A kept screen would miss a change of theme."""
        from ..sheets.network import NetworkSheet

        name = f"network {self.app.theme}"
        if not self.app.is_screen_installed(name):
            self.app.install_screen(NetworkSheet(self.session), name)
        self.app.push_screen(name)

    def action_examples(self) -> None:
        from ..sheets.menu import lessons

        self.app.push_screen(lessons(self.session, "Examples", EXAMPLES))

    def action_course(self) -> None:
        from ..sheets.menu import lessons

        self.app.push_screen(lessons(self.session, "The course", COURSE))

    def action_race(self, task: str) -> None:
        from .race import RaceScreen

        self.action_pane(self.home.number)  # which ends any preview
        self.app.push_screen(RaceScreen(self.session, task))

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
        self.session.reroll()

    def action_band(self) -> None:
        banded = self.session.experiment.trials > 1
        self.session.change(trials=1 if banded else BAND_TRIALS)
        if not (banded or self._charts.fits(0)):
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
