"""A list to choose from, beside some words on the highlighted entry."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import OptionList

from ...engine.experiments.examples import COURSE, lesson_named
from .. import keys
from ..charts.cells import Line
from ..state.course import Place
from ..state.session import Session
from ..widgets.text import Prose
from ..wording import FIGURES
from .sheet import Sheet


class Entry(NamedTuple):
    title: str
    about: list[Line]
    choose: Callable[[], None]


class Menu(Sheet):
    BINDINGS = keys.bindings("menu")

    def __init__(self, session: Session, heading: str, entries: list[Entry], at: int = 0) -> None:
        super().__init__(session, heading)
        self._titles = OptionList(*(session.text(entry.title) for entry in entries), markup=False)
        self._titles.can_focus, self._titles.highlighted = False, at
        self._entries, self._about = entries, Prose()

    def compose_content(self) -> ComposeResult:
        yield Horizontal(self._titles, self._about)

    @property
    def _highlighted(self) -> Entry:
        return self._entries[self._titles.highlighted or 0]

    def show(self) -> None:
        self._about.show(self._highlighted.about)

    def on_option_list_option_highlighted(self) -> None:
        self.show()

    async def on_option_list_option_selected(self) -> None:
        await self.run_action("choose")

    def action_move(self, by: int) -> None:
        self._titles.action_cursor_up() if by < 0 else self._titles.action_cursor_down()

    def action_choose(self) -> None:
        self._highlighted.choose()
        self.action_close()


def lessons(session: Session, heading: str, names: Iterable[str]) -> Menu:
    shelf = list(map(lesson_named, names))
    entries = [
        Entry(
            f"{number:2} {lesson.title}" if lesson.name in COURSE else lesson.title,
            [[(lesson.summary, "")], [], [(f"initx --example {lesson.name}", "dim")]],
            partial(session.teach, Place(lesson)),
        )
        for number, lesson in enumerate(shelf, 1)
    ]
    open_one = session.place and session.place.lesson
    return Menu(session, heading, entries, shelf.index(open_one) if open_one in shelf else 0)


def figures(session: Session, side: int, titles: Mapping[str, str]) -> Menu:
    """For one of the two charts."""
    entries = [
        Entry(title, [[(FIGURES.get(key, ""), "")]], partial(session.chart, side, key))
        for key, title in titles.items()
    ]
    heading = f"{'Right' if side else 'Left'} chart"
    return Menu(session, heading, entries, list(titles).index(session.view.figures[side]))
