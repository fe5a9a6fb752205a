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

_PATIENCE_SECONDS = 2  # with a widget whose queue never empties


class InputWaiting(Message):
    """Goes round the app's queue for as long as input is held back."""


class OrderedInputApp(App[None], inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__()
        self.held_input: deque[events.Event] = deque()
        self._deadline = 0.0

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded:
            self.held_input.append(event)
            if len(self.held_input) == 1:
                self.post_message(InputWaiting())
        else:
            await super().on_event(event)

    async def on_input_waiting(self) -> None:
        if self.settled or time.monotonic() > self._deadline:
            event = self.held_input.popleft()
            self._deadline = time.monotonic() + _PATIENCE_SECONDS
            self.before_input(event)
            await super().on_event(event)
        if self.held_input:
            await asyncio.sleep(0)
            self.post_message(InputWaiting())

    @property
    def settled(self) -> bool:
        """Whether no message is on its way between the focused widget and the app."""
        path = (self.focused or self.screen).ancestors_with_self
        return self.screen.is_mounted and not any(node.message_queue_size for node in path)

    def before_input(self, event: events.Event) -> None:
        """For a subclass to act on."""
