"""What an operation does with a parameter, and the fans that follow from that."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ....arrays import Shape
from ...common.kernels import Axes
from .graph import Node, Part, Value
from .primitives import ADDITIONS, PRODUCTS

_ROLES = {
    **dict.fromkeys(PRODUCTS, "matrix"),
    **dict.fromkeys(("gather", "dynamic_slice"), "table"),
    **dict.fromkeys(("mul", "div"), "scale"),
    **dict.fromkeys((*ADDITIONS, "sub", "concatenate", "select_n"), "shift"),
}


@dataclass(frozen=True, eq=False)
class Application:
    """A parameter in an operation."""

    part: Part
    role: str
    node: Node
    operand: Value

    @property
    def seen(self) -> Value:
        """For a matrix, what it multiplies."""
        return self.node.inputs[self.node.inputs[0] is self.operand]

    @property
    def fan_in(self) -> float:
        """How many inputs meet in one output."""
        if self.role != "matrix":
            return math.nan
        window, inputs, _ = self._operand_axes()
        fan_in = math.prod(self.operand.shape[axis] for axis in (*window, *inputs))
        if max(self.node.params.get("lhs_dilation") or [1]) > 1:
            # A transposed convolution spreads its inputs over more positions.
            given, _, out = self.node.params["dimension_numbers"]
            before = math.prod(self.seen.shape[axis] for axis in given[2:])
            return fan_in * before / math.prod(self.node.output.shape[a] for a in out[2:])
        return fan_in

    def axes(self, shape: Shape) -> Axes | None:
        """The axes of a parameter of this shape, by what the operation does along them."""
        found = self._operand_axes()
        window, inputs, groups = (
            tuple(own for axis in axes for own, at in enumerate(self.operand.axes) if at == axis)
            for axes in found
        )
        fan_in = math.prod(self.operand.shape[axis] for axis in (*found[0], *found[1]))
        if len(self.operand.axes) != len(shape):
            return None
        if math.prod(shape[axis] for axis in (*window, *inputs)) == fan_in:
            return Axes(window, inputs, groups)
        return Axes.leading(shape, fan_in)

    def _operand_axes(self) -> tuple[Shape, Shape, Shape]:
        """The operand's window, its inputs, and the axes along which it holds separate matrices."""
        name, side = self.node.name, self.node.inputs.index(self.operand)
        if name == "conv_general_dilated":
            kernel = self.node.params["dimension_numbers"][side]
            return kernel[2:], kernel[1:2], ()
        if name == "dot_general":
            summed, shared = self.node.params["dimension_numbers"]
            return (), summed[side], shared[side]
        numbers = self.node.params["ragged_dot_dimension_numbers"]
        return (), tuple(numbers.dot_dimension_numbers[0][side]), (0,)


def applications(node: Node) -> Iterator[Application]:
    if (role := _ROLES.get(node.name)) is None:
        return
    for operand in node.inputs[:1] if role == "table" else node.inputs:
        own = "scale" if role == "matrix" and len(operand.shape) < 2 else role
        if operand.real and not (role == "table" and len(operand.shape) < 2):
            yield from (Application(p, own, node, operand) for p in sorted(operand.parts))
