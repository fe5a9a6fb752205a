"""The figures and histograms of a stack of trials, filled in layer by layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..experiments.experiment import Experiment
from ..network.precision import FORMATS
from ..results import statistics
from ..results.histogram import BINS, TENSORS, Histogram
from ..results.run import ATTENTION_FIGURES, FIGURES
from .crew import Crew


@dataclass(frozen=True)
class HistogramRequest:
    """Which histograms to keep: some tensors, at one layer or at all."""

    tensors: tuple[str, ...] = TENSORS
    layer: int | None = None
    bins: int = BINS


class GradientTerms(NamedTuple):
    """What a matrix's gradient is made of, as `WeightGradient` is given it."""

    x: Array
    dy: Array
    dw: Array | None


class TrialFigures(NamedTuple):
    """What one seed gave."""

    figures: dict[str, Array]
    histograms: dict[tuple[str, int], Histogram]


def blank_figures(experiment: Experiment) -> dict[str, Array]:
    keys = FIGURES + (ATTENTION_FIGURES if experiment.network.transformer else ())
    return {key: np.full(experiment.network.depth + 1, math.nan) for key in keys}


class Measurements:
    """Takes tensors in which the trials follow each other along the first axis."""

    def __init__(
        self, experiment: Experiment, requests: Sequence[HistogramRequest | None], crew: Crew
    ) -> None:
        self.trials = [TrialFigures(blank_figures(experiment), {}) for _ in requests]
        self._figures = [trial.figures for trial in self.trials]
        self._requests = [(index, request) for index, request in enumerate(requests) if request]
        self._limits = experiment.network.activation.profile.limits
        self._format, self._crew = FORMATS[experiment.dtype], crew
        self._rounds = self._format.rounds

    def forward(self, layer: int, h: Array, inner: dict[str, list[Array]]) -> None:
        shown = {name: self._joined(parts) for name, parts in inner.items()}
        moments = self._moments("activation", layer, h)
        for figures, own, (mean, std, rms) in zip(
            self._figures, self._apart(h), moments, strict=True
        ):
            figures["activation_mean"][layer] = mean
            figures["activation_std"][layer] = std
            figures["activation_rms"][layer] = rms
            dead, variation = statistics.units(own, rms)
            figures["dead_fraction"][layer] = dead
            figures["input_variation"][layer] = variation
            if "token_cosine" in figures:
                figures["token_cosine"][layer] = statistics.token_cosine(own)
        for name in ("preactivation", "weight"):
            if name in shown:
                stds = [found.std for found in self._moments(name, layer, shown[name])]
                self._set(f"{name}_std", layer, stds)
        if self._limits and "activated" in shown:
            activated = self._apart(shown["activated"])
            shares = [statistics.saturated_fraction(own, *self._limits) for own in activated]
            self._set("saturated_fraction", layer, shares)
        if "attention" in shown:
            entropies = list(map(statistics.attention_entropy, self._apart(shown["attention"])))
            self._set("attention_entropy", layer, entropies)

    def backward(self, layer: int, gradient: Array, matrices: Sequence[GradientTerms]) -> None:
        moments = self._moments("gradient", layer, gradient)
        for figures, (_, std, rms) in zip(self._figures, moments, strict=True):
            figures["gradient_std"][layer] = std
            figures["gradient_rms"][layer] = rms
        if matrices:
            by_trial = zip(*map(self._weight_gradient, matrices), strict=True)
            self._set(
                "weight_gradient_std", layer, [statistics.pooled(own).std for own in by_trial]
            )

    def _weight_gradient(self, terms: GradientTerms) -> list[tuple[int, statistics.Moments]]:
        """Its size and its moments in each trial, if possible without computing it."""
        x, dy, dw = terms
        size, found = x.shape[-1] * dy.shape[-1] if dw is None else dw[0].size, []
        if dw is None and not self._rounds and statistics.has_few_rows(x[0], dy[0]):
            found = list(map(statistics.product_moments, x, dy))
        if not (found and all(found)):
            dw = self._format.store(self._crew.product(x.mT, dy) if dw is None else dw)
            direct = statistics.moments_of_each(dw.reshape(len(dw), -1))
            found = [quick or slow for quick, slow in zip_longest(found, direct)]
        return [(size, moments) for moments in found if moments]

    def _joined(self, parts: Sequence[Array]) -> Array:
        """A block's several tensors of one kind count as one."""
        if len(parts) == 1:
            return parts[0]
        return np.hstack([part.reshape(len(self.trials), -1) for part in parts])

    def _set(self, key: str, layer: int, values: Sequence[float]) -> None:
        for figures, value in zip(self._figures, values, strict=True):
            figures[key][layer] = value

    def _apart(self, values: Array) -> Array:
        return values.reshape(len(self.trials), -1, *values.shape[1:])

    def _moments(self, tensor: str, layer: int, values: Array) -> list[statistics.Moments]:
        """Each trial's. On the way, it counts the histograms that were asked for."""
        rows = values.reshape(len(self.trials), -1)
        for index, request in self._requests:
            if tensor in request.tensors and request.layer in (None, layer):
                self.trials[index].histograms[tensor, layer] = Histogram.of(
                    rows[index], request.bins
                )
        return statistics.moments_of_each(rows)
