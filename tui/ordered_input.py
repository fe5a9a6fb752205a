"""An app that takes its keys one at a time.

Textual hands a key to the widget that has the focus when the key is read. Keys that arrive in a
burst, as over a slow link, would overtake the key that opens a form, and act as commands. Here
each waits until all that the last one set off has been handled.
"""

import asyncio
import time
from collections import deque

from textual import events
from textual.app import App
from textual.message import Message
from textual.widget import Widget

_PATIENCE_SECONDS = 3
"""With a widget whose queue never empties. In CPU time, which a busy machine does not use up."""

_AFTER_ESCAPE = dict(zip("¡™£¢∞§¶•ªº–≠^", [*"1234567890-=", ""], strict=True))
"""Textual reads Esc and a digit as what a Mac's Option key makes of it, and Esc in the midst of a
long burst as `^`."""


class InputWaiting(Message):
    """Goes round the app's queue for as long as input is held back."""


class OrderedInputApp(App[None], inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__()
        self.held_input: deque[events.Event] = deque()
        self._deadline, self._last_key = 0.0, ""

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded:
            if not self.held_input:
                self._deadline = time.thread_time() + _PATIENCE_SECONDS
                self.post_message(InputWaiting())
            self.held_input.append(event)
        else:
            await super().on_event(event)

    async def on_input_waiting(self) -> None:
        if self.settled or time.thread_time() > self._deadline:
            event, *rest = self._as_typed(self.held_input.popleft())
            self.held_input.extendleft(rest)
            self._deadline = time.thread_time() + _PATIENCE_SECONDS
            self.before_input(event)
            await super().on_event(event)
        if self.held_input:
            await asyncio.sleep(0)
            self.post_message(InputWaiting())

    @property
    def settled(self) -> bool:
        """Whether no message is on its way. That of a click starts far from the focus."""
        widgets = (w for s in self.screen_stack for w in s.walk_children(Widget, with_self=True))
        return not self.message_queue_size and all(
            widget.is_mounted and not widget.message_queue_size for widget in widgets
        )

    def before_input(self, event: events.Event) -> None:
        """For a subclass to act on."""

    def _as_typed(self, event: events.Event) -> list[events.Event]:
        """Esc and a key that arrive together look like one other key, which is not bound."""
        if isinstance(event, events.Key):
            last, self._last_key = self._last_key, event.key
            # An Enter that was typed before the app had started arrives as a line feed.
            if event.key == "ctrl+j" and last != "enter":
                return [events.Key("enter", "\r")]
        if not (isinstance(event, events.Key) and event.character and event.is_printable):
            return [event]
        is_text = self.focused and self.focused.check_consume_key(event.key, event.character)
        if event.key.startswith("alt+"):
            after = event.character
        elif event.character in _AFTER_ESCAPE and not is_text:
            after = _AFTER_ESCAPE[event.character]
        else:
            return [event]
        names = {"-": "minus", "=": "equals_sign"}
        return [events.Key("escape", "\x1b"), *(events.Key(names.get(c, c), c) for c in after)]
