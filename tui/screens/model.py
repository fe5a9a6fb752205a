"""The screen for a user's own model: where it breaks, what that module holds, and the fix."""

import math
from collections import Counter
from typing import TYPE_CHECKING, ClassVar

from textual import events

from ...engine.errors import InputError
from ...engine.frameworks import TITLES
from ...engine.numbers import counted, short
from ...engine.results.check import Check
from ...engine.results.run import Figures
from .. import keys
from ..charts.cells import Line, width_of
from ..charts.model import RIVAL_SLOTS, ModelCharts
from ..panes.chart import ChartPair, ChartsPane
from ..panes.details import DetailsPane
from ..panes.findings import verdict
from ..panes.fix import FixPane
from ..panes.modules import ModuleChosen, ModulesPane
from ..panes.summary import summary
from ..state.outline import Module, Outline
from ..state.session import Session
from ..state.view import following
from .layered import LayeredScreen

if TYPE_CHECKING:
    from ...engine.views.picture import Picture


class ModelScreen(LayeredScreen):
    SCOPES: ClassVar[tuple[str, ...]] = ("model", "look", "screen")
    BINDINGS = keys.bindings(*SCOPES)

    def __init__(self, session: Session) -> None:
        check = session.comparison.report
        assert isinstance(check, Check)
        self._check, self._outline, self._plots = check, Outline(check), ModelCharts(check)
        self._drawn: list[tuple[str, str]] = []
        """The label and the name of each other start on the charts."""
        self._size_in_words = _counted(sum(math.prod(p["shape"]) for p in check.parameters))
        self._charted: ModelCharts | None = self._plots
        self._by_role = False
        self._tree, self._charts = ModulesPane(session, 1, self._outline), ChartsPane(session, 2)
        self._details = DetailsPane(
            session, 3, self._outline.root, summary(check, self._plots.trunk)
        )
        panes = [self._tree, self._charts, self._details, FixPane(session, 4, check)]
        super().__init__(session, panes, self._tree)
        alarming = [module for module in self._outline.flagged if module.severity != "note"]
        self._choose((alarming or [self._outline.root])[0])

    def _choose(self, module: Module) -> None:
        self._module, layer = module, module.last_layer
        self._module_layer = self.session.view.layer if layer is None else layer
        self.session.go(self._module_layer)

    @property
    def module(self) -> Module:
        """The one that was chosen, until the cursor moves to another layer."""
        layer = self.session.view.layer
        if layer != self._module_layer:
            self._module, self._module_layer = self._outline.by_layer[layer], layer
        return self._module

    @property
    def _outdated(self) -> bool:
        return self._check is not self.session.comparison.report

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        """A race has the last word on the findings and the fix, and so on all that is here."""
        if self._outdated:
            first = self is self.app.screen_stack[0]  # which Textual cannot replace
            (self.app.push_screen if first else self.app.switch_screen)(type(self)(self.session))

    def _rivals(self) -> dict[str, Figures]:
        """The other starts that have been traced. One that could not be is dropped."""
        rivals = self.session.rivals
        for start in rivals.added[:]:
            if error := rivals.trace_of(start).error:
                rivals.remove(start)
                self.say(f"{start}: {error}.", "error")
        *labels, looked_at = RIVAL_SLOTS
        named = dict(zip(labels, rivals.added, strict=False))
        if rivals.previewed and rivals.previewed not in rivals.added:
            named[looked_at] = rivals.previewed
        found = {label: x for label, name in named.items() if (x := rivals.trace_of(name).result)}
        if (drawn := [(label, named[label]) for label in found]) != self._drawn:
            self._drawn = drawn
            self.forget_charts()
        return found

    def forget_charts(self) -> None:
        self._charted = None

    def charts(self, rivals: dict[str, Figures]) -> ModelCharts:
        self._charted = self._charted or ModelCharts(self._check, rivals=rivals)
        return self._charted

    @property
    def notes(self) -> tuple[str, ...]:
        """The legend of the other starts takes their place."""
        added = zip(RIVAL_SLOTS, self.session.rivals.added, strict=False)
        legend = [f"{label} {self.session.text(name)} ·" for label, name in added]
        return (*legend, "R races them, and x removes the last.") if legend else super().notes

    def show(self) -> None:
        if self._outdated:
            return
        plots = self._plots = self.charts(self._rivals())
        layer = self.session.view.layer
        self._tree.module = self._details.module = self.module
        self._charts.selection = plots.role(layer) if self._by_role else plots.trunk
        super().show()

    @property
    def summary(self) -> str:
        """The parts that fit, of which the loss matters most."""
        settings, loss = self._check.experiment, self._loss_in_words()
        framework = str(settings.get("framework", "torch"))
        framework = TITLES.get(framework, framework.capitalize())
        parts = [framework, f"{self._size_in_words} parameters", loss, f"{settings['mode']} mode"]
        shown = [str(settings["target"])]
        room = self.app.size.width - width_of([(f" initx  {shown[0]}  ", ""), *self.status()])
        for part in filter(None, dict.fromkeys([loss, *parts])):
            if (width := len(f" · {part}")) <= room:
                room -= width
                shown.append(part)
        return " · ".join([shown[0], *(part for part in parts if part in shown[1:])])

    def _loss_in_words(self) -> str:
        loss = self._check.loss
        entropy, classes = loss["cross_entropy"], loss.get("classes")
        if entropy is not None and isinstance(classes, int) and classes > 0:
            return f"loss {short(entropy)} (ln {classes} = {short(math.log(classes))})"
        return "" if loss["value"] is None else f"loss {short(loss['value'])}"

    def status(self) -> Line:
        if any(job.slow for job in self.session.rivals.jobs):
            return [("tracing…", "dim")]
        series = self.session.series()[0]
        counts = Counter(finding.severity for finding in series.run.findings)
        line = [verdict(series)]
        if worst := next((severity for severity in ("error", "warning") if counts[severity]), None):
            line.append((f", {counted(counts[worst], worst)}", worst))
        return line if self.compact else [*line, ("  ", ""), *super().status()]

    def picture(self) -> "Picture":
        from ...engine.views.charts import of_check

        layers = (self._charts.selection or self._plots.trunk).layers
        names = dict(self._drawn)
        states = {names.get(label, label): x for label, x in self._plots.states.items()}
        return of_check(self._check, self.session.view.figures, layers, states)

    def on_module_chosen(self, message: ModuleChosen) -> None:
        self._choose(message.module)
        self._tree.module = message.module

    def action_walk(self, by: int) -> None:
        """In a pane of text, the same keys scroll."""
        if self.current is self._tree or isinstance(self.current, ChartPair):
            self._tree.module = self.module
            self._tree.walk(by)
        else:
            self.action_scroll_text(by)

    def action_finding(self, by: int) -> None:
        if not self._outline.flagged:
            raise InputError("This model has no findings.")
        self._choose(following(self._outline.flagged, self.module, by))

    def action_search(self) -> None:
        self.action_pane(self._tree.number)
        self._tree.search()

    def action_copy_fix(self) -> None:
        if not (self._check.fix and self._check.fix.code):
            raise InputError("There is no fix to copy.")
        self.app.copy_to_clipboard(self._check.fix.code)
        self.say("Copied the fix. It also stays on the terminal when you quit.")

    def action_add(self) -> None:
        from ..sheets.starts import StartSheet

        self.session.rivals.preview("")  # which a saved result refuses
        self.app.push_screen(StartSheet(self.session))

    def action_remove(self) -> None:
        self.session.rivals.remove()

    def action_race(self) -> None:
        from .starts import StartsScreen

        self.session.rivals.begin_race(self._check.race)
        self.app.push_screen(StartsScreen(self.session))

    def action_role(self) -> None:
        self._by_role = not self._by_role
        if self._by_role and self._plots.role(self.session.view.layer) is self._plots.trunk:
            self.say("This layer has no like in other blocks, so the trunk stays until one has.")
        self.show()


def _counted(number: int) -> str:
    """124M, as people say it."""
    units = ((1e9, "B"), (1e6, "M"), (1e3, "k"))
    return next(
        (f"{number / unit:.3g}{name}" for unit, name in units if number >= 0.9995 * unit),
        str(number),
    )
