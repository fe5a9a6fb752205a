"""What every pane has in common."""

from dataclasses import dataclass
from typing import ClassVar

from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.widget import Widget

from ..charts.cells import Line
from ..state.session import Session
from ..widgets.text import text_of


@dataclass
class Notice(Message):
    """A sentence for the foot of the screen."""

    text: str


class Frame(Vertical):
    """A border with a title, and a hint in its lower edge."""

    _titles: object = None

    def entitle(self, title: Line, hint: str = "") -> None:
        """Setting a title repaints all that the frame holds, so an unchanged one is left."""
        theme = self.app.theme
        if self._titles != (title, hint, theme):
            self._titles = title, hint, theme
            self.border_title = text_of(title, self)
            self.border_subtitle = text_of([(hint, "dim")], self) if hint else None


class Scroller(VerticalScroll, can_focus=False, inherit_bindings=False):
    """Text that may be longer than its pane. The pane keeps the focus."""


class Pane(Frame, can_focus=True):
    """A numbered part of a screen."""

    NAME: ClassVar[str] = ""
    """What a lesson calls it."""
    SCOPE: ClassVar[str] = ""
    """Its own keys in `keys.py`."""

    def __init__(self, session: Session, number: int, heading: str = "") -> None:
        super().__init__()
        self.session, self.number, self.heading = session, number, heading
        self.tabs: list[Pane] = [self]
        """The panes that take turns in its place."""

    @property
    def current(self) -> bool:
        """Whether the focus is here, or will come back here from a sheet."""
        return self.has_class("-current")

    @property
    def title_style(self) -> str:
        return "accent bold" if self.current else "bold"

    @property
    def entry(self) -> Widget:
        """What takes the focus."""
        return self

    def show(self) -> None:
        """Brings it up to date with the session. That is cheap if nothing has changed."""
        raise NotImplementedError

    def make_current(self, current: bool) -> None:
        self.set_class(current, "-current")

    def title(self, detail: str = "") -> Line:
        """Its name among those of the other tabs. A click on one of those opens it."""
        line: Line = []
        for tab in self.tabs:
            line += [(" │ ", "frame")] if line else []
            if tab is self:
                line.append((f"{self.number} {self.heading}{detail}", self.title_style))
            else:
                line.append((f"{tab.number} {tab.heading}", f"dim @pane{tab.number}"))
        return line
