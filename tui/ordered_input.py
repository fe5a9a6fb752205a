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


class InputWaiting(Message):
    """Goes round the app's queue for as long as input is held back."""


class OrderedInputApp(App[None], inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__()
        self.held_input: deque[events.Event] = deque()
        self._deadline = 0.0

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded:
            if not self.held_input:
                self._deadline = time.thread_time() + _PATIENCE_SECONDS
                self.post_message(InputWaiting())
            self.held_input += _as_typed(event)
        else:
            await super().on_event(event)

    async def on_input_waiting(self) -> None:
        if self.settled or time.thread_time() > self._deadline:
            event = self.held_input.popleft()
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


def _as_typed(event: events.Event) -> list[events.Event]:
    """Esc and a letter that arrive together look like Alt and that letter, which is not bound."""
    if isinstance(event, events.Key) and event.key.startswith("alt+") and event.is_printable:
        return [events.Key("escape", "\x1b"), events.Key(event.character or "", event.character)]
    return [event]
