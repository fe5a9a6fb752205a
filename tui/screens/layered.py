"""A screen with a cursor that moves through the layers."""

from textual import events

from ...engine.notation import syntax
from ...engine.results.histogram import TENSORS
from ...engine.results.run import Run
from ..charts.cells import Line
from ..charts.lines import TITLES
from ..sheets import texts
from ..sheets.sheet import Prompt
from ..state.view import following
from ..widgets.text import Drawing
from .base import PaneScreen


class LayeredScreen(PaneScreen):
    ABOUT = (
        "A pass is stable within 1 decade of where it began, drifting within 2, and an error "
        "beyond. Stability at initialization does not guarantee that a network trains well."
    )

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
        """The next figure that has values."""
        runs, now = self.charted_runs(), self.session.view.figures[side]
        self.session.turn_figure(
            side, [k for k in TITLES if k == now or any(r.has(k) for r in runs)]
        )

    def action_fit(self) -> None:
        self.session.look(fit=not self.session.view.fit)

    def action_tensor(self) -> None:
        self.session.look(tensor=following(TENSORS, self.session.view.tensor))

    def action_leave(self) -> None:
        if self.session.view.playing:
            self.session.look(playing=False)
        else:
            super().action_leave()
