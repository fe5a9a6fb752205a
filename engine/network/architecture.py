"""A network: the settings that shape it, and the operations that they compose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..arrays import Shape
from ..kernel import Kernel
from .activations import Activation
from .operations import (
    Activate,
    Attention,
    Chain,
    Convolution,
    Dense,
    Dropout,
    Norm,
    Operation,
    Residual,
)

FEED_FORWARD = 4


@dataclass(frozen=True)
class Network:
    kernel: Kernel
    """The first layer's. Later layers repeat it with as many inputs as outputs."""
    depth: int
    activation: Activation
    norm: str
    norm_position: str
    residual: str
    dropout: float
    arch: str
    heads: int | None
    positions: Shape
    """A convolution's spatial size, a transformer's tokens, and () for a dense stack."""

    @property
    def width(self) -> int:
        return self.kernel.outputs

    @property
    def inner_kernel(self) -> Kernel:
        return self.kernel.with_channels(self.width, self.width)

    @property
    def transformer(self) -> bool:
        return self.arch == "transformer"

    @property
    def projects(self) -> bool:
        """Whether the first layer only changes the width, since no skip connection can."""
        return self.residual != "none" and self.kernel.inputs != self.width

    @property
    def normalized_stream(self) -> bool:
        """Whether each block adds a term of fixed size, so that the std grows as √depth."""
        return self.residual != "none" and self.norm != "none" and self.norm_position == "pre"

    @property
    def branch_scale(self) -> float:
        branches = 2 * self.depth if self.transformer else max(1, self.depth - self.projects)
        return {"scaled": 1 / math.sqrt(branches), "zero": 0.0}.get(self.residual, 1.0)

    @cached_property
    def layers(self) -> list[Operation]:
        """Layer 1 onwards."""
        first = _linear(self.kernel) if self.projects else self._layer(self.kernel)
        return [first] + [self._layer(self.inner_kernel)] * (self.depth - 1)

    @property
    def kernels(self) -> list[Kernel]:
        """Each distinct kernel that a scheme has to fill."""
        return list(dict.fromkeys(k for layer in self.layers[:2] for k in kernels_in(layer)))

    def _layer(self, kernel: Kernel) -> Operation:
        linear = _linear(kernel)
        f: list[Operation] = [Activate(self.activation)]
        f += [Dropout(self.dropout)] if self.dropout else []
        if self.heads:
            wide = FEED_FORWARD * self.width
            up, down = (
                kernel.with_channels(self.width, wide),
                kernel.with_channels(wide, self.width),
            )
            attention = self._block(Attention(Dense(kernel), self.heads), linear)
            return Chain((attention, self._block(Dense(up), *f, Dense(down))))
        if self.residual != "none":
            return self._block(*f, linear)
        return Chain((linear, *self._norm("pre"), *f, *self._norm("post")))

    def _block(self, *steps: Operation) -> Operation:
        """h + s · steps(norm(h)), or norm(h + s · steps(h))."""
        branch = Chain((*self._norm("pre"), *steps))
        body = branch if self.residual == "none" else Residual(branch, self.branch_scale)
        return Chain((body, *self._norm("post")))

    def _norm(self, position: str) -> list[Operation]:
        return [Norm(self.norm)] if self.norm != "none" and self.norm_position == position else []


def _linear(kernel: Kernel) -> Operation:
    return Convolution(kernel) if kernel.window else Dense(kernel)


def leaves(operation: Operation) -> Iterator[Operation]:
    """The operations that do arithmetic of their own, in the order in which they run."""
    match operation:
        case Chain(steps):
            for step in steps:
                yield from leaves(step)
        case Residual(branch):
            yield from leaves(branch)
        case Attention(projection):
            yield from (projection, projection, projection, operation)
        case _:
            yield operation


def kernels_in(operation: Operation) -> list[Kernel]:
    return [op.kernel for op in leaves(operation) if isinstance(op, Dense | Convolution)]
