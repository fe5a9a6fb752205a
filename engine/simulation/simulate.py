"""One trial: a forward and a backward pass with one seed, measured layer by layer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Shape
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network.operations import Backward, WeightGradient
from ..network.precision import FORMATS
from ..results import statistics
from ..results.histogram import BINS, TENSORS, Histogram
from ..results.run import ATTENTION_FIGURES, FIGURES, Figures, Histograms
from ..schemes.scheme import Scheme

_PURPOSES = ("bias", "dropout", "loss", "head", "task", "batches", "held out", "probes")


@dataclass(frozen=True)
class HistogramRequest:
    """Which histograms to keep: some tensors, at one layer or at all."""

    tensors: tuple[str, ...] = TENSORS
    layer: int | None = None
    bins: int = BINS


@dataclass(frozen=True, eq=False)
class Batch:
    """What every trial of an experiment shares."""

    input: Array
    target: Array
    """For the random loss, the output gradient itself."""

    @classmethod
    def of(cls, experiment: Experiment) -> "Batch":
        rng = np.random.default_rng(experiment.data_seed)
        x = rng.standard_normal(experiment.input_shape)
        if experiment.input:  # drawn all the same, so that real data gets the same target
            x = experiment.input.batch(experiment.input_shape)
        if experiment.loss == "random":
            rng = stream(experiment.data_seed, "loss")
        store = FORMATS[experiment.dtype].store
        with np.errstate(all="ignore"):
            target = store(rng.standard_normal(experiment.output_shape))
            return cls(store(x * experiment.input_scale), target)


def stream(seed: int, purpose: str) -> "np.random.Generator":
    """Each purpose has random numbers of its own, so that one never shifts another's."""
    number = 1 + _PURPOSES.index(purpose)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))


class Draws:
    """The operations' scope: draws their parameters from the seed, and collects what they show."""

    copies: Shape = ()

    def __init__(self, experiment: Experiment, scheme: Scheme, seed: int) -> None:
        self._recipes = {k: scheme.recipe(k) for k in experiment.network.kernels}
        self._weights = np.random.default_rng(seed)
        self._biases = stream(seed, "bias")
        self._masks = stream(seed, "dropout")
        self._format = FORMATS[experiment.dtype]
        self._exact = not self._format.rounds
        self.shown: dict[str, list[Array]] = {}
        self._gradients: list[tuple[int, statistics.Moments]] = []

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None, WeightGradient]:
        recipe = self._recipes[kernel]
        weights = self.store(recipe.weights.draw(self._weights, kernel.keras_shape))
        self.show("weight", weights)
        bias = (
            self.store(recipe.bias.draw(self._biases, (kernel.outputs,))) if recipe.bias else None
        )
        return weights, bias, self._weight_gradient

    def gate(self, branch: Array) -> tuple[float, Callable[[Array], None]]:
        return 0.0, lambda dy: None

    def keep(self, shape: Shape, probability: float) -> Array:
        return self._masks.random(shape) < probability

    def store(self, values: Array) -> Array:
        return self._format.store(values)

    def show(self, name: str, values: Array) -> None:
        self.shown.setdefault(name, []).append(values)

    def _weight_gradient(self, tap: int, x: Array, dy: Array) -> None:
        found = statistics.product_moments(x, dy) if self._exact else None
        found = found or statistics.moments(self.store(x.T @ dy))
        self._gradients.append((x.shape[1] * dy.shape[1], found))

    def collect_weight_gradient(self) -> statistics.Moments:
        """Of all the matrices since the last call, as one tensor."""
        gradients, self._gradients = self._gradients, []
        return statistics.pooled(gradients)

    def collect(self) -> dict[str, Array]:
        """What was shown since the last call. A block's several matrices count as one tensor."""
        shown, self.shown = self.shown, {}
        return {
            name: parts[0] if len(parts) == 1 else np.concatenate(parts, axis=None)
            for name, parts in shown.items()
        }

    @property
    def state(self) -> list[Any]:
        return [rng.bit_generator.state for rng in (self._weights, self._biases, self._masks)]

    @state.setter
    def state(self, states: list[Any]) -> None:
        for rng, state in zip((self._weights, self._biases, self._masks), states, strict=True):
            rng.bit_generator.state = state


