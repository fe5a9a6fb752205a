"""The operations of a network, each with its forward and its backward pass side by side.

An operation maps x to y and returns, with y, the function that maps ∂loss/∂y to ∂loss/∂x.
Tensors are `batch, …positions, channels`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Array, Shape
from ..kernel import Kernel
from .activations import Activation

Backward = Callable[[Array], Array]
Result = tuple[Array, Backward]

EPSILON = 1e-5


class Scope(Protocol):
    """What an operation needs from the run that it is part of."""

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None]:
        """The next weights, as `…window, in, out`, and their bias if there is one."""

    def keep(self, shape: Shape, probability: float) -> Array:
        """The next dropout mask."""

    def store(self, values: Array) -> Array:
        """Round a result to the run's float format."""

    def show(self, name: str, values: Array) -> None:
        """Offer an inner tensor for measurement."""

    def weight_gradient(self, x: Array, dy: Array) -> None:
        """Offer xᵀ dy, the gradient of a matrix of weights, for measurement."""


class Operation(Protocol):
    def __call__(self, x: Array, scope: Scope) -> Result: ...


@dataclass(frozen=True)
class Dense:
    """y = x W + b"""

    kernel: Kernel

    def __call__(self, x: Array, scope: Scope) -> Result:
        w, bias = scope.parameters(self.kernel)
        rows = x.reshape(-1, x.shape[-1])
        y = (rows @ w).reshape(*x.shape[:-1], -1)

        def backward(dy: Array) -> Array:
            dy = dy.reshape(len(rows), -1)
            scope.weight_gradient(rows, dy)
            return scope.store(dy @ w.T).reshape(x.shape)

        return scope.store(y if bias is None else y + bias), backward


@dataclass(frozen=True)
class Convolution:
    """y[p] = Σₜ x[p + t − centre] W[t] + b, with stride 1 and zeros beyond the border.

    With the padded tensor flattened to rows, moving by a tap t is moving by a fixed number of
    rows, in any number of dimensions. So each tap is one matrix product on a contiguous slice.
    """

    kernel: Kernel

    def __call__(self, x: Array, scope: Scope) -> Result:
        w, bias = scope.parameters(self.kernel)
        window, spatial = self.kernel.window, x.shape[1:-1]
        grid = (len(x), *(n + k - 1 for n, k in zip(spatial, window, strict=True)))
        corner, centre = [0] * len(window), [(k - 1) // 2 for k in window]
        shifts = [int(np.ravel_multi_index(tap, grid[1:])) for tap in np.ndindex(window)]
        taps = w.reshape(-1, *w.shape[-2:])
        n = math.prod(grid) - shifts[-1]

        def place(rows: Array, start: list[int]) -> Array:
            where = (slice(s, s + size) for s, size in zip(start, spatial, strict=True))
            return rows.reshape(*grid, -1)[:, *where]

        def padded(values: Array, start: list[int]) -> Array:
            rows = np.zeros((math.prod(grid), values.shape[-1]), values.dtype)
            place(rows, start)[...] = values
            return rows

        x_rows = padded(x, centre)
        y_rows = np.zeros((len(x_rows), w.shape[-1]), x.dtype)
        for shift, tap in zip(shifts, taps, strict=True):
            y_rows[:n] += x_rows[shift : shift + n] @ tap
        y = place(y_rows, corner).copy()

        def backward(dy: Array) -> Array:
            dy_rows, dx_rows = padded(dy, corner)[:n], np.zeros_like(x_rows)
            for shift, tap in zip(shifts, taps, strict=True):
                scope.weight_gradient(x_rows[shift : shift + n], dy_rows)
                dx_rows[shift : shift + n] += dy_rows @ tap.T
            return scope.store(place(dx_rows, centre).copy())

        return scope.store(y if bias is None else y + bias), backward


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
        axes = tuple(range(x.ndim - 1)) if self.kind == "batch" else -1

        def mean(values: Array) -> Array:
            return np.asarray(values.mean(axes, keepdims=True))

        def centred(values: Array) -> Array:
            return values if self.kind == "rms" else values - mean(values)

        deviation = centred(x)
        spread = np.sqrt(mean(deviation**2) + EPSILON)
        if np.isinf(spread).any():  # the squares overflowed, though the values may be fine
            unit = np.maximum(np.abs(deviation).max(axes, keepdims=True), 1)
            spread = unit * np.sqrt(mean((deviation / unit) ** 2) + EPSILON / unit**2)
        y = deviation / spread

        def backward(dy: Array) -> Array:
            # The mean and the variance depend on x too.
            return scope.store((centred(dy) - y * mean(dy * y)) / spread)

        return scope.store(y), backward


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
    """y = x + scale · branch(x)"""

    branch: Operation
    scale: float

    def __call__(self, x: Array, scope: Scope) -> Result:
        added, branch_backward = self.branch(x, scope)

        def backward(dy: Array) -> Array:
            return scope.store(dy + branch_backward(scope.store(self.scale * dy)))

        return scope.store(x + self.scale * added), backward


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
