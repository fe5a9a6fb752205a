"""The menu of ready-made experiments."""

from ...engine.experiments.examples import EXAMPLES, experiment_from
from ..charts.cells import Line, beside, window
from ..session import Session
from .sheet import Sheet

_LIST_WIDTH = 34


class ExamplesSheet(Sheet):
    scope = "examples"
    heading = "Examples"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._index = 0

    def move(self, by: int) -> None:
        self._index = (self._index + by) % len(EXAMPLES)

    def submit(self) -> None:
        self.session.open(experiment_from(example=list(EXAMPLES)[self._index]))
        self.closed = True

    def lines(self, width: int) -> list[Line]:
        return self.draw(width, len(EXAMPLES))

    def draw(self, width: int, height: int) -> list[Line]:
        name, example = list(EXAMPLES.items())[self._index]
        titles: list[Line] = [
            [(f"▸ {e.title} ", "accent reverse") if e is example else (f"  {e.title}", "")]
            for e in EXAMPLES.values()
        ]
        rest = max(0, min(70, width - _LIST_WIDTH - 2))
        about = [*self.paragraph(example.text, rest), [], [(f"initx --example {name}", "dim")]]
        return beside([(window(titles, self._index, height), _LIST_WIDTH), (about, rest)])
