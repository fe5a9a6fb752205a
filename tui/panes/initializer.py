"""The catalogue of schemes. The highlighted one is previewed on the charts."""

from textual import events
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from ...engine.errors import InputError
from ...engine.notation.syntax import fold, spell
from ...engine.schemes.catalogue import FRAMEWORKS, PRESETS, PUBLISHED
from ...engine.schemes.notes import NOTES
from ...engine.schemes.scheme import Scheme, starting_points
from .. import keys
from ..charts.cells import Line
from ..state.session import Session
from ..widgets.fields import TextInput
from ..widgets.text import Drawing, Page
from .findings import verdict
from .pane import Pane, Scroller


def arguments_of(scheme: Scheme) -> str:
    """Every argument with its value, as it would be typed."""
    given = {key: value for key, value in scheme.arguments.items() if value is not None}
    return spell("", given)[1:].replace(",", ", ")


def editable(scheme: Scheme) -> str:
    """The scheme's text, ready for one more argument."""
    return spell(scheme.name, dict(scheme.given)) + ("" if scheme.given else ":")


def edited(text: str) -> Scheme:
    return Scheme.parse(text.rstrip(":,"))


class SchemeList(OptionList, can_focus=False):
    """Schemes under the headings of their families, which have None in `schemes`."""

    schemes: list[Scheme | None]

    def fill(self, frameworks: list[str], filter: str) -> None:
        """A filter looks through every framework, and otherwise only the first shows."""
        shown = frameworks if filter else frameworks[:1]
        schemes = [scheme for name in shown for scheme in starting_points(name)]
        schemes += map(Scheme.parse, [*(entry.name for entry in PUBLISHED), *PRESETS])
        words = [fold(word) for word in filter.split()]
        named = [s for s in schemes if all(word in fold(s.name) for word in words)]
        related = [s for s in schemes if all(w in fold(_family(s) + s.entry.topic) for w in words)]
        found = named or related
        self.schemes, options = [], []
        for family in dict.fromkeys(map(_family, found)):
            members = [scheme for scheme in found if _family(scheme) == family]
            self.schemes += [None, *members]
            options += [Option(family, disabled=True), *(Option(f"  {s.name}") for s in members)]
        self.set_options(options or [Option("nothing matches", disabled=True)])
        self.action_first()


def _family(scheme: Scheme) -> str:
    return NOTES["naive-small"][0] if scheme.name in PRESETS else scheme.entry.family


class InitializerPane(Pane):
    NAME = SCOPE = "initializer"
    BINDINGS = keys.bindings(SCOPE)

    def __init__(self, session: Session, number: int, heading: str) -> None:
        super().__init__(session, number, heading)
        self._frameworks = list(FRAMEWORKS)
        self._error = ""
        self._tabs, self._catalogue = Drawing(self._framework_tabs), SchemeList(markup=False)
        self._filter, self._arguments = TextInput(id="filter"), TextInput(id="arguments")
        self._details = Page()

    def compose(self) -> ComposeResult:
        self._filter.placeholder = "filter"
        yield Vertical(self._tabs, self._filter, self._catalogue, id="catalogue")
        yield Vertical(self._arguments, Scroller(self._details), id="details")

    def on_mount(self) -> None:
        self._catalogue.fill(self._frameworks, "")

    def on_resize(self) -> None:
        self.set_class(self.size.width >= 56, "-wide")

    @property
    def _highlighted(self) -> Scheme | None:
        index = self._catalogue.highlighted
        return None if index is None else self._catalogue.schemes[index]

    def show(self) -> None:
        """Its details are of the previewed scheme, and without a preview, of the selected one."""
        session, series = self.session, self.session.described
        scheme = session.scheme
        name = [*series.badge, (f" {scheme.label}  ", "bold"), verdict(series)]
        arguments = arguments_of(scheme), "accent"
        applies = not scheme.shaping or session.experiment.network.activation.name == "relu"
        texts = [(scheme.formula, ""), (scheme.note if applies else "", "dim")]
        texts.insert(0 if self._arguments.display else 2, arguments)
        lines = [[(self._error, "error")]] if self._error else [name, *([t] for t in texts if t[0])]
        self._details.show(lines)
        self._tabs.show()
        self.entitle(self.title())

    def _framework_tabs(self, width: int, height: int) -> list[Line]:
        current = self._frameworks[0]
        return [
            [
                (f"[{n}]", "accent bold") if n == current else (f" {n} ", f"dim @{n}")
                for n in FRAMEWORKS
            ]
        ]

    def make_current(self, current: bool) -> None:
        super().make_current(current)
        self._arguments.display, self._error = False, ""
        if current:  # the screen ends the preview, since it goes on in the kernel's pane
            self._preview()

    def _preview(self) -> None:
        self._error = ""
        try:
            typing = self._arguments.display
            scheme = edited(self._arguments.value) if typing else self._highlighted
            if self.current:
                self.session.preview(scheme)
        except InputError as error:
            self._error = str(error)
            self.show()

    def on_option_list_option_highlighted(self) -> None:
        if self.current:
            self._preview()

    def on_click(self, event: events.Click) -> None:
        if (name := event.style.meta.get("target")) in FRAMEWORKS:
            self.action_framework(self._frameworks.index(name))
        elif event.chain == 2 and event.widget is self._catalogue:
            self.call_later(self.run_action, "add")

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._filter:
            self._catalogue.fill(self._frameworks, event.value)
        self._preview()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        """Enter ends the filtering, or adds the scheme as it was typed."""
        if event.input is self._arguments:
            try:
                self.session.add(scheme := edited(event.value))
            except InputError as error:
                self._error = str(error)
                self.show()
                return
            self._catalogue.schemes[self._catalogue.highlighted or 0] = scheme
        self._stop_typing()

    def _stop_typing(self) -> None:
        self.screen.set_focus(self)
        self._arguments.display, self._filter.display = False, bool(self._filter.value)
        self._tabs.display = not self._filter.value
        self._preview()

    def action_move(self, by: int) -> None:
        if not self._arguments.display:
            self._catalogue.action_cursor_up() if by < 0 else self._catalogue.action_cursor_down()
            self._preview()

    def action_add(self) -> None:
        if self._highlighted:
            self.session.add(self._highlighted)

    def action_framework(self, by: int = 1) -> None:
        self._frameworks = self._frameworks[by:] + self._frameworks[:by]
        self._catalogue.fill(self._frameworks, self._filter.value)
        self._preview()

    def action_filter(self) -> None:
        self._tabs.display, self._filter.display = False, True
        self.screen.set_focus(self._filter)
        self._filter.select_all()

    def action_edit(self) -> None:
        if self._highlighted:
            self._arguments.display, self._arguments.value = True, editable(self._highlighted)
            self.screen.set_focus(self._arguments)
            self._arguments.action_end()
            self._preview()

    def action_cancel(self) -> None:
        """The arguments, then the filter, and then the screen takes the key."""
        if not (self._arguments.display or self._filter.display):
            raise SkipAction
        if not self._arguments.display:
            self._filter.value = ""
        self._stop_typing()
