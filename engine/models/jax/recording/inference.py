"""What follows for a value from those that it is made of: its sources, its axes and its block."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from .graph import Node, Part, Value
from .primitives import COPIES, MOVES, POINTWISE, RESHAPES, computed, moved


def fixed(aval: Any, held: Any) -> Value:
    """A literal, or an array that the model's code has closed over."""
    value = Value(aval.shape, aval.dtype)
    if value.size == 1 and (value.real or jnp.issubdtype(value.dtype, jnp.integer)):
        value.constant = float(np.asarray(held).item())
    return value


def infer(node: Node, value: Value) -> None:
    """Fills in what is known of one of a node's results."""
    name, inputs = node.name, node.inputs
    value.sources = frozenset().union(*(x.sources for x in inputs), ["chance"] * ("random" in name))
    shapes = [x.shape for x in inputs]

    def follow(operand: Value, axis: int | None) -> int | None:
        if axis is None:
            return None
        return moved(name, node.params, shapes, value.shape, inputs.index(operand), axis)

    if value.signal:
        # A matrix decides where the channels lie, and anything else leaves them where they are.
        signals = sorted((x for x in inputs if x.signal), key=lambda x: -x.size)
        batches = [follow(x, x.batch) for x in signals]
        channels = [follow(x, x.channel) for x in signals]
        if name in ("dot_general", "conv_general_dilated"):
            free = (follow(x, axis) for x in inputs if x.parts for axis in range(len(x.shape)))
            channels[:0] = sorted((axis for axis in free if axis is not None), reverse=True)
        value.batch = next((axis for axis in batches if axis is not None), None)
        value.channel = next((a for a in channels if a not in (None, value.batch)), None)
    elif made_of := [x for x in inputs if x.parts]:
        first = max(made_of, key=lambda x: x.size)
        value.parts = frozenset().union(*(x.parts for x in made_of))
        value.direct = name in MOVES and all(x.direct for x in made_of)
        value.axes = tuple(follow(first, axis) for axis in first.axes)
        _take_block(value, first, _block_index(node, value))
    elif inputs and all(x.constant is not None for x in inputs):
        if name in RESHAPES or name == "stop_gradient":
            value.constant = inputs[0].constant
        elif name in POINTWISE:
            value.constant = float(computed(name, node.params, [x.constant for x in inputs]))


def unstack(whole: Value, index: int | None) -> Node:
    """The node that takes a scan's slice of a value at one step, or with None at any step."""

    def lowered(axis: int | None) -> int | None:
        return axis - 1 if axis else None

    node = Node("unstack", {}, [whole])
    value = Value(whole.shape[1:], whole.dtype, maker=node, sources=whole.sources)
    value.parts, value.direct, value.axes = whole.parts, whole.direct, (*map(lowered, whole.axes),)
    value.batch, value.channel = lowered(whole.batch), lowered(whole.channel)
    _take_block(value, whole, index)
    node.outputs = [value]
    return node


def _block_index(node: Node, value: Value) -> int | None:
    """The i of `stacked[i]`, as a loop written by hand takes its matrices."""
    whole = node.inputs[0]
    if len(whole.shape) < 3 or whole.shape[0] == 1 or value.shape != (1, *whole.shape[1:]):
        return None
    if node.name == "slice":
        return int(node.params["start_indices"][0])
    index = node.inputs[1].constant if node.name == "dynamic_slice" else None
    return None if index is None else int(index)


def _take_block(value: Value, whole: Value, index: int | None) -> None:
    """A slice of a stacked parameter is one block's own parameter."""
    stored = whole.maker is None or whole.maker.name in {*COPIES, "unstack"}
    if index is not None and stored and whole.axes[:1] == (0,):
        value.parts = frozenset(Part(part.leaf, (*part.block, index)) for part in whole.parts)
        value.axes = value.axes[1:]
