"""A trial is a forward and a backward pass with one seed. Small ones run several at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Shape
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network.architecture import kernels_in
from ..network.operations import Backward, Operation, WeightGradient
from ..network.precision import FORMATS
from ..schemes.scheme import Scheme
from .crew import Crew
from .draws import PIECE, Draws, stream
from .measurements import GradientTerms, HistogramRequest, Measurements, TrialFigures

__all__ = ["HistogramRequest", "Trial", "TrialData", "simulate"]


class Trial(NamedTuple):
    """What sets a trial apart from the others of its experiment."""

    scheme: Scheme
    seed: int
    request: HistogramRequest | None = None


@dataclass(frozen=True, eq=False)
class TrialData:
    """What every trial of an experiment shares."""

    input: Array
    target: Array
    """For the random loss, the output gradient itself."""

    @classmethod
    def of(cls, experiment: Experiment) -> "TrialData":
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


class Stack:
    """The operations' scope for trials that share each numpy call. It collects what they show."""

    def __init__(self, experiment: Experiment, trials: Sequence[Trial], crew: Crew) -> None:
        self.copies: Shape = (len(trials),)
        self.product, self.each, self._ahead = crew.product, crew.each, crew.ahead
        format = FORMATS[experiment.dtype]
        self.store, self._arithmetic = format.store, format.arithmetic
        self._draws = [Draws(experiment, trial.scheme, trial.seed, crew) for trial in trials]
        self._parameters: Iterator[tuple[Array, Array | None]] = iter(())
        self._shown: dict[str, list[Array]] = {}
        self._terms: list[GradientTerms] = []

    def expect(self, layers: Sequence[Operation]) -> None:
        """Name the layers that run next, so that their parameters can be drawn ahead.

        They are one segment at most, so the room that its tape is to take holds them.
        """
        kernels = [kernel for layer in layers for kernel in kernels_in(layer)]
        pieces = []
        for kernel, like in groupby(kernels):
            count, most = len(list(like)), max(1, PIECE // kernel.size)
            pieces += [(kernel, min(most, count - first)) for first in range(0, count, most)]
        self._parameters = chain.from_iterable(self._ahead(self._drawn, pieces))

    def _drawn(self, piece: tuple[Kernel, int]) -> list[tuple[Array, Array | None]]:
        """Each trial's weights and biases for so many like kernels, drawn in one call."""
        kernel, count = piece
        room = np.empty((len(self._draws), count * kernel.size), self._arithmetic)
        for draws, flat in zip(self._draws, room, strict=True):
            draws.fill(kernel, flat)
        matrices = room.reshape(len(room), -1, *kernel.keras_shape).swapaxes(0, 1)
        return [(weights, self._biases(kernel)) for weights in matrices]

    def _biases(self, kernel: Kernel) -> Array | None:
        biases = [draws.bias(kernel) for draws in self._draws]
        if all(bias is None for bias in biases):
            return None
        zeros = np.zeros(kernel.outputs, self._arithmetic)
        return np.array([[zeros if bias is None else bias] for bias in biases])

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None, WeightGradient]:
        weights, bias = next(self._parameters)
        self.show("weight", weights)
        return weights, bias, lambda *terms: self._terms.append(GradientTerms(*terms))

    def gate(self, branch: Array) -> tuple[float, Callable[[Array], None]]:
        return 0.0, lambda dy: None

    def keep(self, shape: Shape, probability: float) -> Array:
        own = (shape[0] // len(self._draws), *shape[1:])
        return np.concatenate([draws.keep(own, probability) for draws in self._draws])

    def show(self, name: str, values: Array) -> None:
        self._shown.setdefault(name, []).append(values)

    def collect_shown(self) -> dict[str, list[Array]]:
        """What the operations showed since the last call."""
        shown, self._shown = self._shown, {}
        return shown

    def collect_terms(self) -> list[GradientTerms]:
        """Those of each matrix that the backward pass went through since the last call."""
        terms, self._terms = self._terms, []
        return terms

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
    trials: Sequence[Trial],
    data: TrialData,
    segment: int,
    crew: Crew,
    step: Callable[[], None] = lambda: None,
) -> list[TrialFigures]:
    """Holds at most `segment` layers' tensors at once, and recomputes the rest from the seeds.

    `step` is called after each layer of each pass, and may raise to abandon the trials.
    """
    layers, stack = experiment.network.layers, Stack(experiment, trials, crew)
    measured = Measurements(experiment, [trial.request for trial in trials], crew)
    checkpoints: dict[int, tuple[Array, list[Any]]] = {}
    tape: list[Backward] = []

    def for_each(values: Array) -> Array:
        return np.concatenate([values] * len(trials)) if len(trials) > 1 else values

    h = for_each(data.input)
    measured.forward(0, h, {})
    # The last segment is a whole one, since it is the only one that need not be recomputed.
    for first, end in pairwise([0, *reversed(range(len(layers), 0, -segment))]):
        if recomputed := end < len(layers):
            checkpoints[first] = h, stack.state
        stack.expect(layers[first:end])
        for number, layer in enumerate(layers[first:end], first + 1):
            h, backward = layer(h, stack)
            measured.forward(number, h, stack.collect_shown())
            if not recomputed:
                tape.append(backward)
            del backward
            step()

    gradient = for_each(data.target)
    if experiment.loss == "mse":
        gradient = stack.store((h - gradient) / experiment.batch)
    for number in range(len(layers), 0, -1):
        if not tape:
            first, (h, stack.state) = checkpoints.popitem()
            stack.expect(layers[first:number])
            for layer in layers[first:number]:
                h, backward = layer(h, stack)
                tape.append(backward)
                stack.collect_shown()
                del backward
        earlier = tape.pop()(gradient)
        crew.behind(measured.backward, number, gradient, stack.collect_terms())
        gradient = earlier
        step()
    measured.backward(0, gradient, [])
    crew.catch_up()
    return measured.trials
