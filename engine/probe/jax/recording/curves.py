"""Finds out what an activation is by running it, however it is written.

Each primitive that works value by value is also applied to a few fixed points. So a value that
comes from another by such primitives alone has a curve: the one that leads from that one to it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache

from ....arrays import Array
from ....network.profile import PROBE, Profile
from ...common.nonlinearities import profile_of
from .graph import Operation, Part, Value
from .primitives import ADDITIONS, POINTWISE, PRODUCTS, RESHAPES, computed

_BENDS = {"tanh": "tanh", "logistic": "sigmoid", "sin": "sin"}
_BENDS |= dict.fromkeys(("erf", "erfc", "max", "min", "clamp", "select_n", "log1p"), "")
"""The primitives that make a curve an activation, as a square or a logarithm does not, each with
the name that it has by itself."""
_STRAIGHT = {*ADDITIONS, *RESHAPES, "sub", "mul", "div", "neg"}
"""Those that only scale or shift, where the other operand is a number."""


@dataclass(frozen=True, eq=False)
class Curve:
    root: Value
    values: Array
    names: frozenset[str] = frozenset()
    """Of the functions that have shaped it."""
    bent: bool = False
    parts: frozenset[Part] = frozenset()
    """Its learned slopes."""

    def profile(self, otherwise: str) -> Profile | None:
        name = min(self.names) if len(self.names) == 1 else ""
        return profile_of(name or otherwise, self.values.tobytes())


class Curves:
    def __init__(
        self,
        operations: Sequence[Operation],
        outputs: Collection[Value],
        mean_of: Callable[[Part], float],
    ) -> None:
        self._curves: dict[Value, Curve] = {}
        self._shaping: set[Operation] = set()
        self._outputs, self._mean_of = outputs, mean_of
        self._continues = cache(self._only_continues)
        for operation in operations:
            self._extend(operation)

    def of(self, value: Value) -> Curve | None:
        return self._curves.get(value)

    def activation(self, operation: Operation) -> Curve | None:
        """The curve, if this is the last step of an activation."""
        curve = self.of(operation.output)
        last = operation in self._shaping and not self._continues(operation.output)
        return curve if curve and curve.bent and last and operation.output.real else None

    def _only_continues(self, value: Value) -> bool:
        """Whether all that read it go on to shape the same curve."""
        return value not in self._outputs and all(
            self.of(reader.output) and (reader in self._shaping or self._continues(reader.output))
            for reader in value.readers
        )

    def _extend(self, operation: Operation) -> None:
        name, result = operation.name, operation.output
        if not result.signal or len(operation.outputs) > 1:
            return
        if operation.body and name.startswith("custom_"):
            for step in operation.body:
                self._extend(step)
            if curve := self.of(operation.results[0]):
                self._curves[result] = curve
                self._shaping.add(operation)
            return
        signals = [value for value in operation.inputs if value.signal]
        if name in RESHAPES and (curve := self.of(signals[0])):
            self._curves[result] = curve
        if name not in POINTWISE or not (self.of(signals[0]) or signals[0].real):
            return
        curves = {value: self.of(value) or Curve(value, PROBE) for value in signals}
        first = curves[signals[0]]
        if any(curve.root is not first.root for curve in curves.values()):
            return
        others = [value for value in operation.inputs if not value.signal]
        slopes = frozenset(part for value in others for part in value.parts)
        if slopes and not self._is_slope(operation, first.root):
            return
        numbers = {value: self._number(value) for value in others}
        if None in numbers.values():
            return
        operands = [curves[x].values if x.signal else numbers[x] for x in operation.inputs]
        shapes = bool(operation.function) or name not in _STRAIGHT or len(signals) > 1
        shapes |= any(reader.name in PRODUCTS for reader in result.readers)  # as in relu(x) · 1.7
        if shapes:
            self._shaping.add(operation)
        own = [operation.function or _BENDS.get(name, "")] * shapes
        self._curves[result] = Curve(
            first.root,
            computed(name, operation.params, operands),
            frozenset(own).union(*(curve.names for curve in curves.values())),
            bool(operation.function) or name in _BENDS or any(c.bent for c in curves.values()),
            slopes.union(*(curve.parts for curve in curves.values())),
        )

    def _is_slope(self, operation: Operation, root: Value) -> bool:
        """Whether a parameter scales one side of a bend, as in a PReLU, and not a whole signal."""
        readers = operation.output.readers
        if operation.name != "mul" or len(readers) != 1:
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
