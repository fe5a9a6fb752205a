"""The shape of a traced model: its trunks, its branches and its heads.

Every layer has one main parent, the one that most directly carries the input to it: the stream
and not the residual branch, this step's input and not the recurrent state. Following main parents
back from an output gives a trunk. What is left over falls into branches in the same way.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice, takewhile
from operator import or_

from .trace import Layer, Trace

_NEGLIGIBLE = 0.01
"""A path with this share of another's signal, or of its weight in the loss, is no main one."""


@dataclass(frozen=True, eq=False)
class Route:
    """Layers in the order in which they run, each the main parent of the next."""

    layers: tuple[Layer, ...]
    trunk: bool

    @cached_property
    def body(self) -> tuple[Layer, ...]:
        """The layers before the head, which is the last with weights and what follows it.

        It is no head if it only repeats the layer before it, activation and width included.
        """
        shapes = [(x.activation.name, x.width) for x in self.layers if x.activation]
        if self.layers[-1].activation and shapes[-1:] == shapes[-2:-1]:
            return self.layers
        for position in reversed(range(len(self.layers))):
            if self.layers[position].weights:
                return self.layers[:position]
            if self.layers[position].merges:
                break
        return self.layers


@dataclass(frozen=True)
class _Reach:
    """How the input gets to a layer. The sets are bit masks."""

    sources: int
    ancestors: int
    matrices: int
    steps: int

    @property
    def length(self) -> tuple[int, int]:
        return self.matrices, self.steps


