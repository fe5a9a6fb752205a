"""The network that `propagate` simulates, with a linear head and parameters that can be trained."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from ..arrays import Array, Shape
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network.architecture import kernels_in, residuals_in
from ..network.operations import Backward, Chain, Dense, Operation, Result, Scope, WeightGradient
from ..network.precision import FORMATS
from ..schemes.scheme import Scheme
from ..simulation.draws import Draws, stream


@dataclass(frozen=True)
class Head:
    """logits = multiplier · (the mean of x over the positions) W"""

    dense: Dense
    multiplier: float = 1.0

    def __call__(self, x: Array, scope: Scope) -> Result:
        rows = x.reshape(len(x), -1, x.shape[-1])
        share = self.multiplier / rows.shape[1]
        logits, dense_backward = self.dense(scope.store(share * rows.sum(1)), scope)

        def backward(dy: Array) -> Array:
            each = scope.store(share * dense_backward(dy))
            return np.repeat(each, rows.shape[1], axis=0).reshape(x.shape)

        return logits, backward


class Classifier:
    """Copies of one network, which start alike and share their batches and numpy calls.

    `parameters` and `gradients` have a row for each copy, so an optimizer sees one flat array. In a
    16-bit format the parameters stay in float32 and are rounded for use, as in mixed precision.
    """

    def __init__(
        self,
        experiment: Experiment,
        scheme: Scheme | None,
        seed: int,
        classes: int,
        copies: int = 1,
        biased: bool = False,
    ) -> None:
        """Without a scheme, it is the head alone. If `biased`, a bias that is not drawn is zero."""
        network = experiment.network
        self.layers: list[Operation] = network.layers if scheme else []
        self.head = Head(Dense(Kernel((network.widths[len(self.layers)], classes))))
        self.format = FORMATS[experiment.dtype]
        self.masks = stream(seed, "dropout")

        matrices = _drawn(experiment, scheme, seed) if scheme else []
        if biased:
            matrices = [(w, np.zeros_like(w[0]) if b is None else b) for w, b in matrices]
        kernel = self.head.dense.kernel
        head = stream(seed, "head").standard_normal(kernel.shape) / math.sqrt(kernel.fan_in)
        matrices.append((self.format.store(head), None))
        gates = sum(not r.scale for layer in self.layers for r in residuals_in(layer))

        self.shapes = [(w.shape, bias is not None) for w, bias in matrices]
        """Each matrix's shape and whether it has a bias, in the order of use. The head is last."""
        parts = [part for matrix in matrices for part in matrix if part is not None]
        start = np.concatenate([*parts, np.zeros(gates, self.format.arithmetic)], axis=None)
        self._hold(np.tile(start, (copies, 1)))

    def keep(self, copies: Array) -> None:
        """Drops all but these copies."""
        self._hold(self.parameters[copies])

    def _hold(self, parameters: Array) -> None:
        self.parameters, self.gradients = parameters, np.zeros_like(parameters)
        self.matrices, self.gates = self._split(self.parameters)
        self.matrix_gradients, self.gate_gradients = self._split(self.gradients)

    def _split(self, flat: Array) -> tuple[list[tuple[Array, Array | None]], Array]:
        """Views of each matrix with its bias, and of the scales of branches that start at zero."""
        sizes = (math.prod(shape) + (shape[-1] if biased else 0) for shape, biased in self.shapes)
        ends = list(accumulate(sizes, initial=0))
        matrices = []
        for (shape, biased), (start, stop) in zip(self.shapes, pairwise(ends), strict=True):
            middle = start + math.prod(shape)
            weights = flat[:, start:middle].reshape(len(flat), *shape)
            matrices.append((weights, flat[:, None, middle:stop] if biased else None))
        return matrices, flat[:, ends[-1] :].T

    def per_matrix(self, weights: Sequence[float], others: float) -> Array:
        """A value for each parameter, such as a rate: one for each matrix, and one for the rest."""
        values = np.full_like(self.parameters[:1], others)
        for (matrix, _), value in zip(self._split(values)[0], weights, strict=True):
            matrix[...] = value
        return values

    def outputs(self, x: Array) -> Iterator[Array]:
        """Each layer's output and then the logits, without dropout, for one copy after another."""
        scope, h = _Pass(self, training=False), self._shared(x)
        for layer in (*self.layers, self.head):
            h = layer(h, scope)[0]
            yield h

    def features(self, x: Array) -> tuple[Array, Backward]:
        """The last layer's output without dropout, and a backward pass that sets no `gradients`."""
        return Chain(tuple(self.layers))(self._shared(x), _Pass(self, training=False))

    def logits(self, x: Array) -> Array:
        """`copies, batch, classes`, without dropout."""
        for h in self.outputs(x):  # noqa: B007  (each output is let go before the next but one)
            pass
        return h.reshape(-1, len(x), h.shape[-1])

    def differentiate(self, x: Array, labels: Array) -> Array:
        """Sets `gradients`, and returns each copy's loss."""
        scope = _Pass(self, training=True)
        logits, backward = Chain((*self.layers, self.head))(self._shared(x), scope)
        losses, gradient = cross_entropy(logits.reshape(-1, len(x), logits.shape[-1]), labels)
        backward(scope.store(gradient.reshape(logits.shape)))
        if self.format.rounds:
            self.gradients[...] = self.format.store(self.gradients)
        return losses

    def _shared(self, x: Array) -> Array:
        return np.concatenate([self.format.store(x)] * len(self.parameters))


