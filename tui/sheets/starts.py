"""The catalogue, for a user's own model. The highlighted scheme is previewed on the charts."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input

from ...engine.check.race.entries import Entry, read_entry
from ...engine.check.repair.restarts import STANDARD
from ...engine.errors import InputError
from ...engine.schemes.catalogue import FRAMEWORKS
from .. import keys
from ..charts.cells import Line
from ..panes.initializer import SchemeList, arguments_of
from ..state.session import Session
from ..widgets.fields import TextInput
from ..widgets.text import Prose
from .sheet import Sheet


class StartSheet(Sheet):
    BINDINGS = keys.bindings("start")

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Add a start")
        self._input, self._catalogue, self._about = TextInput(), SchemeList(markup=False), Prose()
        self._input.placeholder = "filter, or type a start: normal:std=0.02, isometric, lsuv…"
        report = session.comparison.report
        own = str(report and report.experiment.get("framework"))
        first = own if own in FRAMEWORKS else "jax"
        self._frameworks = sorted(FRAMEWORKS, key=lambda name: name != first)
        self._entry: Entry | None = None
        self._error = ""

    def compose_content(self) -> ComposeResult:
        yield self._input
        yield Horizontal(self._catalogue, self._about)

    def on_mount(self) -> None:
        self.set_focus(self._input)
        self.on_input_changed()

    def on_input_changed(self) -> None:
        self._catalogue.fill(self._frameworks, self._input.value)
        self._choose(typed=True)

    def on_option_list_option_selected(self) -> None:
        self._choose()
        self.on_input_submitted()

    def _choose(self, typed: bool = False) -> None:
        """What has been typed comes first if it is a start. A function is not previewed."""
        index, text = self._catalogue.highlighted, self._input.value.strip()
        scheme = (
            self._catalogue.schemes[index]
            if self._catalogue.schemes and index is not None
            else None
        )
        self._entry, self._error = Entry(scheme.label, scheme) if scheme else None, ""
        try:
            self._entry = read_entry(text) if typed and text else self._entry
        except InputError as error:
            self._error = "" if scheme else str(error)
        self.session.rivals.preview(
            self._entry.name if self._entry and not self._entry.function else ""
        )

    def show(self) -> None:
        entry, rivals = self._entry, self.session.rivals
        error = self._error or (rivals.previewed and rivals.trace_of(rivals.previewed).error)
        lines: list[Line] = [[(f"◆ {entry.name}", "preview bold")]] if entry else []
        if error:
            lines.append([(error, "error")])
        elif entry and (scheme := entry.scheme):
            lines += [[(scheme.formula, "")], [(arguments_of(scheme), "accent")]]
        elif entry and entry.name in STANDARD:
            lines.append([("One of the race's standard starts.", "dim")])
        self._about.show(lines)

    def on_input_submitted(self, event: Input.Submitted | None = None) -> None:
        try:
            if self._entry:
                self.session.rivals.add(self._entry.name)
                self.action_close()
        except InputError as error:
            self._error = str(error)
            self.show()

    def action_move(self, by: int) -> None:
        self._catalogue.action_cursor_up() if by < 0 else self._catalogue.action_cursor_down()
        self._choose()

    def action_close(self) -> None:
        self.session.rivals.preview("")
        super().action_close()
