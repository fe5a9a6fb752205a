"""A jaxpr as one flat list of operations, with what is known of each value before anything runs.

Calls and rematerialized blocks are opened, and a scan over stacked parameters is written out block
by block. The rest of what holds a jaxpr, such as a recurrence or a custom derivative, stays whole.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params

from ....arrays import Shape
from ....errors import InputError
from .primitives import ACTIVATIONS, COPIES, MOVES, POINTWISE, RESHAPES, computed, moved

MAX_OPERATIONS = 500_000
CALLS = {"jit", "closed_call", "core_call", "remat2", "checkpoint"}
INPUTS = -1
"""Stands in a Place for the equation that the jaxpr's own inputs would come from."""

_LONGEST_LOOP = 64
"""A loop with the same weights and no input at each step is depth, if it is no longer than this."""
_TRANSFORMS = re.compile(r"\w+\(|\)")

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
    shape: Shape
    dtype: Any
    place: Place | None = None
    """None if it cannot be watched."""
    steps: tuple[int, ...] = ()
    """Which step of each scan around it makes it."""
    lengths: tuple[int, ...] = ()
    maker: "Operation | None" = None
    readers: list["Operation"] = field(default_factory=list)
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

    def unmoved(self) -> "Value":
        """The value that it is a reshaping of."""
        value = self
        while value.maker and value.maker.name in RESHAPES:
            value = value.maker.inputs[0]
        return value


@dataclass(eq=False)
class Operation:
    name: str
    params: Mapping[str, Any]
    inputs: list[Value]
    scope: str = ""
    """The named scopes around it, joined by dots."""
    function: str = ""
    """The activation of jax.nn that it is a step of."""
    outputs: list[Value] = field(default_factory=list)
    body: list["Operation"] = field(default_factory=list)
    """What happens inside it, if it stays whole."""
    results: list[Value] = field(default_factory=list)
    """The body's."""

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def within(self) -> Iterator["Operation"]:
        """Itself, and all that is inside it."""
        yield self
        for operation in self.body:
            yield from operation.within()


@dataclass(frozen=True)
class _Context:
    path: Place = ()
    steps: tuple[int, ...] = ()
    lengths: tuple[int, ...] = ()
    scope: str = ""
    function: str = ""
    hidden: bool = False
    """Whether this is inside an operation that stays whole."""


def flattened(jaxpr: Any, inputs: Sequence[Value]) -> tuple[list[Operation], list[Value]]:
    """The operations of a closed jaxpr in their order, and its outputs."""
    operations: list[Operation] = []
    return operations, _open(jaxpr, inputs, _Context(), operations)


def needed(operations: Sequence[Operation], outputs: Sequence[Value]) -> list[Operation]:
    """The operations that lead to these values. It tells each value which of them read it."""
    live, kept = set(outputs), []
    for operation in reversed(operations):
        if not live.isdisjoint(operation.outputs):
            live.update(operation.inputs)
            kept.append(operation)
    for operation in reversed(kept):
        for value in dict.fromkeys(operation.inputs):
            value.readers.append(operation)
    return kept[::-1]


def reached(operations: Sequence[Operation], starts: Sequence[Value]) -> set[Value]:
    """The values that a backward pass from these gives a gradient."""
    found = set(starts)
    for operation in reversed(operations):
        if operation.name != "stop_gradient" and not found.isdisjoint(operation.outputs):
            found.update(v for v in operation.inputs if jnp.issubdtype(v.dtype, jnp.inexact))
    return found


def _open(
    jaxpr: Any, inputs: Sequence[Value], context: _Context, operations: list[Operation]
) -> list[Value]:
    consts, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
    values = dict(zip(jaxpr.invars, inputs, strict=True))
    values |= {v: _fixed(v, c) for v, c in zip(jaxpr.constvars, consts, strict=False)}

    def read(atom: Any) -> Value:
        return _fixed(atom, atom.val) if isinstance(atom, Literal) else values[atom]

    for position, equation in enumerate(jaxpr.eqns):
        operands = list(map(read, equation.invars))
        results = _apply(equation, operands, _entered(context, equation, position), operations)
        values.update(zip(equation.outvars, results, strict=True))
    if len(operations) > MAX_OPERATIONS:
        raise InputError(f"the model runs more than the limit of {MAX_OPERATIONS:,} operations")
    return list(map(read, jaxpr.outvars))


