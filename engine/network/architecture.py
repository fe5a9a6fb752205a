"""A network: the settings that shape it, and the operations that they compose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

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
    """The first layer's. Without `sizes`, later layers repeat it with as many inputs as outputs."""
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
    sizes: Shape = ()
    """Where each layer has a width of its own: the input's, then each layer's."""

    @cached_property
    def widths(self) -> Shape:
        """The units or channels of each layer's output, from layer 0."""
        return self.sizes or (self.kernel.inputs, *(self.width,) * self.depth)

    @property
    def width(self) -> int:
        """The first layer's, which the others share unless there are `sizes`."""
        return self.kernel.outputs

    @property
    def inner_kernel(self) -> Kernel:
        """The second layer's."""
        return self.kernel.with_channels(self.width, self.widths[:3][-1])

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

    @cached_property
    def branch_scale(self) -> float:
        skips = sum(inputs == outputs for inputs, outputs in pairwise(self.widths))
        branches = 2 * skips if self.transformer else max(1, skips)
        return {"scaled": 1 / math.sqrt(branches), "zero": 0.0}.get(self.residual, 1.0)

    @cached_property
    def layers(self) -> list[Operation]:
        """Layer 1 onwards."""
        first, *later = self.distinct_layers
        pairs = list(pairwise(self.widths[1:]))
        by_widths = dict(zip(dict.fromkeys(pairs), later, strict=True))
        return [first, *(by_widths[pair] for pair in pairs)]

    @cached_property
    def distinct_layers(self) -> list[Operation]:
        """The first layer, then one of each shape that the later ones have."""
        plain = self.residual == "none" and not self.transformer
        kernel = replace(self.kernel, reads_input=plain or self.projects)
        first = _linear(kernel) if self.projects else self._layer(kernel)
        pairs = dict.fromkeys(pairwise(self.widths[1:]))
        return [first, *(self._layer(kernel.with_channels(*pair)) for pair in pairs)]

    @property
    def kernels(self) -> list[Kernel]:
        """Each distinct kernel that a scheme has to fill."""
        return list(dict.fromkeys(k for layer in self.distinct_layers for k in kernels_in(layer)))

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
            return self._block(*f, linear, skip=kernel.inputs == kernel.outputs)
        return Chain((linear, *self._norm("pre"), *f, *self._norm("post")))

    def _block(self, *steps: Operation, skip: bool = True) -> Operation:
        """h + s · steps(norm(h)), or norm(h + s · steps(h))."""
        branch = Chain((*self._norm("pre"), *steps))
        body = Residual(branch, self.branch_scale) if skip and self.residual != "none" else branch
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


def residuals_in(operation: Operation) -> Iterator[Residual]:
    if isinstance(operation, Residual):
        yield operation
    for step in operation.steps if isinstance(operation, Chain) else ():
        yield from residuals_in(step)


def kernels_in(operation: Operation) -> list[Kernel]:
    return [op.kernel for op in leaves(operation) if isinstance(op, Dense | Convolution)]
