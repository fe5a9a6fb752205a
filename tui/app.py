"""The Textual app: it opens the first screen, and has the screens follow the session."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Iterable, Sequence
from typing import Any

from textual import events
from textual.app import SystemCommand
from textual.filter import LineFilter
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input

from ..engine.errors import InputError
from . import keys
from .charts.palette import THEMES
from .ordered_input import OrderedInputApp
from .screens.base import PaneScreen
from .sheets.sheet import SessionScreen
from .state.session import Session
from .themes import AsciiOnly, FewColours, textual_theme

_TICK_SECONDS = 0.1
_HEAD_START_SECONDS = 0.06
"""For a quick simulation. Drawing meanwhile would slow it down, and would be done again."""


class Outdated(Message):
    """The session has changed since the screens last showed it."""


class Explorer(OrderedInputApp, inherit_bindings=False):
    CSS_PATH = "app.tcss"
    TITLE = "initx"
    BINDINGS = keys.bindings("app")
    ESCAPE_TO_MINIMIZE = False

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.animation_level = "none"
        self.no_color = bool(os.environ.get("NO_COLOR"))  # to Textual, an empty one is set
        self._outdated = self._put_off = False
        self._filters_by_theme = {name: self._line_filters(name) for name in THEMES}
        for name in THEMES:
            self.register_theme(textual_theme(name))
        # Assigning the theme would style every widget a second time.
        self.set_reactive(Explorer.theme, session.view.theme)
        self.stylesheet.set_variables(self.get_css_variables())

    def get_default_screen(self) -> Screen[None]:
        if scaled := self.session.comparison.scaled:
            from .screens.widths import WidthsScreen

            return WidthsScreen(self.session, scaled)
        if self.session.comparison.command == "run":
            from .screens.script import ScriptScreen

            return ScriptScreen(self.session)
        if self.session.comparison.command == "check":
            from .screens.model import ModelScreen

            return ModelScreen(self.session)
        from .screens.simulation import SimulationScreen

        return SimulationScreen(self.session)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return self._filters_by_theme[self.theme]

    @property
    def few_colours(self) -> bool:
        return self.no_color or self.console.color_system not in ("256", "truecolor")

    def _line_filters(self, theme: str) -> list[LineFilter]:
        filters: list[LineFilter] = [AsciiOnly()] if self.session.view.ascii else []
        if self.few_colours:
            filters.append(FewColours(theme, none=self.no_color))
        return filters

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return screen.commands() if isinstance(screen, PaneScreen) else ()

    def on_mount(self) -> None:
        self._ticker = self.set_interval(_TICK_SECONDS, self._tick, pause=True)
        self.session.on_change = self._show_soon
        with contextlib.suppress(NotImplementedError, RuntimeError):  # not POSIX
            asyncio.get_running_loop().add_signal_handler(
                signal.SIGTERM, lambda: self.exit(return_code=128 + signal.SIGTERM)
            )
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh())
        self._show_soon()

    def on_unmount(self) -> None:
        self.session.close()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Input):  # the palette's too, so that idle sends nothing
            event.widget.cursor_blink = False

    def before_input(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.MouseDown | events.Paste):
            self._say("")
        if not self.held_input and self._put_off:
            self._show_soon()

    async def run_action(self, action: Any, *arguments: Any, **options: Any) -> bool:
        """Bad input never ends the app."""
        try:
            return await super().run_action(action, *arguments, **options)
        except InputError as error:
            self._say(str(error), "error")
        except KeyError:
            # Textual fails to turn a page of a list that was opened in the same burst of keys.
            if "page_" not in str(action):
                raise
        return True

    def _say(self, message: str, style: str = "") -> None:
        if isinstance(self.screen, SessionScreen):
            self.screen.say(message, style)

    def _tick(self) -> None:
        self.session.tick()
        self._show_soon()

    def _show_soon(self) -> None:
        """Safe on any thread."""
        if not self._outdated:
            self._outdated = True
            self.post_message(Outdated())

    def on_outdated(self) -> None:
        """During a burst of keys it is put off until the last."""
        self._outdated, self._put_off = False, bool(self.held_input)
        if self._put_off:
            return
        if self.session.nearly_done:
            self.session.wait(_HEAD_START_SECONDS)
        self.theme = self.session.view.theme
        for screen in self.screen_stack:
            if isinstance(screen, SessionScreen) and screen.is_mounted:
                screen.show()
            if screen.is_modal:  # Textual can lose the changes behind a sheet that is laid out
                screen.call_after_refresh(screen.refresh)
        animated = self.session.working or self.session.view.playing
        (self._ticker.resume if animated else self._ticker.pause)()