def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    """The mean of −log softmax(logits)[label] over each copy's batch, and its gradient."""
    examples = np.arange(len(labels))
    shifted = logits - logits.max(-1, keepdims=True)
    gradient = np.exp(shifted)
    total = gradient.sum(-1, keepdims=True)
    losses = (np.log(total[..., 0]) - shifted[:, examples, labels]).mean(-1, np.float64)
    gradient /= total
    gradient[:, examples, labels] -= 1
    return losses, gradient / len(labels)


def _drawn(experiment: Experiment, scheme: Scheme, seed: int) -> list[tuple[Array, Array | None]]:
    draws = Draws(experiment, scheme, seed)
    kernels = (kernel for layer in experiment.network.layers for kernel in kernels_in(layer))
    return [draws.parameters(kernel) for kernel in kernels]


class _Pass:
    """The operations' scope for one pass: hands out the parameters, and takes their gradients."""

    product, each = staticmethod(np.matmul), staticmethod(map)

    def __init__(self, model: Classifier, training: bool) -> None:
        self.copies: Shape = (len(model.parameters),)
        self._matrices = zip(model.matrices, model.matrix_gradients, strict=True)
        self._gates = zip(model.gates, model.gate_gradients, strict=True)
        self._masks, self._format, self._training = model.masks, model.format, training
        self._rounds = model.format.rounds

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None, WeightGradient]:
        (weights, bias), gradients = next(self._matrices)
        take = partial(_set_gradients, *gradients) if self._training else lambda x, dy, dw: None
        return self.store(weights), None if bias is None else self.store(bias), take

    def gate(self, branch: Array) -> tuple[Array, Callable[[Array], None]]:
        scales, gradient = next(self._gates)

        def take(dy: Array) -> None:
            if self._training:
                gradient[:] = np.vecdot(*(t.reshape(*self.copies, -1) for t in (dy, branch)))

        by_example = np.repeat(self.store(scales), len(branch) // len(scales))
        return by_example.reshape(-1, *[1] * (branch.ndim - 1)), take

    def keep(self, shape: Shape, probability: float) -> Array:
        if not self._training:  # the mask's mean, which turns inverted dropout off
            return np.array(probability, self._format.arithmetic)
        (copies,) = self.copies
        mask = self._masks.random((shape[0] // copies, *shape[1:])) < probability
        return np.concatenate([mask] * copies)

    def store(self, values: Array) -> Array:
        return self._format.store(values) if self._rounds else values

    def show(self, name: str, values: Array) -> None:
        """Training measures nothing inside a layer."""


def _set_gradients(
    weights: Array, bias: Array | None, x: Array, dy: Array, dw: Array | None
) -> None:
    if dw is None:
        np.matmul(x.mT, dy, out=weights)
    else:
        weights[...] = dw
    if bias is not None:
        dy.sum(-2, keepdims=True, out=bias)
