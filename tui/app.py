"""The Textual app: it hands keys to the desk, and the desk's lines to the canvas."""

import asyncio
import contextlib
import signal

from textual import events
from textual.app import App, ComposeResult
from textual.message import Message

from .canvas import Canvas
from .desk import Desk
from .frame import composed
from .session import Session

_TICK_SECONDS = 0.1


class Outdated(Message):
    """The screen needs drawing. It queues behind any keys, so a burst of them is drawn once."""


class Explorer(App[None], inherit_bindings=False):
    CSS_PATH = "app.tcss"
    TITLE = "initx"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.desk = Desk(session, self)
        self._canvas = Canvas()
        self._outdated = False

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_mount(self) -> None:
        self._ticker = self.set_interval(_TICK_SECONDS, self._tick, pause=True)
        self.desk.session.on_change = self._redraw_soon
        with contextlib.suppress(NotImplementedError, AttributeError, RuntimeError):  # not POSIX
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.quit)
        self.app_resume_signal.subscribe(self, lambda _: self._canvas.refresh())
        self.on_outdated()

    def on_unmount(self) -> None:
        self.desk.session.on_change = lambda: None
        self.desk.commands.stop_tuning()
        self.desk.session.close()

    def quit(self) -> None:
        self.exit()

    async def on_event(self, event: events.Event) -> None:
        """Input is handled here and now, in order, and never passes through a widget's queue."""
        match event:
            case events.Key(key="ctrl+c" | "ctrl+q"):
                self.quit()
            case events.Key(key="ctrl+z"):
                self.action_suspend_process()
            case events.Key():
                self.desk.press(event.character or "" if event.is_printable else event.key)
            case events.Paste():
                self.desk.paste(event.text)
            case events.MouseDown():
                self.desk.click(event.x, event.y)
            case events.MouseScrollUp() | events.MouseScrollDown():
                self.desk.press("up" if isinstance(event, events.MouseScrollUp) else "down")
            case events.MouseEvent():
                return
            case _:
                await super().on_event(event)
                if not isinstance(event, events.Resize):
                    return
        self._redraw_soon()

    def _tick(self) -> None:
        self.desk.tick()
        self._redraw_soon()

    def _redraw_soon(self) -> None:
        """Safe on any thread."""
        if not self._outdated:
            self._outdated = True
            self.post_message(Outdated())

    def on_outdated(self) -> None:
        self._outdated = False
        view = self.desk.session.view
        rows = composed(self.desk.draw(*self.size), *self.size, view.ascii)
        patch = self._canvas.show(rows, "light" if view.light else "dark")
        if patch and self._driver:
            self._driver.write(patch)
            self._driver.flush()
        (self._ticker.resume if self.desk.animated else self._ticker.pause)()
