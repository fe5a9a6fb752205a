"""A screen with a cursor that moves through the layers."""

from textual import events

from ...engine.notation import syntax
from ...engine.results.histogram import TENSORS
from ...engine.results.run import TITLES, Run
from ..charts.cells import Line
from ..charts.lines import is_dwarfed
from ..panes.chart import ChartsPane
from ..sheets import texts
from ..sheets.sheet import Prompt
from ..state.view import following
from ..widgets.text import Drawing
from ..wording import TERMS
from .base import PaneScreen


class LayeredScreen(PaneScreen):
    ABOUT = (
        "The signal runs from left to right, and the gradient from right to left. A decade is a "
        "factor of ten. A pass is stable within 1 decade of where it began, drifting within 2, and "
        "an error beyond. Stable does not guarantee that a network trains well."
    )
    TERMS = tuple(TERMS)
    _charts: ChartsPane

    def status(self) -> Line:
        view, depth = self.session.view, self.session.depth
        layer = f"{view.layer:>{len(str(depth))}}"
        return [
            (("▶ " if view.playing else "") + "layer ", "dim"),
            (layer, "bold"),
            (f" / {depth}", "dim"),
        ]

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1)

    def _wheel(self, event: events.MouseEvent, by: int) -> None:
        """Over a chart or a histogram. Lists and text scroll by themselves."""
        if isinstance(self.get_widget_at(event.screen_x, event.screen_y)[0], Drawing):
            self.action_step(by)

    def action_step(self, by: int) -> None:
        self.session.go(self.session.view.layer + by)

    def action_jump(self, by: int) -> None:
        self.action_step(by * max(1, round(self.session.depth / 10)))

    def action_jump_to_end(self, last: int) -> None:
        self.session.go(last * self.session.depth)

    def action_ask_layer(self) -> None:
        session, depth = self.session, self.session.depth

        def go(text: str) -> None:
            session.go(syntax.whole(0, depth)(text, "layer"))

        advice = f"From 0, the input, to {depth}."
        self.app.push_screen(Prompt(session, "Go to layer", "", advice, go))

    def action_play(self) -> None:
        view = self.session.view
        rewound = 0 if view.layer == self.session.depth else view.layer
        self.session.look(playing=not view.playing, layer=rewound)

    def action_findings(self) -> None:
        self.app.push_screen(texts.findings(self.session))

    def charted_runs(self) -> list[Run]:
        return [one.run for one in self.session.series()]

    def action_figure(self, side: int) -> None:
        from ..sheets.menu import figures

        runs, now = self.charted_runs(), self.session.view.figures[side]
        known = {k: title for k, title in TITLES.items() if k == now or any(r.has(k) for r in runs)}
        self.app.push_screen(figures(self.session, side, known))

    def action_fit(self) -> None:
        """The other way from how it looks now. Where that is what it would do, it is left to it."""
        charts, figures = self._charts, self.session.view.figures
        fit = not (charts.fits(0) or charts.fits(1))
        by_itself = any(is_dwarfed(charts.series, figure) for figure in figures)
        self.session.look(fit=None if fit == by_itself else fit)

    def action_tensor(self) -> None:
        self.session.look(tensor=following(TENSORS, self.session.view.tensor))

    def action_leave(self) -> None:
        if self.session.view.playing:
            self.session.look(playing=False)
        else:
            super().action_leave()
