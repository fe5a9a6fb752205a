"""A pass as a flat list of nodes, with what is known of each value before anything runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ....arrays import Array, Shape
from ...common.kernels import array_of
from .primitives import RESHAPES

INPUTS = -1
"""Stands in a Place for the equation that the jaxpr's own inputs would come from."""

Place = tuple[int, ...]
"""The positions of an equation and of those around it, outermost first, and then of its result."""


class Part(NamedTuple):
    """A parameter, or one block's slice of a stacked one."""

    leaf: str
    block: tuple[int, ...] = ()

    @property
    def suffix(self) -> str:
        return "".join(f"[{index}]" for index in self.block)

    @property
    def name(self) -> str:
        return self.leaf + self.suffix


@dataclass(eq=False)
class Value:
    """An array that a node reads or makes."""

    shape: Shape
    dtype: Any
    place: Place = ()
    """Where a pass can watch it; empty if nowhere."""
    steps: tuple[int, ...] = ()
    """Which step of each scan around it makes it."""
    lengths: tuple[int, ...] = ()
    """The length of each of those scans."""
    maker: "Node | None" = None
    readers: list["Node"] = field(default_factory=list)
    sources: frozenset[str] = frozenset()
    """What it depends on: `input`, `state`, `chance`, or a recurrence's `carry`."""
    constant: float | None = None
    """The one number that fills it, if that is known."""
    parts: frozenset[Part] = frozenset()
    """The parameters that it is made of, as long as it has not met the input."""
    direct: bool = True
    """Whether it holds their very values."""
    axes: tuple[int | None, ...] = ()
    """Where each axis of those parameters lies in it."""
    batch: int | None = None
    channel: int | None = None

    @property
    def signal(self) -> bool:
        return "input" in self.sources

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def real(self) -> bool:
        return self.dtype is not None and bool(jnp.issubdtype(self.dtype, jnp.floating))

    def zeros(self) -> Array:
        """Zeros for all that its place holds, which inside a scan is a value for each step."""
        return np.zeros((*self.lengths, *self.shape), self.dtype)

    def among(self, watched: Mapping[Place, Any]) -> Array:
        """Its own numbers, out of those that a pass has left at each place."""
        return array_of(np.asarray(watched[self.place])[self.steps])

    def unmoved(self) -> "Value":
        """The value that it is a reshaping of."""
        value = self
        while value.maker and value.maker.name in RESHAPES:
            value = value.maker.inputs[0]
        return value


@dataclass(eq=False)
class Node:
    """One operation."""

    name: str
    params: Mapping[str, Any]
    inputs: list[Value]
    scope: str = ""
    """The named scopes around it, joined by dots."""
    function: str = ""
    """The activation of jax.nn that it is a step of."""
    outputs: list[Value] = field(default_factory=list)
    body: list["Node"] = field(default_factory=list)
    """What happens inside it, if it stays whole."""
    results: list[Value] = field(default_factory=list)
    """What its body returns."""

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def within(self) -> Iterator["Node"]:
        """Itself, and all that is inside it."""
        yield self
        for node in self.body:
            yield from node.within()


def needed(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Node]:
    """The operations that lead to these values. It tells each value which of them read it."""
    live, kept = set(outputs), []
    for node in reversed(nodes):
        if not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            kept.append(node)
    for node in reversed(kept):
        for value in dict.fromkeys(node.inputs):
            value.readers.append(node)
    return kept[::-1]


def reached(nodes: Sequence[Node], starts: Sequence[Value]) -> set[Value]:
    """The values that a backward pass from these gives a gradient."""
    found = set(starts)
    for node in reversed(nodes):
        if node.name != "stop_gradient" and not found.isdisjoint(node.outputs):
            found.update(v for v in node.inputs if jnp.issubdtype(v.dtype, jnp.inexact))
    return found