def _fixed(atom: Any, held: Any) -> Value:
    value = Value(atom.aval.shape, atom.aval.dtype)
    if value.size == 1 and (value.real or jnp.issubdtype(value.dtype, jnp.integer)):
        value.constant = float(np.asarray(held).item())
    return value


def _entered(context: _Context, equation: Any, position: int) -> _Context:
    names = _TRANSFORMS.sub("", str(equation.source_info.name_stack)).split("/")
    return replace(
        context,
        path=(*context.path, position),
        scope=".".join(filter(None, [context.scope, *names])),
        function=context.function or _function(equation),
    )


def _function(equation: Any) -> str:
    """Most activations are calls with a name. The rest, such as gelu, show only in a traceback."""
    name, params, traceback = (
        equation.primitive.name,
        equation.params,
        equation.source_info.traceback,
    )
    names = [params.get("name")]
    if name == "custom_jvp_call":
        names = [params["call_jaxpr"].jaxpr.debug_info.func_name]
    elif name in POINTWISE and traceback:
        names = [code.co_name for code in traceback.raw_frames()[0][:16]]
    return next((name for name in reversed(names) if name in ACTIVATIONS), "")


def _apply(
    equation: Any, operands: list[Value], context: _Context, operations: list[Operation]
) -> list[Value]:
    name, params = equation.primitive.name, equation.params
    if name in CALLS:
        return _open(next(_jaxprs(params)), operands, context, operations)
    if name == "scan" and _is_stack(params, operands):
        return _stack(equation, operands, context, operations)
    operation = Operation(name, params, operands, context.scope, context.function)
    operation.outputs = [_made(operation, v, n, context) for n, v in enumerate(equation.outvars)]
    if name == "scan":
        _recurrence(operation, replace(context, hidden=True))
    elif not name.startswith(("scatter", "reduce")):  # theirs only say how to combine two numbers
        for jaxpr in _jaxprs(params):
            count = len(getattr(jaxpr, "jaxpr", jaxpr).invars)
            if count == len(given := operands[name == "cond" :]):
                operation.results = _open(
                    jaxpr, given, replace(context, hidden=True), operation.body
                )
    operations.append(operation)
    return operation.outputs


def _jaxprs(params: Mapping[str, Any]) -> Iterator[Any]:
    """Closed ones where they are, since those have their constants."""
    held = [params[key] for key in ("jaxpr", "call_jaxpr") if key in params]
    return iter(held or params.get("branches") or jaxprs_in_params(params))


def _made(operation: Operation, variable: Any, number: int, context: _Context) -> Value:
    name, inputs, aval = operation.name, operation.inputs, variable.aval
    place = None if context.hidden else (*context.path, number)
    shape, dtype = getattr(aval, "shape", ()), getattr(aval, "dtype", np.bool_)
    value = Value(shape, dtype, place, context.steps, context.lengths, operation)
    value.sources = frozenset().union(*(x.sources for x in inputs), ["chance"] * ("random" in name))
    shapes = [x.shape for x in inputs]

    def follow(operand: Value, axis: int | None) -> int | None:
        if axis is None:
            return None
        return moved(name, operation.params, shapes, shape, inputs.index(operand), axis)

    if value.signal:
        # A matrix decides where the channels lie, and anything else leaves them where they are.
        signals = sorted((x for x in inputs if x.signal), key=lambda x: -x.size)
        batches = [follow(x, x.batch) for x in signals]
        channels = [follow(x, x.channel) for x in signals]
        if name in ("dot_general", "conv_general_dilated"):
            weights = (x for x in inputs if x.parts)
            free = [(follow(x, a), x.shape[a]) for x in weights for a in range(len(x.shape))]
            channels[:0] = sorted((a for a, _ in free if a is not None), reverse=True)
        value.batch = next((axis for axis in batches if axis is not None), None)
        value.channel = next((a for a in channels if a not in (None, value.batch)), None)
    elif made_of := [x for x in inputs if x.parts]:
        first = max(made_of, key=lambda x: x.size)
        value.parts = frozenset().union(*(x.parts for x in made_of))
        value.direct = name in MOVES and all(x.direct for x in made_of)
        value.axes = tuple(follow(first, axis) for axis in first.axes)
        if (index := _block_index(operation, value)) is not None:
            _take_block(value, first, index)
    elif inputs and all(x.constant is not None for x in inputs):
        if name in RESHAPES or name == "stop_gradient":
            value.constant = inputs[0].constant
        elif name in POINTWISE:
            value.constant = float(computed(name, operation.params, [x.constant for x in inputs]))
    return value


