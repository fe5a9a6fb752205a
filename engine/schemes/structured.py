"""Distributions in which a weight depends on its position, so each holds its kernel's shape.

Shapes are in the engine's order: `…window, in, out`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Shape
from .distributions import Distribution


@dataclass(frozen=True)
class Structured(Distribution):
    shape: Shape
    gain: float

    def scaled(self, gain: float) -> Distribution:
        return replace(self, gain=gain * self.gain)

    @property
    def centre(self) -> Shape:
        """The middle of a convolution's window. Of two middles it is the first."""
        return tuple((size - 1) // 2 for size in self.shape[:-2])

    def _share(self, count: int) -> float:
        size = math.prod(self.shape)
        return count / size if size else 0.0


@dataclass(frozen=True)
class Orthogonal(Structured):
    """Uniform over the matrices with orthonormal rows or columns, whichever are fewer.

    The columns run along `column_axis`; every other axis is flattened into the rows.
    """

    column_axis: int = -1
    name = "orthogonal"

    @property
    def matrix(self) -> tuple[int, int]:
        others = list(self.shape)
        columns = others.pop(self.column_axis)
        return math.prod(others), columns

    @property
    def std(self) -> float:
        return abs(self.gain) / math.sqrt(max(1, *self.matrix))

    @property
    def bounds(self) -> tuple[float, float]:
        return -abs(self.gain), abs(self.gain)

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        rows, columns = self.matrix
        q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
        # QR picks its signs by convention, which would bias the diagonal.
        q *= np.where(np.diagonal(r) < 0, -self.gain, self.gain)
        others = np.delete(shape, self.column_axis)
        stacked = (q if rows >= columns else q.T).reshape(*others, columns)
        return np.ascontiguousarray(np.moveaxis(stacked, -1, self.column_axis))


@dataclass(frozen=True)
class DeltaOrthogonal(Structured):
    """An orthogonal matrix at the window's centre, and zeros around it."""

    name = "delta_orthogonal"

    @property
    def std(self) -> float:
        return abs(self.gain) * math.sqrt(self._share(min(self.shape[-2:])))

    @property
    def bounds(self) -> tuple[float, float]:
        return -abs(self.gain), abs(self.gain)

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        weights = np.zeros(shape)
        weights[self.centre] = Orthogonal(shape[-2:], self.gain).draw(rng, shape[-2:])
        return weights


@dataclass(frozen=True)
class Mirrored(Structured):
    """[[U, −U], [−U, U]] for an orthogonal U, at the window's centre.

    Units come in pairs, a and −a, and relu(a) − relu(−a) = a, so a stack of these is linear. Of an
    odd width, the spare output copies the first and the spare input has weight 0. That keeps the
    stack linear, and leaves the spare unit alive to learn.
    """

    paired_inputs: bool = True
    """Data does not come in pairs, so a first layer is [U, −U]."""
    name = "mirrored"

    @property
    def signs(self) -> list[list[int]]:
        """Those of U's copies. The third column is for a spare output."""
        return [[1, -1, 1], [-1, 1, -1]][: 1 + self.paired_inputs]

    @property
    def block(self) -> Orthogonal:
        """U, with He's variance."""
        rows, columns = self.shape[-2] // len(self.signs), self.shape[-1] // 2
        variance = 2 / (len(self.signs) * rows)
        return Orthogonal((rows, columns), self.gain * math.sqrt(variance * max(rows, columns)))

    @property
    def std(self) -> float:
        return abs(self.gain) * math.sqrt(self._share(2 * self.shape[-1]))

    @property
    def bounds(self) -> tuple[float, float]:
        return self.block.bounds

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        matrix = np.kron(self.signs, self.block.draw(rng, self.block.shape))
        weights = np.zeros(shape)
        weights[self.centre][: len(matrix)] = matrix[:, : shape[-1]]
        return weights


@dataclass(frozen=True)
class Identity(Structured):
    """Each group's channels passed straight through, at the window's centre."""

    groups: int = 1
    name = "identity"
    random = False

    @property
    def centre(self) -> Shape:
        """Of two middles, PyTorch's dirac takes the second."""
        return tuple(size // 2 for size in self.shape[:-2])

    @property
    def _diagonal(self) -> int:
        return min(self.shape[-2], self.shape[-1] // self.groups)

    @property
    def _density(self) -> float:
        return self._share(self.groups * self._diagonal)

    @property
    def mean(self) -> float:
        return self.gain * self._density

    @property
    def std(self) -> float:
        return abs(self.gain) * math.sqrt(self._density * (1 - self._density))

    @property
    def bounds(self) -> tuple[float, float]:
        values = (self.gain,) if self._density == 1 else (self.gain, 0.0)
        return min(values), max(values)

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        weights = np.zeros(shape)
        block = self.gain * np.eye(shape[-2], shape[-1] // self.groups)
        weights[self.centre] = np.tile(block, self.groups)
        return weights


@dataclass(frozen=True)
class Sparse(Structured):
    """Normal weights of std `gain`, with the same number set to zero for every input."""

    sparsity: float
    name = "sparse"

    @property
    def zeros(self) -> int:
        return math.ceil(self.sparsity * self.shape[-1])

    @property
    def std(self) -> float:
        return abs(self.gain) * math.sqrt(1 - self._share(self.zeros * self.shape[0]))

    def draw(self, rng: "np.random.Generator", shape: Shape) -> Array:
        weights = rng.standard_normal(shape) * self.gain
        weights[:, : self.zeros] = 0
        return rng.permuted(weights, axis=1, out=weights)
