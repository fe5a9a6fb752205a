"""The operations of a network, each with its forward and its backward pass side by side.

An operation maps x to y and returns, with y, the function that maps ∂loss/∂y to ∂loss/∂x.
Tensors are `batch, …positions, channels`.

Several copies of a network can share each numpy call. Their batches then follow each other along
the batch axis, and their weights have a leading axis with an entry for each copy.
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

WeightGradient = Callable[[int, Array, Array], None]
"""Takes a tap's number, x and dy. The gradient of that tap's matrix is xᵀ dy."""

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


class Operation(Protocol):
    def __call__(self, x: Array, scope: Scope) -> Result: ...


@dataclass(frozen=True)
class Dense:
    """y = x W + b"""

    kernel: Kernel

    def __call__(self, x: Array, scope: Scope) -> Result:
        w, bias, weight_gradient = scope.parameters(self.kernel)
        rows = x.reshape(*scope.copies, -1, x.shape[-1])
        y = rows @ w if bias is None else rows @ w + bias

        def backward(dy: Array) -> Array:
            dy = dy.reshape(*rows.shape[:-1], -1)
            weight_gradient(0, rows, dy)
            return scope.store(dy @ w.mT).reshape(x.shape)

        return scope.store(y).reshape(*x.shape[:-1], -1), backward


@dataclass(frozen=True)
class Convolution:
    """y[p] = Σₜ x[p + t − centre] W[t] + b, with stride 1 and zeros beyond the border.

    With the padded tensor flattened to rows, moving by a tap t is moving by a fixed number of
    rows, in any number of dimensions. So each tap is one matrix product on a contiguous slice.
    """

    kernel: Kernel

    def __call__(self, x: Array, scope: Scope) -> Result:
        w, bias, weight_gradient = scope.parameters(self.kernel)
        window, spatial = self.kernel.window, x.shape[1:-1]
        grid = (len(x), *(n + k - 1 for n, k in zip(spatial, window, strict=True)))
        corner, centre = [0] * len(window), [(k - 1) // 2 for k in window]
        shifts = [int(np.ravel_multi_index(tap, grid[1:])) for tap in np.ndindex(window)]
        taps = np.moveaxis(w.reshape(*scope.copies, -1, *w.shape[-2:]), -3, 0)
        count = math.prod(grid) // math.prod(scope.copies)
        n = count - shifts[-1]

        def place(rows: Array, start: list[int]) -> Array:
            where = (slice(s, s + size) for s, size in zip(start, spatial, strict=True))
            return rows.reshape(*grid, -1)[:, *where]

        def padded(values: Array, start: list[int]) -> Array:
            rows = np.zeros((*scope.copies, count, values.shape[-1]), values.dtype)
            place(rows, start)[...] = values
            return rows

        x_rows = padded(x, centre)
        y_rows = np.zeros((*scope.copies, count, w.shape[-1]), x.dtype)
        for shift, tap in zip(shifts, taps, strict=True):
            y_rows[..., :n, :] += x_rows[..., shift : shift + n, :] @ tap
        y = place(y_rows if bias is None else y_rows + bias, corner).copy()

        def backward(dy: Array) -> Array:
            dy_rows, dx_rows = padded(dy, corner)[..., :n, :], np.zeros_like(x_rows)
            for number, (shift, tap) in enumerate(zip(shifts, taps, strict=True)):
                weight_gradient(number, x_rows[..., shift : shift + n, :], dy_rows)
                dx_rows[..., shift : shift + n, :] += dy_rows @ tap.mT
            return scope.store(place(dx_rows, centre).copy())

        return scope.store(y), backward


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
            spread = unit * np.sqrt(mean((deviation / unit) ** 2) + EPSILON / unit**2)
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
