"""A histogram for each scheme at the cursor's layer, each on its own axis."""

from ...engine.numbers import short
from ...engine.results.histogram import TENSORS
from ..charts.bars import apart, bars
from ..charts.cells import Line, beside, spread
from ..charts.lines import Series
from .pane import Pane

_GAP = 3
_NARROWEST = 18


class HistogramPane(Pane):
    scope = "histogram"

    @property
    def title(self) -> str:
        view = self.session.view
        return f"4 Histogram · {view.tensor} · layer {view.layer}"

    @property
    def hint(self) -> str:
        several = any(series.run.trials > 1 for series in self.session.series())
        return "first seed" if several else ""

    def cycle(self) -> None:
        following = TENSORS.index(self.session.view.tensor) + 1
        self.session.look(tensor=TENSORS[following % len(TENSORS)])

    def draw(self, width: int, height: int) -> list[Line]:
        series = self.session.series()
        across = max(1, min(len(series), (width + _GAP) // (_NARROWEST + _GAP)))
        rows = max(1, min(-(-len(series) // across), height // 4))
        across = min(across, -(-len(series) // rows))
        # Where not all fit, those around the selected one do.
        first = max(0, min(self.session.view.selected - 1, len(series) - across * rows))
        each, tall = (width + _GAP) // across - _GAP, height // rows
        lines: list[Line] = []
        for start in range(first, first + across * rows, across):
            blocks = [
                (self._block(one, each, tall), each) for one in series[start : start + across]
            ]
            lines += (beside(blocks, _GAP) + [[]] * tall)[:tall]
        return lines

    def _block(self, series: Series, width: int, height: int) -> list[Line]:
        view, run = self.session.view, series.run
        name = [*series.badge, (" " + self.session.text(run.scheme), "bold" * series.selected)]
        histogram = run.histograms.get((view.tensor, view.layer))
        if histogram is None:
            why = f"layer {view.layer} has no {view.tensor}"
            if not run.histograms:
                pending = not all(job.done for job in self.session.jobs)
                why = "simulating…" if pending else "the histograms were not saved"
            return [name, *self.paragraph(why, width, "dim")]
        std = f"std {short(run.at(f'{view.tensor}_std', view.layer))}"
        heading = [spread(name, [(f" {apart(histogram)}" * (width >= 23), "dim")], width)]
        if height >= 8:
            heading = [name, spread([(std, "dim")], [(apart(histogram), "dim")], width)]
        return [*heading, *bars(histogram, width, height - len(heading), series.style)]
