"""Why the layer under the cursor does what it does, for the scheme in focus."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from ...engine.numbers import decades, factor, percent
from ..charts.cells import Line, Span, beside
from ..widgets.text import Drawing
from .pane import Pane

if TYPE_CHECKING:
    from ...engine.simulation.closeups import Closeup

_GAP = 2
_NARROWEST = 14
_ROWS_ASIDE = 10
# The shares from which a remark is made. They are for the eye, and no part of a verdict.
_BLURRED, _ALIKE, _SATURATED, _DEAD = 0.95, 0.02, 0.2, 0.1


class MicroscopePane(Pane):
    NAME = "microscope"

    def compose(self) -> ComposeResult:
        self._drawing = Drawing(self._lines)
        yield self._drawing

    def show(self) -> None:
        series, layer = self.session.described, self.session.view.layer
        detail = f" · {series.letter} {series.run.scheme} · layer {layer}"
        crowded = self.screen.has_class("-compact") and len(self.tabs) > 1
        self.entitle(self.title(f" · {series.letter}" if crowded else detail))
        self._drawing.show()

    def _lines(self, width: int, height: int) -> list[Line]:
        from ..charts.closeup import ARITHMETIC_WIDTH, arithmetic, curves, unit_map

        session, series, layer = self.session, self.session.described, self.session.view.layer
        seen, error = session.closeups()
        if layer >= len(seen):
            return [[(error, "error") if error else ("Simulating…", "dim")]]
        closeup, run = seen[layer], series.run
        remarks = [(session.text(text), style) for text, style in _remarks(seen, layer)]
        # The remarks go under the arithmetic where there is room, and else under everything.
        aside = bool(closeup.terms) and height - len(closeup.terms) >= _ROWS_ASIDE
        rows = 0 if aside or height <= 3 else min(max(1, height - 6), 3 if width < 100 else 2)
        height -= rows

        blocks, room = [], width - (ARITHMETIC_WIDTH + _GAP if closeup.terms else 0)
        if closeup.inputs and room >= _NARROWEST and height > 4:
            wide = room if room < 2 * _NARROWEST + _GAP else max(room * 3 // 5, room - 66)
            activation = session.experiment.network.activation
            drawn = curves(
                activation, closeup.inputs, wide, height, series.style, session.view.ascii
            )
            blocks.append((drawn, wide))
            room -= wide + _GAP
        if room >= _NARROWEST:
            blocks.append((unit_map(closeup.shades, room, height, series.style), room))
        if closeup.terms:
            forward = decades(closeup.output_rms, seen[layer - 1].output_rms)
            backward = decades(run.at("gradient_rms", layer - 1), run.at("gradient_rms", layer))
            backward = backward if run.trials == 1 else math.nan  # a median is not this seed's
            measured = 100 ** min(forward, 150), 100 ** min(backward, 150)
            bill = arithmetic(closeup.terms, measured, height)
            bill += [[], *_wrapped(remarks, ARITHMETIC_WIDTH)] if aside else []
            blocks.append((bill, ARITHMETIC_WIDTH))
        return (beside(blocks, _GAP) + [[]] * height)[:height] + _wrapped(remarks, width)[:rows]


def _remarks(seen: Sequence["Closeup"], layer: int) -> Iterator[Span]:
    """What there is to see, the gravest first."""
    closeup = seen[layer]
    if not 0 < closeup.rms < math.inf:
        what = "Every value is zero" if closeup.rms == 0 else "Some values have overflowed"
        yield f"{what}, so nothing gets through.", "error"
        return
    if closeup.copies:
        yield "Each row is one flat stripe: every unit is a copy of one.", "error"
    if closeup.variation < _ALIKE:
        yield "The rows are alike: the input no longer matters.", "error"
    elif closeup.cosine > _BLURRED:
        yield "The rows share one pattern: the inputs blur into one.", "warning"
    if closeup.saturated > _SATURATED:
        yield f"{percent(closeup.saturated)} are saturated, and have next to no slope.", "warning"
    if closeup.dead > _DEAD and not math.isnan(closeup.variation):  # one example cannot tell
        yield f"{percent(closeup.dead)} of the units are dead: zero for every example.", "warning"
    own, so_far = (decades(closeup.output_rms, seen[n].output_rms) for n in (layer - 1, 0))
    if not layer:
        yield "This is the input. → goes on to layer 1.", "dim"
    elif not math.isnan(own + so_far):
        earlier = f", and layers 1 to {layer} by {factor(so_far)}" if layer > 1 else ""
        yield f"This layer scales the signal by {factor(own)}{earlier}.", "dim"


def _wrapped(sentences: Sequence[Span], width: int) -> list[Line]:
    """A sentence joins the line before it only if all of it fits there."""
    lines: list[Line] = []
    for text, style in sentences:
        if lines and sum(len(part) for part, _ in lines[-1]) + 1 + len(text) <= width:
            lines[-1].append((f" {text}", style))
        else:
            lines += ([(part, style)] for part in textwrap.wrap(text, width))
    return lines
