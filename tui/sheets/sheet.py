"""What every sheet has in common, and the two simplest: one to read and one to answer."""

from collections.abc import Callable, Sequence

from textual import events
from textual.app import ComposeResult
from textual.screen import ModalScreen, Screen
from textual.widgets import Input

from ...engine.errors import InputError
from .. import keys
from ..charts.cells import Line
from ..panes.pane import Frame, Scroller
from ..state.session import Session
from ..widgets.fields import TextInput
from ..widgets.footer import FittedFooter
from ..widgets.text import Prose


class SessionScreen(Screen[None], inherit_bindings=False):
    """A screen or a sheet that follows the session."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.message = Prose(id="message")

    def show(self) -> None:
        """Brings it up to date with the session."""

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        """Each widget was styled as it was mounted, and a change of theme restyles every screen."""
        event.refresh_styles = False

    def on_text_selected(self) -> None:
        """At once, since Ctrl-C quits."""
        if text := self.get_selected_text():
            self.app.copy_to_clipboard(text)
            self.say("Copied the selection.")

    def say(self, message: str, style: str = "accent") -> None:
        """The message covers the footer until the next key."""
        self.message.show([[(message, style)]] if message else [])


class Sheet(SessionScreen, ModalScreen[None], inherit_bindings=False):
    """It has no side borders, so that a terminal's own selection takes only its text."""

    def __init__(self, session: Session, heading: str) -> None:
        super().__init__(session)
        self._heading, self._frame = heading, Frame(id="sheet")

    def entitle(self, detail: Line) -> None:
        self._frame.entitle([(f" {self._heading} ", "accent bold"), *detail])

    def compose(self) -> ComposeResult:
        with self._frame:
            self.entitle([])
            yield from self.compose_content()
        yield self.message
        yield FittedFooter()

    def compose_content(self) -> ComposeResult:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.show()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:  # above the sheet
            self.action_close()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()


class Reader(Sheet):
    """Text that scrolls. The number keys copy the parts of `copyable`, and opening it `copied`."""

    BINDINGS = keys.bindings("reader")

    def __init__(
        self,
        session: Session,
        heading: str,
        paragraphs: Callable[[], list[Line]],
        copyable: Sequence[str] = (),
        copied: int = 0,
    ) -> None:
        super().__init__(session, heading)
        self._paragraphs, self._copyable, self._copied = paragraphs, copyable, copied
        self._prose = Prose()

    def compose_content(self) -> ComposeResult:
        yield Scroller(self._prose)

    def on_mount(self) -> None:
        if self._copied:
            self.action_copy(self._copied)

    def show(self) -> None:
        self._prose.show(self._paragraphs())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "copy" or any(self._copyable)

    def action_scroll_text(self, by: int) -> None:
        self.query_one(Scroller).scroll_relative(y=by, animate=False)

    def action_copy(self, number: int) -> None:
        if number <= len(self._copyable) and self._copyable[number - 1]:
            self.app.copy_to_clipboard(self._copyable[number - 1])
            other = f" {number}; another number copies that part" if len(self._copyable) > 1 else ""
            self.say(f"Copied{other}. Esc closes.")


class Prompt(Sheet):
    """One input. `apply` raises InputError to keep it open with the message."""

    BINDINGS = keys.bindings("prompt")

    def __init__(
        self, session: Session, heading: str, text: str, advice: str, apply: Callable[[str], object]
    ) -> None:
        super().__init__(session, heading)
        self._advice, self._apply = advice, apply
        self._input, self._prose = TextInput(text), Prose()

    def compose_content(self) -> ComposeResult:
        yield self._input
        yield self._prose

    def on_mount(self) -> None:
        self.set_focus(self._input)
        self.on_input_changed()

    def on_input_changed(self) -> None:
        self._prose.show([[(self._advice, "dim")]])

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self._apply(event.value)
        except InputError as error:
            self._prose.show([[(str(error), "error")]])
        else:
            self.action_close()
