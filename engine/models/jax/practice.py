"""A few steps of Adam on one batch. The update is taken in NumPy, so nothing compiles again."""

import math
from collections.abc import Callable

import numpy as np

from ...arrays import Array
from ...training.optimizers import OPTIMIZERS, Optimizer
from ..common.kernels import array_of
from ..common.practice import Practice, Schedule, update_ratio
from .measure import kernels_of
from .model import Arrays
from .program import Program

Update = Callable[[Arrays, Arrays], Arrays]
"""One step of an optimizer: from the learned parameters and their gradients to new ones."""

Observer = Callable[[int, Arrays], Arrays | None]
"""Makes a step's passes with these parameters, and returns their gradients; None ends the run."""


class NumpyOptimizer:
    """The simulated network's optimizers, for named arrays. They need no optax."""

    def __init__(self, name: str, rate: float) -> None:
        self.wide: dict[str, Array] = {}
        """The parameters so far. Narrow formats are updated in float32, as people train them."""
        self._each: dict[str, Optimizer] = {}
        self._kind, self._rate = OPTIMIZERS[name], np.array(rate)

    def update(self, parameters: Arrays, gradients: Arrays) -> Arrays:
        """The parameters that have gradients, after one more step."""
        for name, gradient in gradients.items():
            if name not in self.wide:
                self.wide[name] = array_of(parameters[name]).copy()
                self._each[name] = self._kind(self.wide[name].reshape(1, -1), self._rate)
            rows = self.wide[name].reshape(1, -1), array_of(gradient).reshape(1, -1).copy()
            self._each[name].update(*rows)
        return {name: x.astype(parameters[name].dtype) for name, x in self.wide.items()}


def train(parameters: Arrays, update: Update, steps: int, observer: Observer) -> None:
    """The one loop that trains a model on JAX."""
    for step in range(steps):
        if not (gradients := observer(step, parameters)):
            return
        parameters = {**parameters, **update(parameters, gradients)}


@np.errstate(all="ignore")
def practise(program: Program, parameters: Arrays, seed: int, schedule: Schedule) -> Practice:
    adam, losses = NumpyOptimizer(schedule.optimizer, schedule.lr), []

    def observer(step: int, now: Arrays) -> Arrays | None:
        done = program.run(now, seed + step)
        losses.append(float(done.loss))
        schedule.on_step()
        return done.parameters if math.isfinite(losses[-1]) else None

    train(parameters, adam.update, schedule.steps, observer)
    ratios = {}
    for part in kernels_of(program):
        if part.leaf in adam.wide and program.leaves[part.leaf] in program.reached:
            start, end = (
                array_of(parameters[part.leaf])[part.block],
                adam.wide[part.leaf][part.block],
            )
            ratios[part.name] = update_ratio(
                *(float(np.linalg.norm(x)) for x in (end - start, start))
            )
    return Practice(tuple(losses), ratios, program.blind_loss)
