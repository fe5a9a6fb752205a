"""Two interleaved spirals: a task in the plane, so that what a network has learned can be drawn."""

import math
from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..experiments.experiment import Experiment
from ..results.race import SIDE, Points
from ..results.statistics import moments
from ..simulation.draws import stream
from .model import Classifier
from .tasks import Drawn, Examples

_TURNS, _RADIUS, _NOISE = 1.5, 0.9, 0.018
_STRETCH = 2 / _RADIUS
"""From the square that is drawn to a network's input, which then has a std of 1."""
_POINTS = 300
PIECE = 512
"""The most rows that go through a network at once while it is drawn."""
_AMONG_POINTS = PIECE // 8


class Spiral(Drawn):
    """A point of class c at radius r lies at the angle 2π · turns · r + π · c, plus some noise."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment, classes=2)
        self._scale = _STRETCH * experiment.input_scale
        self._known = self._drawn(stream(experiment.data_seed, "task"), PIECE)
        x, labels = (self._known[0][:_POINTS] / self._scale).round(3), self._known[1][:_POINTS]
        self.points = Points(x[:, 0], x[:, 1], labels)

    def _drawn(self, rng: "np.random.Generator", count: int) -> Examples:
        labels = rng.integers(2, size=count)
        r = np.sqrt(rng.uniform(0.01, 1, count))  # as many on each stretch of an arm
        angle = 2 * math.pi * _TURNS * r + math.pi * labels
        on_arm = _RADIUS * r[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
        return self._scale * (on_arm + _NOISE * rng.standard_normal((count, 2))), labels

    @np.errstate(all="ignore")
    def boundaries(self, model: Classifier) -> Array:
        """For each copy, the probability of class 1 over the square, row by row from the top."""
        across = np.linspace(-self._scale, self._scale, SIDE)
        places = np.stack(np.meshgrid(across, across[::-1]), axis=-1).reshape(-1, 2)
        logits = np.concatenate(list(self._logits(model, places)), axis=1)
        probabilities = 1 / (1 + np.exp(logits[..., 0] - logits[..., 1]))
        return np.asarray(np.nan_to_num(probabilities.astype(float), nan=0.5).round(2))

    def _logits(self, model: Classifier, places: Array) -> Iterator[Array]:
        """Batch norm must take its statistics from the spirals, so then most rows are points."""
        count = _AMONG_POINTS if self._experiment.network.norm == "batch" else PIECE
        for first in range(0, len(places), count):
            piece = places[first : first + count]
            yield model.logits(np.concatenate([piece, self._known[0][count:]]))[:, : len(piece)]


@np.errstate(all="ignore")
def update_ratios(model: Classifier) -> Array:
    """For each copy and layer, the size of the last update over that of the weights.

    The weights may not resolve that update, but the optimizer has left it in `gradients`.
    """
    pairs = zip(model.matrix_gradients[:-1], model.matrices[:-1], strict=True)
    sizes = np.array([[[moments(copy).rms for copy in x] for x, _ in pair] for pair in pairs])
    return np.asarray((sizes[:, 0] / sizes[:, 1]).T)
