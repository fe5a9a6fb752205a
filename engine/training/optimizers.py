"""Plain SGD and Adam, as PyTorch defines them, for parameters with a row for each copy.

`rates` has a row for each copy too, of one rate or of one for each parameter. An update is made in
place, and leaves in the gradients what it has subtracted.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..arrays import Array

_BLOCK = 1 << 16  # an update passes over its values many times, so they had better stay in cache


class Optimizer:
    """The plain one is SGD: w ← w − rate · g"""

    moments = 0
    """How many values it keeps for each parameter."""

    def __init__(self, parameters: Array, rates: Array) -> None:
        self._rates = np.asarray(rates, parameters.dtype).reshape(len(parameters), -1)
        self._state = [np.zeros_like(parameters) for _ in range(self.moments)]
        self._steps = 0

    def update(self, parameters: Array, gradients: Array) -> None:
        self._steps += 1
        rates = np.broadcast_to(self._rates, parameters.shape)
        for block in _blocks(*parameters.shape):
            self._update(*(a[block] for a in (parameters, gradients, rates, *self._state)))

    def keep(self, copies: Array) -> None:
        """Drops all but these copies."""
        self._rates, *self._state = (values[copies] for values in (self._rates, *self._state))

    def _update(self, w: Array, g: Array, rate: Array, *state: Array) -> None:
        g *= rate
        w -= g


class Adam(Optimizer):
    """w ← w − rate · m̂ / (√v̂ + ε), where m̂ and v̂ are the decaying means of g and g².

    It keeps the decaying sums m and v, and divides by the sums of their weights at the end.
    """

    moments = 2
    BETAS, EPSILON = (0.9, 0.999), 1e-8

    def _update(self, w: Array, g: Array, rate: Array, *state: Array) -> None:
        m, v = state
        m_weight, v_weight = ((1 - beta**self._steps) / (1 - beta) for beta in self.BETAS)
        m *= self.BETAS[0]
        m += g
        v *= self.BETAS[1]
        v += np.square(g, out=g)
        denominator = np.sqrt(v, out=g)
        denominator += self.EPSILON * math.sqrt(v_weight)
        direction = np.divide(m, denominator, out=g)
        direction *= math.sqrt(v_weight) / m_weight
        super()._update(w, direction, rate)


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "sgd": Optimizer}


def _blocks(rows: int, columns: int) -> Iterator[tuple[int, slice]]:
    for row in range(rows):
        for start in range(0, columns, _BLOCK):
            yield row, slice(start, start + _BLOCK)
