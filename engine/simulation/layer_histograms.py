"""One tensor's histogram at one layer, for each scheme of an experiment."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar

from ..errors import InputError
from ..experiments.experiment import Experiment
from ..experiments.options import MAX_DEPTH
from ..notation import syntax
from ..results.formats import header
from ..results.histogram import BINS, Histogram, read_bins, read_tensor
from ..results.report import Report
from ..results.shown import Charted
from .measurements import HistogramRequest
from .propagate import Progress, propagate


@dataclass(frozen=True, eq=False)
class LayerHistograms(Charted):
    command: ClassVar[str] = "histogram"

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
            **header(self.command),
            "experiment": self.report.experiment,
            "notes": list(self.report.notes),
            "layer": self.layer,
            "of": self.of,
            "histograms": [{"scheme": scheme} | h.to_dict() for scheme, h in self.histograms],
        }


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