class Wiring:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.main: dict[Layer, Layer] = {}
        self.children: dict[Layer, list[Layer]] = {layer: [] for layer in trace.layers}
        self._reaches: dict[Layer, _Reach] = {}
        self._weighted: dict[Layer, Layer | None] = {}
        self._fed: dict[tuple[Layer, bool], list[Layer]] = {}
        sources: dict[str, int] = {}  # by name: a table that each step looks up is one source
        for layer in (layer for layer in trace.layers if layer.signal):
            parents = self.parents(layer)
            own = 0 if parents else sources.setdefault(layer.name, 1 << len(sources))
            self._connect(layer, parents, own)
        self.routes = tuple(self._routes())
        self.trunk = {layer for route in self.routes if route.trunk for layer in route.layers}
        self.body = {layer for route in self.routes if route.trunk for layer in route.body}

    def parents(self, layer: Layer) -> list[Layer]:
        found = (self.trace.layers[index] for index in sorted(layer.parents) if index >= 0)
        return [parent for parent in found if parent.signal]

    def depth(self, layer: Layer) -> int:
        """How many matrices lie on the way to it, its own included."""
        return self._reaches[layer].matrices

    def back_from(self, layer: Layer) -> Iterator[Layer]:
        """The layer, its main parent, that one's, and so on."""
        yield layer
        while layer in self.main:
            yield (layer := self.main[layer])

    def behind(self, layer: Layer) -> Iterator[Layer]:
        return islice(self.back_from(layer), 1, None)

    def nearest_weights(self, layer: Layer) -> Layer | None:
        """The layer itself if it has weights, else the first behind it that does."""
        return layer if layer.weights else self._weighted.get(layer)

    def fed(self, layer: Layer, through_norms: bool = False) -> list[Layer]:
        """The next layers that do something, past dropout, pooling and the like."""
        if (layer, through_norms) in self._fed:
            return self._fed[layer, through_norms]
        found, waiting, seen = [], list(self.children[layer]), set()
        while waiting:
            if (child := waiting.pop()) not in seen:
                seen.add(child)
                acts = child.weights or child.activation or child.merges
                if acts or (child.normalizes and not through_norms):
                    found.append(child)
                else:
                    waiting += self.children[child]
        self._fed[layer, through_norms] = found
        return found

    def rescaled(self, layer: Layer) -> bool:
        """Whether only norms read it, so that its own scale does not matter."""
        fed = self.fed(layer)
        return bool(fed) and all(child.normalizes and not child.stale for child in fed)

    @cached_property
    def unread(self) -> set[Layer]:
        """The layers with weights that no later weights read."""
        weighted = [layer for layer in self._reaches if layer.weights]
        read = reduce(or_, (self._reaches[layer].ancestors for layer in weighted), 0)
        return {layer for layer in weighted if not read >> layer.index & 1}

    @cached_property
    def heads(self) -> set[Layer]:
        return self.unread - self.branch_ends

    @cached_property
    def branch_ends(self) -> set[Layer]:
        """The last layer with a matrix or a scale in each branch that is added to a trunk."""
        ends = set()
        for merge in (layer for layer in self.trace.layers if layer.merges and layer in self.trunk):
            for parent in self.parents(merge):
                for layer in self.back_from(parent):
                    if layer in self.trunk:
                        break
                    if layer.using("matrix", "scale"):
                        ends.add(layer)
                        break
        return ends

    def _connect(self, layer: Layer, parents: list[Layer], sources: int) -> None:
        ancestors, matrices, steps = 0, int(bool(layer.using("matrix"))), int(any(layer.kind))
        for parent in parents:
            self.children[parent].append(layer)
            sources |= self._reaches[parent].sources
            ancestors |= self._reaches[parent].ancestors | 1 << parent.index
        if parents:
            main = self.main[layer] = self._main_of(parents)
            self._weighted[layer] = self.nearest_weights(main)
            matrices, steps = matrices + self.depth(main), steps + self._reaches[main].steps
        self._reaches[layer] = _Reach(sources, ancestors, matrices, steps)

    def _main_of(self, parents: list[Layer]) -> Layer:
        if len(parents) == 1:
            return parents[0]
        direct = self._direct([p for p in parents if p.figures["activation_std"] != 0] or parents)
        # What remains comes from separate inputs, or by equal routes as query, key and value do.
        # The deepest is the main one, unless it carries next to no signal or next to no gradient.
        floor = _NEGLIGIBLE * max(p.figures["activation_std"] for p in direct)
        strong = [p for p in direct if not p.figures["activation_std"] < floor]
        floor = _NEGLIGIBLE * max(_or_zero(p.sensitivity) for p in strong)
        strong = [p for p in strong if not p.sensitivity < floor]
        return max(strong, key=lambda p: (self.depth(p), _or_zero(p.sensitivity)))

    def _direct(self, parents: list[Layer]) -> list[Layer]:
        """Those that no other goes around, by a shorter way from the same inputs.

        A branch that takes in a further input, such as a condition, is gone around by the parent
        that it comes from.
        """
        shortest: dict[int, tuple[int, int]] = {}
        members: dict[int, int] = defaultdict(int)
        for parent in parents:
            reach = self._reaches[parent]
            shortest[reach.sources] = min(shortest.get(reach.sources, reach.length), reach.length)
            members[reach.sources] |= 1 << parent.index

        def bypassed(reach: _Reach) -> bool:
            return any(
                reach.ancestors & members[sources]
                if reach.sources & ~sources
                else way < reach.length
                for sources, way in shortest.items()
            )

        return [parent for parent in parents if not bypassed(self._reaches[parent])] or parents

    def _routes(self) -> Iterator[Route]:
        """The deepest output has the whole of its way back. The others end where they join it."""
        covered: set[Layer] = set()
        outputs = [layer for layer in reversed(self._reaches) if layer.index in self.trace.outputs]
        for last in (
            *sorted(outputs, key=lambda layer: -self.depth(layer)),
            *reversed(self._reaches),
        ):
            layers = list(takewhile(lambda x: x not in covered, self.back_from(last)))
            if layers:
                covered.update(layers)
                yield Route(tuple(layers[::-1]), trunk=last.index in self.trace.outputs)


def _or_zero(value: float) -> float:
    return 0.0 if math.isnan(value) else value
