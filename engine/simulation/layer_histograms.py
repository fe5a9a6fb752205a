"""One tensor's histogram at one layer, for each scheme of an experiment."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..experiments.experiment import Experiment
from ..experiments.options import MAX_DEPTH
from ..notation import syntax
from ..numbers import percent, short
from ..results.formats import header
from ..results.histogram import BINS, Histogram, read_bins, read_tensor
from ..results.report import Report
from ..views import notebook
from ..views.panels import HistogramPanel
from ..views.picture import Picture
from .measurements import HistogramRequest
from .propagate import Progress, propagate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class LayerHistograms:
    report: Report
    layer: int
    of: str

    @property
    def histograms(self) -> list[tuple[str, Histogram]]:
        return [(run.scheme, run.histograms[self.of, self.layer]) for run in self.report.runs]

    def rows(self) -> list[dict[str, Any]]:
        """One for each bin."""
        return [
            {"scheme": scheme, "layer": self.layer, "of": self.of, "low": low, "high": high}
            | {"count": count, "zeros": h.zeros, "not_finite": h.not_finite}
            for scheme, h in self.histograms
            for (low, high), count in zip(pairwise(h.edges), h.counts.tolist(), strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            **header("histogram"),
            "experiment": self.report.experiment,
            "notes": list(self.report.notes),
            "layer": self.layer,
            "of": self.of,
            "histograms": [{"scheme": scheme} | h.to_dict() for scheme, h in self.histograms],
        }

    def picture(self) -> Picture:
        panels = []
        for colour, (scheme, std, zeros, lost) in enumerate(self._table()[1:]):
            counted = self.histograms[colour][1]
            facts = f"std {std}" + f", {zeros} zeros" * bool(counted.zeros)
            facts += f", {lost} not finite" * bool(counted.not_finite)
            shares, what = counted.counts / counted.total, f"{self.of} at layer {self.layer}"
            panels.append(HistogramPanel(f"{scheme}\n{facts}", what, colour, counted.edges, shares))
        return Picture(self.report.summary, panels)

    def figure(self) -> "Figure":
        """The chart of `--figure`, to change or to save."""
        return self.picture().figure()

    def _table(self) -> list[list[str]]:
        rows = [["scheme", "std", "zeros", "not finite"]]
        for run, (scheme, h) in zip(self.report.runs, self.histograms, strict=True):
            std = short(run.at(f"{self.of}_std", self.layer))
            rows.append([scheme, std, percent(h.zeros / h.total), percent(h.not_finite / h.total)])
        return rows

    def _repr_html_(self) -> str:
        heading = notebook.paragraphs([self.report.summary, *self.report.notes])
        return notebook.page(heading, notebook.table(self._table()), notebook.image(self.picture()))


def layer_histograms(
    experiment: Experiment,
    layer: object = None,
    of: object = "activation",
    bins: object = BINS,
    progress: Progress = lambda share: None,
) -> LayerHistograms:
    """Of the first trial, and by default at the last layer."""
    network = experiment.network
    number = network.depth if layer is None else syntax.whole(0, MAX_DEPTH)(layer, "layer")
    request = HistogramRequest(
        (tensor := read_tensor(of, "tensor"),), number, read_bins(bins, "bins")
    )
    if number > network.depth:
        raise InputError(f"there is no layer {number}; the layers are 0 to {network.depth}")
    if number == 0 and tensor in ("preactivation", "weight"):
        raise InputError(f"layer 0 is the input, which has no {tensor}; the first layer is 1")
    if number == 1 and tensor == "preactivation" and network.projects:
        raise InputError("layer 1 only projects to the residual width, and has no preactivation")
    return LayerHistograms(
        propagate(replace(experiment, trials=1), request, progress), number, tensor
    )