class TrialFigures:
    """The figures and histograms of one seed, filled in as the passes go."""

    def __init__(self, experiment: Experiment, request: HistogramRequest | None = None) -> None:
        self._experiment, self._request = experiment, request
        keys = FIGURES + (ATTENTION_FIGURES if experiment.network.transformer else ())
        self._figures = {key: np.full(experiment.network.depth + 1, math.nan) for key in keys}
        self._histograms: dict[tuple[str, int], Histogram] = {}

    @property
    def figures(self) -> Figures:
        return self._figures

    @property
    def histograms(self) -> Histograms:
        return self._histograms

    @cached_property
    def _limits(self) -> tuple[float, float] | None:
        return self._experiment.network.activation.profile.limits

    def measure_forward(self, layer: int, h: Array, shown: dict[str, Array]) -> None:
        figures = self._figures
        mean, std, rms = statistics.moments(h)
        figures["activation_mean"][layer] = mean
        figures["activation_std"][layer] = std
        figures["activation_rms"][layer] = rms
        dead, variation = statistics.units(h, rms)
        figures["dead_fraction"][layer] = dead
        figures["input_variation"][layer] = variation
        self._count("activation", layer, h)
        for name in ("preactivation", "weight"):
            if name in shown:
                figures[f"{name}_std"][layer] = statistics.moments(shown[name]).std
                self._count(name, layer, shown[name])
        if self._limits and "activated" in shown:
            saturated = statistics.saturated_fraction(shown["activated"], *self._limits)
            figures["saturated_fraction"][layer] = saturated
        if "attention" in shown:
            figures["attention_entropy"][layer] = statistics.attention_entropy(shown["attention"])
        if "token_cosine" in figures:
            figures["token_cosine"][layer] = statistics.token_cosine(h)

    def measure_gradient(self, layer: int, gradient: Array) -> None:
        _, std, rms = statistics.moments(gradient)
        self._figures["gradient_std"][layer] = std
        self._figures["gradient_rms"][layer] = rms
        self._count("gradient", layer, gradient)

    def _count(self, tensor: str, layer: int, values: Array) -> None:
        request = self._request
        if request and tensor in request.tensors and request.layer in (None, layer):
            self._histograms[tensor, layer] = Histogram.of(values, request.bins)


@np.errstate(all="ignore")  # overflow is a result here, not an accident
def simulate(
    experiment: Experiment,
    scheme: Scheme,
    seed: int,
    batch: Batch,
    segment: int,
    request: HistogramRequest | None = None,
    step: Callable[[], None] = lambda: None,
) -> TrialFigures:
    """Holds at most `segment` layers' tensors at once, and recomputes the rest from the seed.

    `step` is called after each layer of each pass, and may raise to abandon the trial.
    """
    layers = experiment.network.layers
    draws, trial = Draws(experiment, scheme, seed), TrialFigures(experiment, request)
    checkpoints: dict[int, tuple[Array, list[Any]]] = {}
    tape: list[Backward] = []

    h = batch.input
    trial.measure_forward(0, h, {})
    for index, layer in enumerate(layers):
        remaining = len(layers) - index
        if remaining > segment and (index == 0 or remaining % segment == 0):
            checkpoints[index] = h, draws.state
        h, backward = layer(h, draws)
        trial.measure_forward(index + 1, h, draws.collect())
        if remaining <= segment:
            tape.append(backward)
        del backward
        step()

    mse = experiment.loss == "mse"
    gradient = draws.store((h - batch.target) / experiment.batch) if mse else batch.target
    for number in range(len(layers), 0, -1):
        if not tape:
            start, (h, draws.state) = checkpoints.popitem()
            for layer in layers[start:number]:
                h, backward = layer(h, draws)
                tape.append(backward)
                draws.shown.clear()
                del backward
        trial.measure_gradient(number, gradient)
        gradient = tape.pop()(gradient)
        trial.figures["weight_gradient_std"][number] = draws.collect_weight_gradient().std
        step()
    trial.measure_gradient(0, gradient)
    return trial
