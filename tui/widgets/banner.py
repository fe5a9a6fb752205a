"""What a lesson says at the step that it is at."""

from textual.app import ComposeResult

from ..panes.pane import Frame
from ..state.course import Place
from .text import Prose


class Banner(Frame):
    def __init__(self) -> None:
        super().__init__()
        self._text, self.display = Prose(), False

    def compose(self) -> ComposeResult:
        yield self._text

    def show(self, place: Place | None) -> None:
        self.display = bool(place)
        if not place:
            return
        step, last = place.step, place.lesson.steps[-1]
        key = "enter: the answer" if step.ask else "enter: next" if step is not last else ""
        key = key or ("enter: next lesson" if place.turned(1) else "esc closes")
        self.entitle([(f" {place.title}", "accent bold"), (f"  {key} ", "dim")])
        self._text.show([[(f"{step.say} ".lstrip(), ""), (step.ask, "warning bold")]])
