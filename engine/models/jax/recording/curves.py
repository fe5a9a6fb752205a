"""Runs each value-by-value primitive of a graph on `PROBE`, which gives its result a curve."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache

from ....arrays import Array
from ....network.profile import PROBE, Profile
from ...common.nonlinearities import profile_of
from .graph import Node, Part, Value
from .primitives import ADDITIONS, POINTWISE, PRODUCTS, RESHAPES, computed

_BENDS = {"tanh": "tanh", "logistic": "sigmoid", "sin": "sin"}
_BENDS |= dict.fromkeys(("erf", "erfc", "max", "min", "clamp", "select_n", "log1p"), "")
"""The primitives that make a curve an activation, as a square or a logarithm does not, each with
the name that it has by itself."""
_STRAIGHT = {*ADDITIONS, *RESHAPES, "sub", "mul", "div", "neg"}
"""The primitives that only scale or shift, where the other operand is a number."""


@dataclass(frozen=True, eq=False)
class GraphCurve:
    root: Value
    values: Array
    names: frozenset[str] = frozenset()
    """The names of the functions that have shaped it."""
    bent: bool = False
    parts: frozenset[Part] = frozenset()
    """Its learned slopes."""

    def profile(self, otherwise: str) -> Profile | None:
        name = min(self.names) if len(self.names) == 1 else ""
        return profile_of(name or otherwise, self.values.tobytes())


class GraphCurves:
    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Collection[Value],
        mean_of: Callable[[Part], float],
    ) -> None:
        self._curves: dict[Value, GraphCurve] = {}
        self._shaping: set[Node] = set()
        self._outputs, self._mean_of = outputs, mean_of
        self._continues = cache(self._only_continues)
        for node in nodes:
            self._extend(node)

    def of(self, value: Value) -> GraphCurve | None:
        return self._curves.get(value)

    def activation(self, node: Node) -> GraphCurve | None:
        """The curve, if this is the last step of an activation."""
        curve = self.of(node.output)
        last = node in self._shaping and not self._continues(node.output)
        return curve if curve and curve.bent and last and node.output.real else None

    def _only_continues(self, value: Value) -> bool:
        """Whether all that read it go on to shape the same curve."""
        return value not in self._outputs and all(
            self.of(reader.output) and (reader in self._shaping or self._continues(reader.output))
            for reader in value.readers
        )

    def _extend(self, node: Node) -> None:
        name, result = node.name, node.output
        if not result.signal or len(node.outputs) > 1:
            return
        if node.body and name.startswith("custom_"):
            for step in node.body:
                self._extend(step)
            if curve := self.of(node.results[0]):
                self._curves[result] = curve
                self._shaping.add(node)
            return
        signals = [value for value in node.inputs if value.signal]
        if name in RESHAPES and (curve := self.of(signals[0])):
            self._curves[result] = curve
        if name not in POINTWISE or not (self.of(signals[0]) or signals[0].real):
            return
        curves = {value: self.of(value) or GraphCurve(value, PROBE) for value in signals}
        first = curves[signals[0]]
        if any(curve.root is not first.root for curve in curves.values()):
            return
        others = [value for value in node.inputs if not value.signal]
        slopes = frozenset(part for value in others for part in value.parts)
        if slopes and not self._is_slope(node, first.root):
            return
        numbers = {value: self._number(value) for value in others}
        if None in numbers.values():
            return
        operands = [curves[x].values if x.signal else numbers[x] for x in node.inputs]
        shapes = bool(node.function) or name not in _STRAIGHT or len(signals) > 1
        shapes |= any(reader.name in PRODUCTS for reader in result.readers)  # as in relu(x) · 1.7
        if shapes:
            self._shaping.add(node)
        own = [node.function or _BENDS.get(name, "")] * shapes
        self._curves[result] = GraphCurve(
            first.root,
            computed(name, node.params, operands),
            frozenset(own).union(*(curve.names for curve in curves.values())),
            bool(node.function) or name in _BENDS or any(c.bent for c in curves.values()),
            slopes.union(*(curve.parts for curve in curves.values())),
        )

    def _is_slope(self, node: Node, root: Value) -> bool:
        """Whether a parameter scales one side of a bend, as in a PReLU, and not a whole signal."""
        readers = node.output.readers
        if node.name != "mul" or len(readers) != 1:
            return False
        if readers[0].name == "select_n":
            return root in readers[0].inputs
        sides = map(self.of, readers[0].inputs if readers[0].name in ADDITIONS else ())
        return any(side and side.bent and side.root is root for side in sides)

    def _number(self, value: Value) -> float | None:
        """A parameter counts as its mean."""
        value = value.unmoved()
        if not value.parts:
            return value.constant
        if value.direct:
            return self._mean_of(min(value.parts))
        if not (value.maker and value.maker.name in POINTWISE):
            return None
        operands = list(map(self._number, value.maker.inputs))
        known = None not in operands
        return float(computed(value.maker.name, value.maker.params, operands)) if known else None
