"""The menu of ready-made experiments."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import OptionList

from ...engine.experiments.examples import EXAMPLES, experiment_from
from .. import keys
from ..state.session import Session
from ..widgets.text import Prose
from .sheet import Sheet


class ExamplesSheet(Sheet):
    BINDINGS = keys.bindings("examples")

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Examples")
        self._titles = OptionList(*(e.title for e in EXAMPLES.values()), markup=False)
        self._titles.can_focus, self._titles.highlighted = False, 0
        self._about = Prose()

    def compose_content(self) -> ComposeResult:
        yield Horizontal(self._titles, self._about)

    @property
    def _chosen(self) -> str:
        return list(EXAMPLES)[self._titles.highlighted or 0]

    def show(self) -> None:
        text = EXAMPLES[self._chosen].text
        self._about.show([[(text, "")], [], [(f"initx --example {self._chosen}", "dim")]])

    def on_option_list_option_highlighted(self) -> None:
        self.show()

    async def on_option_list_option_selected(self) -> None:
        await self.run_action("open")

    def action_move(self, by: int) -> None:
        self._titles.action_cursor_up() if by < 0 else self._titles.action_cursor_down()

    def action_open(self) -> None:
        self.session.open(experiment_from(example=self._chosen))
        self.action_close()
