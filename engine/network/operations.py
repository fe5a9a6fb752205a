"""The operations of a network, each with its forward and its backward pass side by side.

An operation maps x to y and returns, with y, the function that maps ∂loss/∂y to ∂loss/∂x.
Tensors are `batch, …positions, channels`.

Several copies of a network can share each numpy call. Their batches then follow each other along
the batch axis, and their weights have a leading axis with an entry for each copy.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Protocol, TypeVar

import numpy as np

from ..arrays import Array, Shape
from ..kernel import Kernel
from .activations import Activation
from .windows import Piece, Windows

Backward = Callable[[Array], Array]
Result = tuple[Array, Backward]

WeightGradient = Callable[[Array, Array, Array | None], None]
"""Takes x and dy as rows, and the weights' gradient unless that is simply xᵀ dy."""

Item = TypeVar("Item")
Done = TypeVar("Done")

EPSILON = 1e-5


class Scope(Protocol):
    """What an operation needs from the run that it is part of."""

    @property
    def copies(self) -> Shape:
        """The leading axis of the weights, or () for a single network."""

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None, WeightGradient]:
        """The next weights, as `…window, in, out`, any bias, and where their gradient goes."""

    def gate(self, branch: Array) -> tuple[Array | float, Callable[[Array], None]]:
        """The scale of a branch that starts at zero, and what takes dy for the scale's gradient."""

    def keep(self, shape: Shape, probability: float) -> Array:
        """The next dropout mask."""

    def store(self, values: Array) -> Array:
        """Round a result to the run's float format."""

    def show(self, name: str, values: Array) -> None:
        """Offer an inner tensor for measurement."""

    def product(self, a: Array, b: Array) -> Array:
        """a @ b, perhaps on several cores."""

    def each(self, work: Callable[[Item], Done], items: Sequence[Item]) -> Iterable[Done]:
        """map(work, items), perhaps on several cores."""


class Operation(Protocol):
    def __call__(self, x: Array, scope: Scope) -> Result: ...


@dataclass(frozen=True)
class Dense:
    """y = x W + b"""

    kernel: Kernel

    def __call__(self, x: Array, scope: Scope) -> Result:
        w, bias, weight_gradient = scope.parameters(self.kernel)
        rows = x.reshape(*scope.copies, -1, x.shape[-1])
        y = scope.product(rows, w) if bias is None else scope.product(rows, w) + bias

        def backward(dy: Array) -> Array:
            dy = dy.reshape(*rows.shape[:-1], -1)
            weight_gradient(rows, dy, None)
            return scope.store(scope.product(dy, w.mT)).reshape(x.shape)

        return scope.store(y).reshape(*x.shape[:-1], -1), backward


