"""The figures and histograms of a stack of trials, filled in layer by layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..experiments.experiment import Experiment
from ..results import statistics
from ..results.histogram import BINS, TENSORS, Histogram
from ..results.run import ATTENTION_FIGURES, FIGURES


@dataclass(frozen=True)
class HistogramRequest:
    """Which histograms to keep: some tensors, at one layer or at all."""

    tensors: tuple[str, ...] = TENSORS
    layer: int | None = None
    bins: int = BINS


class TrialFigures(NamedTuple):
    """What one seed gave."""

    figures: dict[str, Array]
    histograms: dict[tuple[str, int], Histogram]


def blank_figures(experiment: Experiment) -> dict[str, Array]:
    keys = FIGURES + (ATTENTION_FIGURES if experiment.network.transformer else ())
    return {key: np.full(experiment.network.depth + 1, math.nan) for key in keys}


class Measurements:
    """Takes tensors in which the trials follow each other along the first axis."""

    def __init__(self, experiment: Experiment, requests: Sequence[HistogramRequest | None]) -> None:
        self.trials = [TrialFigures(blank_figures(experiment), {}) for _ in requests]
        self._figures = [trial.figures for trial in self.trials]
        self._requests = [(index, request) for index, request in enumerate(requests) if request]
        self._limits = experiment.network.activation.profile.limits

    def forward(self, layer: int, h: Array, shown: dict[str, Array]) -> None:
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

    def gradient(self, layer: int, gradient: Array) -> None:
        moments = self._moments("gradient", layer, gradient)
        for figures, (_, std, rms) in zip(self._figures, moments, strict=True):
            figures["gradient_std"][layer] = std
            figures["gradient_rms"][layer] = rms

    def weight_gradient(self, layer: int, moments: Sequence[statistics.Moments]) -> None:
        self._set("weight_gradient_std", layer, [found.std for found in moments])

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
