"""One per-layer figure of every compared scheme, with the layer cursor."""

from ...engine.numbers import short
from ..charts.cells import Line
from ..charts.lines import TITLES, Chart
from ..session import Session
from .pane import Pane


class ChartPane(Pane):
    scope = "charts"

    def __init__(self, session: Session, side: int) -> None:
        super().__init__(session)
        self._side = side
        self._built: tuple[object, Chart] | None = None

    @property
    def figure(self) -> str:
        return self.session.view.figures[self._side]

    @property
    def title(self) -> str:
        return ("" if self._side else "3 ") + TITLES[self.figure]

    @property
    def hint(self) -> str:
        view = self.session.view
        selected = self.session.series()[view.selected]
        value = selected.run.at(self.figure, view.layer)
        return f"{'fit ' * view.fit}{selected.letter} {short(value, 4)}"

    def cycle(self) -> None:
        """Chart the next figure that has values."""
        runs = [series.run for series in self.session.series()]
        keys = [key for key in TITLES if key == self.figure or any(run.has(key) for run in runs)]
        figures = list(self.session.view.figures)
        figures[self._side] = keys[(keys.index(self.figure) + 1) % len(keys)]
        self.session.look(figures=tuple(figures))

    def click(self, x: int) -> None:
        if self._built:
            self.session.look(layer=self._built[1].layer_at(x), playing=False)

    def draw(self, width: int, height: int) -> list[Line]:
        view, series = self.session.view, self.session.series()
        options = {"fit": view.fit, "theory": view.theory, "ascii": view.ascii}
        key = series, self.figure, width, height, options
        if self._built is None or self._built[0] != key:
            self._built = key, Chart(series, self.figure, width, height, **options)
        return self._built[1].lines(view.layer)