@dataclass(frozen=True)
class Convolution:
    """y[p] = Σₜ x[p + t − centre] W[t] + b, with stride 1 and zeros beyond the border.

    With each position's window of x as a row, that is one matrix product. So is the backward pass,
    on the windows of dy and with the taps t in reverse.
    """

    kernel: Kernel

    def __call__(self, x: Array, scope: Scope) -> Result:
        w, bias, weight_gradient = scope.parameters(self.kernel)
        window, inputs, outputs = self.kernel.window, *w.shape[-2:]
        copies, shape = scope.copies, x.shape
        taps = w.reshape(*copies, -1, inputs, outputs)
        x = x.reshape(*copies, -1, *shape[1:])

        def rows(values: Array) -> Array:
            return values.reshape(*copies, -1, values.shape[-1])

        x_windows = Windows(x, window, tuple((k - 1) // 2 for k in window))
        y = np.empty((*x.shape[:-1], outputs), x.dtype)

        def forward(piece: Piece) -> None:
            y[piece] = (x_windows.rows(piece) @ rows(taps)).reshape(y[piece].shape)

        list(scope.each(forward, x_windows.pieces(outputs)))

        def backward(dy: Array) -> Array:
            dy, dx = dy.reshape(*x.shape[:-1], outputs), np.empty(x.shape, x.dtype)
            dy_windows = Windows(dy, window, tuple(k // 2 for k in window))
            reverse = rows(taps[..., ::-1, :, :].mT)

            def share_of_dw(piece: Piece) -> Array:
                under = dy_windows.rows(piece)
                dx[piece] = (under @ reverse).reshape(dx[piece].shape)
                return np.asarray(under.mT @ rows(x[piece]))

            dw = reduce(iadd, scope.each(share_of_dw, dy_windows.pieces(inputs)))
            dw = dw.reshape(*copies, -1, outputs, inputs)[..., ::-1, :, :].mT.reshape(w.shape)
            weight_gradient(rows(x), rows(dy), dw)
            return scope.store(dx).reshape(shape)

        biased = y if bias is None else rows(y) + bias
        return scope.store(biased).reshape(*shape[:-1], -1), backward


@dataclass(frozen=True)
class Activate:
    """y = f(x)"""

    activation: Activation

    def __call__(self, x: Array, scope: Scope) -> Result:
        y, slope = self.activation(x)
        y = scope.store(y)
        scope.show("preactivation", x)
        scope.show("activated", y)
        return y, lambda dy: scope.store(dy * slope)


@dataclass(frozen=True)
class Norm:
    """y = (x − mean) / √(variance + ε), in training mode and with a scale of 1.

    `batch` takes each channel's statistics over the batch and the positions. `layer` takes each
    position's over the channels, and so does `rms`, which leaves the mean in.
    """

    kind: str

    def __call__(self, x: Array, scope: Scope) -> Result:
        shape, rows = x.shape, x.reshape(*scope.copies, -1, x.shape[-1])
        axis = -2 if self.kind == "batch" else -1

        def mean(values: Array) -> Array:
            return np.asarray(values.mean(axis, keepdims=True))

        def centred(values: Array) -> Array:
            return values if self.kind == "rms" else values - mean(values)

        deviation = centred(rows)
        spread = np.sqrt(mean(deviation**2) + EPSILON)
        if np.isinf(spread).any():  # the squares overflowed, though the values may be fine
            unit = np.maximum(np.abs(deviation).max(axis, keepdims=True), 1)
            careful = unit * np.sqrt(mean((deviation / unit) ** 2) + EPSILON / unit**2)
            spread = np.where(np.isinf(spread), careful, spread)
        y = deviation / spread

        def backward(dy: Array) -> Array:
            dy = dy.reshape(y.shape)
            # The mean and the variance depend on x too.
            return scope.store((centred(dy) - y * mean(dy * y)) / spread).reshape(shape)

        return scope.store(y).reshape(shape), backward


@dataclass(frozen=True)
class Dropout:
    """Inverted dropout: what is kept grows by 1 / (1 − rate), so the mean stays."""

    rate: float

    def __call__(self, x: Array, scope: Scope) -> Result:
        kept = scope.keep(x.shape, 1 - self.rate)

        def drop(values: Array) -> Array:
            return scope.store(values * kept / (1 - self.rate))

        return drop(x), drop


@dataclass(frozen=True)
class Attention:
    """Causal self-attention before its output projection: softmax(Q Kᵀ / √d) V for each head."""

    projection: Dense
    heads: int

    def __call__(self, x: Array, scope: Scope) -> Result:
        batch, tokens, width = x.shape
        scale = 1 / math.sqrt(width // self.heads)

        def split(values: Array) -> Array:
            return values.reshape(batch, tokens, self.heads, -1).swapaxes(1, 2)

        def join(values: Array) -> Array:
            return scope.store(values.swapaxes(1, 2).reshape(x.shape))

        projected, backwards = zip(*(self.projection(x, scope) for _ in "qkv"), strict=True)
        q, k, v = map(split, projected)
        scores = np.where(np.tri(tokens, dtype=bool), q @ k.mT * scale, -np.inf)
        p = np.exp(scores - scores.max(-1, keepdims=True))
        p = scope.store(p / p.sum(-1, keepdims=True))
        scope.show("attention", p)

        def backward(dy: Array) -> Array:
            dp = split(dy) @ v.mT
            dscores = p * (dp - (dp * p).sum(-1, keepdims=True)) * scale
            gradients = dscores @ k, dscores.mT @ q, p.mT @ split(dy)
            dq, dk, dv = (back(join(g)) for back, g in zip(backwards, gradients, strict=True))
            return scope.store(dq + dk + dv)

        return join(p @ v), backward


@dataclass(frozen=True)
class Residual:
    """y = x + scale · branch(x). A scale of 0 is a parameter, or the branch could never learn."""

    branch: Operation
    scale: float

    def __call__(self, x: Array, scope: Scope) -> Result:
        added, branch_backward = self.branch(x, scope)
        scale, scale_gradient = (self.scale, None) if self.scale else scope.gate(added)

        def backward(dy: Array) -> Array:
            if scale_gradient:
                scale_gradient(dy)
            return scope.store(dy + branch_backward(scope.store(scale * dy)))

        return scope.store(x + scale * added), backward


@dataclass(frozen=True)
class Chain:
    """One operation after another."""

    steps: tuple[Operation, ...]

    def __call__(self, x: Array, scope: Scope) -> Result:
        backwards = []
        for step in self.steps:
            x, step_backward = step(x, scope)
            backwards.append(step_backward)

        def backward(dy: Array) -> Array:
            for step_backward in reversed(backwards):
                dy = step_backward(dy)
            return dy

        return x, backward