def _block_index(operation: Operation, value: Value) -> int | None:
    """The i of `stacked[i]`, as a loop written by hand takes its matrices."""
    whole = operation.inputs[0]
    if len(whole.shape) < 3 or whole.shape[0] == 1 or value.shape != (1, *whole.shape[1:]):
        return None
    if operation.name == "slice":
        return int(operation.params["start_indices"][0])
    index = operation.inputs[1].constant if operation.name == "dynamic_slice" else None
    return None if index is None else int(index)


def _take_block(value: Value, whole: Value, index: int) -> None:
    if whole.axes[:1] == (0,) and (whole.maker is None or whole.maker.name in {*COPIES, "unstack"}):
        value.parts = frozenset(Part(part.leaf, (*part.block, index)) for part in whole.parts)
        value.axes = value.axes[1:]


def _scanned(params: Mapping[str, Any], operands: list[Value]) -> tuple[list[Value], ...]:
    """A scan's constants, its first carry, and what it takes a slice of at each step."""
    consts, carried = params["num_consts"], params["num_consts"] + params["num_carry"]
    return operands[:consts], operands[consts:carried], operands[carried:]


def _is_stack(params: Mapping[str, Any], operands: list[Value]) -> bool:
    sliced = _scanned(params, operands)[2]
    if any(value.parts for value in sliced):
        return True
    return 0 < params["length"] <= _LONGEST_LOOP and not any(value.signal for value in sliced)


def _slice(whole: Value, index: int | None, operations: list[Operation]) -> Value:
    def lowered(axis: int | None) -> int | None:
        return axis - 1 if axis else None

    operation = Operation("unstack", {}, [whole])
    value = Value(whole.shape[1:], whole.dtype, maker=operation, sources=whole.sources)
    value.parts, value.direct, value.axes = whole.parts, whole.direct, (*map(lowered, whole.axes),)
    value.batch, value.channel = lowered(whole.batch), lowered(whole.channel)
    if index is not None:
        _take_block(value, whole, index)
    operation.outputs = [value]
    operations.append(operation)
    return value


def _stack(
    equation: Any, operands: list[Value], context: _Context, operations: list[Operation]
) -> list[Value]:
    params, length = equation.params, equation.params["length"]
    consts, carry, sliced = _scanned(params, operands)
    yielded = []
    for step in range(length)[:: -1 if params["reverse"] else 1]:
        inner = replace(context, steps=(*context.steps, step), lengths=(*context.lengths, length))
        given = [*consts, *carry, *(_slice(whole, step, operations) for whole in sliced)]
        results = _open(params["jaxpr"], given, inner, operations)
        carry = results[: len(carry)]
        yielded.append(results[len(carry) :])
    outputs = list(carry)
    for number, values in enumerate(zip(*yielded, strict=True), len(carry)):
        operations.append(operation := Operation("stack", {}, list(values)))
        operation.outputs = [_made(operation, equation.outvars[number], number, context)]
        outputs += operation.outputs
    return outputs


def _recurrence(operation: Operation, context: _Context) -> None:
    """Reads the body once, for what it does with which weights."""
    consts, carry, sliced = _scanned(operation.params, operation.inputs)
    sources = operation.output.sources
    given = [
        *consts,
        *(Value(x.shape, x.dtype, sources=sources | {"carry"}) for x in carry),
        *(_slice(whole, None, operation.body) for whole in sliced),
    ]
    operation.results = _open(operation.params["jaxpr"], given, context, operation.body)
    for number, (outer, inner) in enumerate(zip(operation.outputs, operation.results, strict=True)):
        stacked = number >= len(carry)
        outer.batch = None if inner.batch is None else inner.batch + stacked
        outer.channel = None if inner.channel is None else inner.channel + stacked
