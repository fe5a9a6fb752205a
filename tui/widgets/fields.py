"""Inputs: one that is always typed in, and one that shows a setting until the user types."""

from collections.abc import Callable

from textual import events
from textual.reactive import var
from textual.widgets import Input

from ...engine.notation.syntax import MAX_TEXT
from .. import keys


class TextInput(Input):
    """One line of printable text. Its cursor does not blink, so an idle screen sends nothing."""

    BINDINGS = keys.bindings("input")

    def __init__(self, value: str | None = None, id: str | None = None) -> None:
        super().__init__(value, id=id, compact=True, select_on_focus=False)
        self.cursor_blink = False

    def validate_value(self, value: str) -> str:
        """One character too many stays, so that the engine refuses the text as too long."""
        return "".join(c if c.isprintable() else " " for c in value[: MAX_TEXT + 1])

    def check_consume_key(self, key: str, character: str | None) -> bool:
        """Textual finds no character for these two, and would leave them in the footer."""
        return key in ("plus", "slash") or super().check_consume_key(key, character)

    def on_paste(self, event: events.Paste) -> None:
        event.text = " ".join(event.text.split())  # Input would keep only the first line


class SettingInput(TextInput):
    """Keys are commands until a digit, a paste, a click or Enter begins the typing."""

    BINDINGS = keys.bindings("field")

    typing = var(False, toggle_class="-typing", bindings=True)

    def __init__(self, setting: Callable[[], str], id: str | None = None) -> None:
        super().__init__(id=id)
        self._setting, self.placeholder = setting, "-"

    def show(self) -> None:
        if not self.typing and self.value != self._setting():
            self.value = self._setting()
            self.cursor_position = 0

    def begin(self, text: str | None = None) -> None:
        """With all of the text selected, so that typing replaces it."""
        self.value, self.typing = self._setting() if text is None else text, True
        self.select_all()

    def action_cancel(self) -> None:
        self.typing = False
        self.show()
        self.cursor_position = 0
        self.post_message(self.Changed(self, self.value))

    def on_key(self, event: events.Key) -> None:
        if not self.typing and self.check_consume_key(event.key, event.character):
            self.begin()
        elif not self.typing:
            event.prevent_default()
            if event.key == "enter":
                event.stop()
                self.begin()

    def on_paste(self, event: events.Paste) -> None:
        if not self.typing:
            self.begin()

    def on_click(self) -> None:
        self.typing = True

    def on_blur(self) -> None:
        if self.app.app_focus:  # else the user has only gone to copy something
            self.action_cancel()

    def check_consume_key(self, key: str, character: str | None) -> bool:
        if self.typing:
            return super().check_consume_key(key, character)
        return character is not None and character in "0123456789."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.typing
