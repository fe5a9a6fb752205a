"""What the screens have in common: a footer and its messages, and numbered panes under a header."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, ClassVar, cast

from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.containers import Vertical
from textual.widgets import Input

from ...engine.errors import InputError
from ...engine.results.formats import as_json
from ...engine.results.report import Report
from .. import keys
from ..charts.cells import Line, spread
from ..panes.pane import Notice, Pane, Scroller
from ..sheets import texts
from ..sheets.sheet import SessionScreen
from ..state.session import Session
from ..state.view import following
from ..widgets.banner import Banner
from ..widgets.footer import FittedFooter
from ..widgets.text import Drawing, Prose

if TYPE_CHECKING:
    from ...engine.views.picture import Picture

_ROOMY = 112, 32  # columns and rows, below which panes take turns or lose their lower edges
_USABLE = 40, 14  # below which only the focused pane shows


class PaneScreen(SessionScreen):
    SCOPES: ClassVar[tuple[str, ...]]
    """Its keys in `keys.py`."""
    ABOUT: ClassVar[str]
    """How to read it, for the head of the help."""
    TERMS: ClassVar[tuple[str, ...]]
    """Those that the help defines."""
    AUTO_FOCUS = ""
    ALLOW_IN_MAXIMIZED_VIEW = "#header, Banner, #message, Footer"

    def __init__(self, session: Session, panes: list[Pane], home: Pane) -> None:
        """`home` has the focus at first, and Esc leads back to it."""
        super().__init__(session)
        self.panes, self.home, self.current = panes, home, home
        self.zoomed = False
        self._header, self._notes = Drawing(self._header_line, id="header"), Prose(id="notes")
        self._banner = Banner()
        self._hidden_notes: tuple[str, ...] = ()
        home.make_current(True)

    def compose(self) -> ComposeResult:
        self._arrange()
        yield self._header
        yield self._notes
        yield self._banner
        yield from self.compose_panes()
        yield self.message
        yield FittedFooter()

    def compose_panes(self) -> ComposeResult:
        yield Vertical(*self.panes, id="panes")

    def on_mount(self) -> None:
        self.set_focus(self.home.entry)
        self.show()

    def show(self) -> None:
        self._header.show()
        notes = self.notes if self.notes != self._hidden_notes else ()
        text = " ".join(notes)
        hint = "" if 0 <= self.app.size.width - len(text) < 13 else "  esc hides"  # not worth a row
        self._notes.show([[(text, "accent"), (hint, "dim")]] if text else [])
        self._banner.show(self.session.place)
        for pane in self.panes:
            if pane.is_mounted and pane.display:
                pane.show()

    def collect_tuning(self) -> None:
        """Shows a finished tuning, unless the user is typing or reading a sheet."""
        typing = isinstance(self.focused, Input) and self.focused.check_consume_key("x", "x")
        try:
            if self.is_active and not typing and (tuning := self.session.collect_tuning()):
                self.app.push_screen(texts.tuned(self.session, tuning))
        except InputError as error:
            self.say(str(error), "error")

    @property
    def notes(self) -> tuple[str, ...]:
        """They stay under the header until Esc hides them."""
        return self.session.comparison.notes

    @property
    def summary(self) -> str:
        return self.session.summary

    def status(self) -> Line:
        """For the right end of the header."""
        return []

    def result(self) -> Report:
        """What `s` saves."""
        return self.session.finished_report()

    def picture(self) -> "Picture":
        """What `P` saves."""
        return self.result().picture()

    def _header_line(self, width: int, height: int) -> list[Line]:
        name = [(" initx ", "accent reverse bold"), (" ", "")] if width > 40 else []
        left = [*name, (self.session.text(self.summary), "")]
        return [spread(left, [(" ", ""), *self.status(), (" ", "")], width)]

    @property
    def compact(self) -> bool:
        return self.app.size.width < _ROOMY[0] or self.app.size.height < _ROOMY[1]

    @property
    def named(self) -> list[Pane]:
        """The panes that the lesson shows, in its order."""
        names = self.session.view.panes
        return [pane for name in names for pane in self.panes if name == pane.NAME]

    @property
    def for_lesson(self) -> list[Pane]:
        """Those and the focused one, or on a small screen two of them. Empty if none are named."""
        shown = dict.fromkeys([self.current, *self.named] if self.named else [])
        return list(shown)[: 2 if self.compact else None]

    def arrange_panes(self) -> None:
        """Chooses the panes to show, where `app.tcss` cannot."""

    def _arrange(self) -> None:
        self.set_class(self.compact, "-compact")
        self.arrange_panes()
        width, height = self.app.size
        alone = self.zoomed or width < _USABLE[0] or height < _USABLE[1]
        self.maximized = self.current if alone else None

    def on_resize(self) -> None:
        self._arrange()
        self.show()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        self.on_resize()

    def on_descendant_focus(self) -> None:
        inside = self.focused.ancestors_with_self if self.focused else []
        if pane := next((node for node in inside if isinstance(node, Pane)), None):
            self._make_current(pane)

    def focus_moved(self, pane: Pane) -> None:
        """For a subclass to act on."""

    def _make_current(self, pane: Pane) -> None:
        if pane is not self.current:
            before, self.current = self.current, pane
            before.make_current(False)
            pane.make_current(True)
            self.focus_moved(pane)
            self._arrange()
            self.show()

    def on_click(self, event: events.Click) -> None:
        if (target := event.style.meta.get("target", "")).startswith("pane"):
            self.action_pane(int(target.removeprefix("pane")))

    def on_notice(self, notice: Notice) -> None:
        self.say(notice.text)

    @property
    def scopes(self) -> tuple[str, ...]:
        """Those of `SCOPES` that apply."""
        return self.SCOPES

    def commands(self) -> Iterator[SystemCommand]:
        """For the palette: each action that has no direction."""
        for action in (action for scope in self.scopes for action in keys.SCOPES[scope]):
            call, *others = action.calls.values()
            if action.help and not others and not call.startswith(("app.command", "turn")):
                title = f"{action.help[0].upper()}{action.help[1:]} ({action.listed.split()[0]})"
                yield SystemCommand(title, "", partial(self.run_action, call))

    def action_pane(self, number: int) -> None:
        for pane in self.panes:
            if pane.number == number:
                self.set_focus(pane.entry)
                self._make_current(pane)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        place = self.session.place
        return action != "turn" or bool(place and place.turned(cast(int, parameters[0])))

    def action_turn(self, by: int) -> None:
        if place := self.session.place and self.session.place.turned(by):
            self.session.teach(place)

    def action_next_pane(self, by: int) -> None:
        self.action_pane(following(self.panes, self.current, by).number)

    def action_scroll_text(self, by: int) -> None:
        """Of the focused pane, or else of the last one that has any."""
        for pane in (self.current, *reversed(self.panes)):
            for scroller in pane.query(Scroller):
                scroller.scroll_relative(y=by * max(1, scroller.size.height - 1), animate=False)
                return

    def action_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self._arrange()

    def action_leave(self) -> None:
        """Undoes one level: the zoom, then the focus, then the lesson or the notes."""
        if self.zoomed:
            self.action_zoom()
        elif self.current is not self.home:
            self.action_pane(self.home.number)
        elif self.session.place:
            self.session.end_lesson()
        else:
            self._hidden_notes = self.notes
            self.show()

    def action_select(self, by: int) -> None:
        self.session.look(selected=(self.session.view.selected + by) % self.session.count)

    def action_theme(self) -> None:
        self.session.look(theme="dark" if self.session.view.theme == "light" else "light")

    def action_help(self) -> None:
        """The focused pane's keys come first."""
        scopes = [self.current.SCOPE, *self.scopes, *(pane.SCOPE for pane in self.panes)]
        sheet = texts.HelpSheet(self.session, self.ABOUT, list(filter(None, scopes)), self.TERMS)
        self.app.push_screen(sheet)

    def action_save(self) -> None:
        self.say(_saved(as_json(self.result().to_dict()).encode(), ".json"))

    def action_picture(self) -> None:
        """matplotlib takes a second or two, so that is done on a thread."""
        picture = self.picture()

        async def draw() -> None:
            try:
                self.say(_saved(await asyncio.to_thread(picture.encoded, ".png"), ".png"))
            except InputError as error:
                self.say(str(error), "error")

        if not any(worker.is_running for worker in self.workers):
            self.say("Drawing the figure…")
            self.app.run_worker(draw())


def _saved(content: bytes, suffix: str) -> str:
    from ..state.saved import save

    path = save(content, suffix)
    return f"Saved {path.name} in {path.parent}"


def progress_bar(what: str, share: float) -> Line:
    done = round(8 * share)
    bar = [("█" * done, "accent"), ("░" * (8 - done), "frame")]
    return [(f"{what} ", "dim"), *bar, (f" {share:3.0%}  ", "dim")]
