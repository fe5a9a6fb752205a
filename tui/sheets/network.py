"""The form for every option of the experiment. Each change applies at once."""

from functools import partial

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Label, Select

from ...engine.errors import InputError
from ...engine.experiments.options import OPTIONS
from .. import keys
from ..panes.findings import verdict
from ..panes.pane import Scroller
from ..state.session import Session
from ..state.view import following
from ..widgets.fields import SettingInput
from ..widgets.text import Prose
from ..wording import FORM, in_keys
from .sheet import Prompt, Sheet

_HINTS = {name: hint for group in FORM.values() for name, hint in group.items()}
_FIRST = next(iter(_HINTS))
_LADDERS: dict[str, tuple[float, ...]] = {
    "depth": (1, 2, 5, 10, 20, 30, 50, 100, 200, 400, 1000, 2000, 5000, 10000),
    "trials": (1, 8, 32, 100, 300, 1000),
    "dropout": (0, 0.1, 0.2, 0.3, 0.5),
    "input_scale": (0.01, 0.028, 0.1, 0.5, 1, 2, 10, 100),
    **dict.fromkeys(("width", "batch", "heads", "tokens"), tuple(2**k for k in range(14))),
}
_ARGUMENTS = "Such as leaky_relu:slope=0.2, elu:alpha=0.5 or sine:omega=30."


class Choice(Select[str], inherit_bindings=False):
    """A pick-list that leaves the up and down keys to the form."""

    BINDINGS = keys.bindings("choice")

    def __init__(self, name: str, text: str) -> None:
        self._choices = OPTIONS[name].choices
        super().__init__(self._listed(text), value=text, allow_blank=False, compact=True, id=name)

    def _listed(self, text: str) -> list[tuple[Text, str]]:
        """A choice with arguments, such as `leaky_relu:slope=0.2`, stands in for its name."""
        words = (text if word == text.partition(":")[0] else word for word in self._choices)
        return [(Text(word), word) for word in words]

    def show(self, text: str) -> None:
        if text != self.value:
            with self.prevent(Select.Changed):
                self.set_options(self._listed(text))
                self.value = text


class NetworkSheet(Sheet):
    BINDINGS = keys.bindings("network")

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Network")
        self._texts = self._settings()
        self._fields: dict[str, Choice | SettingInput] = {
            name: Choice(name, self._texts[name])
            if OPTIONS[name].choices
            else SettingInput(partial(self._text, name), id=name)
            for name in _HINTS
        }
        self._rows = {
            name: Horizontal(Label(name.replace("_", " ")), field)
            for name, field in self._fields.items()
        }
        self._advice = Prose()
        self._chosen, self._outcome = _FIRST, ("", "")

    def compose_content(self) -> ComposeResult:
        groups = (
            Vertical(Label(heading, classes="group"), *map(self._rows.__getitem__, names))
            for heading, names in FORM.items()
        )
        yield Scroller(Horizontal(*groups, id="groups"))
        yield self._advice

    def on_mount(self) -> None:
        self.set_focus(self._fields[self._chosen])

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        self.show()

    def action_close(self) -> None:
        """It opens on the first option again."""
        super().action_close()
        if isinstance(field := self._fields[self._chosen], SettingInput):
            field.action_cancel()
        self._chosen, self._outcome = _FIRST, ("", "")
        self.set_focus(self._fields[self._chosen])

    def on_resize(self) -> None:
        self.set_class(self.app.size.width < 72, "-narrow")

    def _settings(self) -> dict[str, str]:
        """The options that apply to this network."""
        texts = self.session.settings()
        return {name: texts[name] for name in _HINTS if name in texts}

    def _text(self, name: str) -> str:
        return self._texts.get(name, "")

    def show(self) -> None:
        self._texts = self._settings()
        for name, field in self._fields.items():
            self._rows[name].display = name in self._texts
            self._rows[name].set_class(name == self._chosen, "-chosen")
            field.show(self._texts[name]) if isinstance(field, Choice) else field.show()
        self._advice.show([[self._outcome if self._outcome[0] else (_HINTS[self._chosen], "dim")]])
        # On a small terminal the form covers the table, so its title has the verdicts.
        series = self.session.series()
        self.entitle(
            [span for one in series for span in (*one.badge, (" ", ""), verdict(one), (" ", ""))]
        )

    def on_descendant_focus(self) -> None:
        if self.focused and self.focused.id in self._fields and self.focused.id != self._chosen:
            self._chosen, self._outcome = self.focused.id, ("", "")
            self.show()

    def on_click(self, event: events.Click) -> None:
        for name, row in self._rows.items():
            if isinstance(event.widget, Label) and event.widget.parent is row:
                self.set_focus(self._fields[name])

    def on_select_changed(self, event: Select.Changed) -> None:
        if (name := event.select.id) and event.value != self._texts[name]:
            self._set(name, event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._apply_typing()

    def _apply_typing(self) -> bool:
        """Whether all that was typed is applied. An empty input puts the default back."""
        field = self._fields[self._chosen]
        if isinstance(field, SettingInput) and field.typing:
            if not self._set(self._chosen, field.value.strip() or None):
                return False
            field.action_cancel()
        return True

    def _set(self, name: str, value: object) -> bool:
        """Whether the value was taken. The advice then tells what else it changed, or why not."""
        try:
            self._outcome = self._change(name, value), "accent"
        except InputError as error:
            self._outcome = in_keys(str(error)), "error"
        self.show()
        return self._outcome[1] != "error"

    def _change(self, name: str, value: object) -> str:
        if name != "width" or value is None:
            return self.session.change(**{name: value})
        # A convolution keeps its window, and a first layer its own number of inputs.
        kernel, width = self.session.experiment.network.kernel, OPTIONS[name].read(value, name)
        inputs = width if kernel.inputs == kernel.outputs else kernel.inputs
        return self.session.change(kernel=kernel.with_channels(inputs, width).shape)

    def action_move(self, by: int) -> None:
        if self._apply_typing():
            self.set_focus(self._fields[following(list(self._texts), self._chosen, by)])

    def action_turn(self, by: int) -> None:
        """The next choice, or the next usual number."""
        name = self._chosen
        text, choices = self._text(name), OPTIONS[name].choices
        if choices:
            self._set(name, following(choices, text.partition(":")[0], by))
        elif name.endswith("seed"):
            self._set(name, max(0, int(text) + by))
        elif name in _LADDERS:
            beyond = [v for v in _LADDERS[name][::by] if (v - float(text)) * by > 0]
            self._set(name, beyond[0] if beyond else text)
        else:
            self.action_type()

    def action_type(self) -> None:
        """A choice can be typed too, to give it arguments."""
        name, field = self._chosen, self._fields[self._chosen]
        if isinstance(field, SettingInput):
            field.begin()
            return
        apply = partial(self._change, name)
        heading = name.replace("_", " ").capitalize()
        self.app.push_screen(
            Prompt(
                self.session,
                heading,
                self._text(name),
                _ARGUMENTS if name == "activation" else _HINTS[name],
                apply,
            )
        )
