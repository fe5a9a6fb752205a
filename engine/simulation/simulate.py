"""A trial is a forward and a backward pass with one seed. Small ones run several at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Shape
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network.operations import Backward, WeightGradient
from ..network.precision import FORMATS
from ..results import statistics
from ..schemes.scheme import Scheme
from .crew import Crew, SharedGenerator
from .measurements import HistogramRequest, Measurements, TrialFigures

__all__ = ["Batch", "Draws", "HistogramRequest", "Start", "simulate", "stream"]

_PURPOSES = ("bias", "dropout", "loss", "head", "task", "batches", "held out", "probes")
_LARGE = 100_000  # values, from which a second thread repays its start


class Start(NamedTuple):
    """What sets a trial apart from the others of its experiment."""

    scheme: Scheme
    seed: int
    request: HistogramRequest | None = None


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
    """One trial's parameters and dropout masks, from its seed."""

    def __init__(
        self, experiment: Experiment, scheme: Scheme, seed: int, crew: Crew | None = None
    ) -> None:
        self._recipes = {k: scheme.recipe(k) for k in experiment.network.kernels}
        self._crew = crew or Crew()
        shared = self._crew.size > 1
        self._weights = SharedGenerator(seed, self._crew) if shared else np.random.default_rng(seed)
        self._biases = stream(seed, "bias")
        self._masks = stream(seed, "dropout")
        self._store = FORMATS[experiment.dtype].store
        self._exact = experiment.dtype == "float64"

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None, WeightGradient]:
        """The next weights and any bias, as `Scope.parameters` gives them. No gradient is kept."""
        recipe = self._recipes[kernel]
        weights = recipe.weights.draw(self._weights, kernel.keras_shape)
        bias = recipe.bias.draw(self._biases, (kernel.outputs,)) if recipe.bias else None
        stored = weights if self._exact else self._crew.converted(weights, self._store)
        return stored, None if bias is None else self._store(bias), lambda x, dy, dw: None

    def keep(self, shape: Shape, probability: float) -> Array:
        return self._masks.random(shape) < probability

    @property
    def state(self) -> list[Any]:
        return [rng.bit_generator.state for rng in (self._weights, self._biases, self._masks)]

    @state.setter
    def state(self, states: list[Any]) -> None:
        for rng, state in zip((self._weights, self._biases, self._masks), states, strict=True):
            rng.bit_generator.state = state


class Stack:
    """The operations' scope for trials that share each numpy call. It collects what they show."""

    def __init__(self, experiment: Experiment, starts: Sequence[Start], crew: Crew) -> None:
        self.copies: Shape = (len(starts),)
        self.product, self.each = crew.product, crew.each
        self._draws = [Draws(experiment, start.scheme, start.seed, crew) for start in starts]
        self._format = FORMATS[experiment.dtype]
        self._rounds = self._format.rounds
        self._shown: dict[str, list[Array]] = {}
        self._gradients: list[list[tuple[int, statistics.Moments]]] = []

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None, WeightGradient]:
        matrices, biases, _ = zip(*(draws.parameters(kernel) for draws in self._draws), strict=True)
        weights = np.array(matrices) if len(matrices) > 1 else matrices[0][None]
        self.show("weight", weights)
        if all(bias is None for bias in biases):
            return weights, None, self._weight_gradient
        zeros = np.zeros(kernel.outputs, weights.dtype)
        stacked = np.array([[zeros if bias is None else bias] for bias in biases])
        return weights, stacked, self._weight_gradient

    def gate(self, branch: Array) -> tuple[float, Callable[[Array], None]]:
        return 0.0, lambda dy: None

    def keep(self, shape: Shape, probability: float) -> Array:
        own = (shape[0] // len(self._draws), *shape[1:])
        return np.concatenate([draws.keep(own, probability) for draws in self._draws])

    def store(self, values: Array) -> Array:
        return self._format.store(values)

    def show(self, name: str, values: Array) -> None:
        self._shown.setdefault(name, []).append(values)

    def _weight_gradient(self, x: Array, dy: Array, dw: Array | None) -> None:
        size, found = x.shape[-1] * dy.shape[-1] if dw is None else dw[0].size, []
        if dw is None and not self._rounds and statistics.has_few_rows(x[0], dy[0]):
            each = self.each if x.size > _LARGE else map
            found = [statistics.product_moments(*pair, each) for pair in zip(x, dy, strict=True)]
        if not (found and all(found)):
            dw = self.store(self.product(x.mT, dy) if dw is None else dw)
            direct = statistics.moments_of_each(dw.reshape(len(dw), -1))
            found = [quick or slow for quick, slow in zip_longest(found, direct)]
        self._gradients.append([(size, moments) for moments in found if moments])

    def collect_weight_gradients(self) -> list[statistics.Moments]:
        """For each trial, of all the matrices since the last call as one tensor."""
        gradients, self._gradients = self._gradients, []
        return [statistics.pooled(own) for own in zip(*gradients, strict=True)]

    def collect(self) -> dict[str, Array]:
        """What was shown since the last call. A block's several matrices count as one tensor."""
        shown, self._shown = self._shown, {}
        return {
            name: np.hstack([p.reshape(*self.copies, -1) for p in parts]) if parts[1:] else parts[0]
            for name, parts in shown.items()
        }

    def forget(self) -> None:
        self._shown.clear()

    @property
    def state(self) -> list[Any]:
        return [draws.state for draws in self._draws]

    @state.setter
    def state(self, states: list[Any]) -> None:
        for draws, state in zip(self._draws, states, strict=True):
            draws.state = state


@np.errstate(all="ignore")  # overflow is a result here, not an accident
def simulate(
    experiment: Experiment,
    starts: Sequence[Start],
    batch: Batch,
    segment: int,
    crew: Crew | None = None,
    step: Callable[[], None] = lambda: None,
) -> list[TrialFigures]:
    """Holds at most `segment` layers' tensors at once, and recomputes the rest from the seeds.

    `step` is called after each layer of each pass, and may raise to abandon the trials.
    """
    layers, stack = experiment.network.layers, Stack(experiment, starts, crew or Crew())
    measured = Measurements(experiment, [start.request for start in starts])
    checkpoints: dict[int, tuple[Array, list[Any]]] = {}
    tape: list[Backward] = []

    def for_each(values: Array) -> Array:
        return np.concatenate([values] * len(starts)) if len(starts) > 1 else values

    h = for_each(batch.input)
    measured.forward(0, h, {})
    for index, layer in enumerate(layers):
        remaining = len(layers) - index
        if remaining > segment and (index == 0 or remaining % segment == 0):
            checkpoints[index] = h, stack.state
        h, backward = layer(h, stack)
        measured.forward(index + 1, h, stack.collect())
        if remaining <= segment:
            tape.append(backward)
        del backward
        step()

    gradient = for_each(batch.target)
    if experiment.loss == "mse":
        gradient = stack.store((h - gradient) / experiment.batch)
    for number in range(len(layers), 0, -1):
        if not tape:
            first, (h, stack.state) = checkpoints.popitem()
            for layer in layers[first:number]:
                h, backward = layer(h, stack)
                tape.append(backward)
                stack.forget()
                del backward
        measured.gradient(number, gradient)
        gradient = tape.pop()(gradient)
        measured.weight_gradient(number, stack.collect_weight_gradients())
        step()
    measured.gradient(0, gradient)
    return measured.trials
