"""Writes a jaxpr out as one flat list of nodes.

Calls and rematerialized blocks are opened, and a scan over stacked parameters is written out block
by block. The rest of what holds a jaxpr, such as a recurrence or a custom derivative, stays whole.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params

from ....errors import InputError
from .graph import Node, Place, Value
from .inference import fixed, infer, unstack
from .primitives import ACTIVATIONS, POINTWISE, scanned

MAX_OPERATIONS = 500_000

_CALLS = {"jit", "closed_call", "core_call", "remat2", "checkpoint"}
_LONGEST_LOOP = 64
"""A loop with the same weights and no input at each step is depth, if it is no longer than this."""
_TRANSFORMS = re.compile(r"\w+\(|\)")


@dataclass(frozen=True)
class _Context:
    """Where an equation stands, and the list that its nodes go to."""

    nodes: list[Node]
    path: Place = ()
    steps: tuple[int, ...] = ()
    lengths: tuple[int, ...] = ()
    scope: str = ""
    function: str = ""
    hidden: bool = False
    """Whether this is inside a node that stays whole."""

    def entering(self, equation: Any, position: int) -> "_Context":
        names = _TRANSFORMS.sub("", str(equation.source_info.name_stack)).split("/")
        return replace(
            self,
            path=(*self.path, position),
            scope=".".join(filter(None, [self.scope, *names])),
            function=self.function or _function(equation),
        )

    def result(self, node: Node, variable: Any, number: int) -> Value:
        shape, dtype = (
            getattr(variable.aval, "shape", ()),
            getattr(variable.aval, "dtype", np.bool_),
        )
        place = () if self.hidden else (*self.path, number)
        infer(node, value := Value(shape, dtype, place, self.steps, self.lengths, node))
        return value

    def slices(self, stacked: Sequence[Value], step: int | None) -> list[Value]:
        self.nodes.extend(nodes := [unstack(whole, step) for whole in stacked])
        return [node.output for node in nodes]


def flattened(jaxpr: Any, inputs: Sequence[Value]) -> tuple[list[Node], list[Value]]:
    """The nodes of a closed jaxpr in their order, and its outputs."""
    context = _Context([])
    return context.nodes, _open(jaxpr, inputs, context)


def _open(jaxpr: Any, inputs: Sequence[Value], context: _Context) -> list[Value]:
    consts, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
    values = dict(zip(jaxpr.invars, inputs, strict=True))
    values |= {v: fixed(v.aval, c) for v, c in zip(jaxpr.constvars, consts, strict=False)}

    def read(atom: Any) -> Value:
        return fixed(atom.aval, atom.val) if isinstance(atom, Literal) else values[atom]

    for position, equation in enumerate(jaxpr.eqns):
        operands = list(map(read, equation.invars))
        results = _apply(equation, operands, context.entering(equation, position))
        values.update(zip(equation.outvars, results, strict=True))
    if len(context.nodes) > MAX_OPERATIONS:
        raise InputError(f"the model runs more than the limit of {MAX_OPERATIONS:,} operations")
    return list(map(read, jaxpr.outvars))


def _function(equation: Any) -> str:
    """Most activations are calls with a name. The rest, such as gelu, show only in a traceback."""
    name, names = equation.primitive.name, [equation.params.get("name")]
    if name == "custom_jvp_call":
        names = [_source(equation).func_name]
    elif name in POINTWISE and (traceback := equation.source_info.traceback):
        names = [code.co_name for code in traceback.raw_frames()[0][:16]]
    return next((name for name in reversed(names) if name in ACTIVATIONS), "")


def _source(custom_call: Any) -> Any:
    jaxpr = custom_call.params["call_jaxpr"]
    return getattr(jaxpr, "jaxpr", jaxpr).debug_info


def _is_softmax(equation: Any) -> bool:
    """JAX gives its own softmax a custom derivative only for speed, so that one can be opened."""
    if equation.primitive.name != "custom_jvp_call":
        return False
    source = _source(equation)
    own = str(source.func_filename).startswith(jax.__path__[0])
    return own and bool(re.search("softmax|logsumexp", source.func_name))


def _apply(equation: Any, operands: list[Value], context: _Context) -> list[Value]:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS or _is_softmax(equation):
        return _open(next(_jaxprs(params)), operands, context)
    if name == "scan" and _is_stack(params, operands):
        return _stack(equation, operands, context)
    if name == "gather" and (starts := _starts_of_slice(*operands)):
        name, operands = "dynamic_slice", [operands[0], *starts]
    node = Node(name, params, operands, context.scope, context.function)
    node.outputs = [context.result(node, v, n) for n, v in enumerate(equation.outvars)]
    inside = replace(context, nodes=node.body, hidden=True)
    if name == "scan":
        _recurrence(node, inside)
    elif not name.startswith(("scatter", "reduce")):  # theirs only say how to combine two numbers
        given = operands[1:] if name == "cond" else operands
        for jaxpr in _jaxprs(params):
            if len(getattr(jaxpr, "jaxpr", jaxpr).invars) == len(given):
                node.results = _open(jaxpr, given, inside)
    context.nodes.append(node)
    return node.outputs


def _starts_of_slice(whole: Value, index: Value) -> list[Value]:
    """From JAX 0.12, vmap turns a dynamic slice into a gather with a start for each axis."""
    joined = index.maker if index.maker and index.maker.name == "concatenate" else None
    return joined.inputs if joined and index.shape == (len(whole.shape),) else []


def _jaxprs(params: Mapping[str, Any]) -> Iterator[Any]:
    """The jaxprs that an equation holds: closed where it has them so, with their constants."""
    held = [params[key] for key in ("jaxpr", "call_jaxpr") if key in params]
    return iter(held or params.get("branches") or jaxprs_in_params(params))


def _is_stack(params: Mapping[str, Any], operands: list[Value]) -> bool:
    *_, stacked = scanned(params, operands)
    if any(value.parts for value in stacked):
        return True
    return 0 < params["length"] <= _LONGEST_LOOP and not any(value.signal for value in stacked)


def _stack(equation: Any, operands: list[Value], context: _Context) -> list[Value]:
    params, length = equation.params, equation.params["length"]
    consts, carry, stacked = scanned(params, operands)
    yielded = []
    for step in range(length)[:: -1 if params["reverse"] else 1]:
        inner = replace(context, steps=(*context.steps, step), lengths=(*context.lengths, length))
        results = _open(params["jaxpr"], [*consts, *carry, *inner.slices(stacked, step)], inner)
        carry = results[: len(carry)]
        yielded.append(results[len(carry) :])
    outputs = list(carry)
    for number, values in enumerate(zip(*yielded, strict=True), len(carry)):
        context.nodes.append(node := Node("stack", {}, list(values)))
        node.outputs = [context.result(node, equation.outvars[number], number)]
        outputs += node.outputs
    return outputs


def _recurrence(node: Node, context: _Context) -> None:
    """Reads the body once, for what it does with which weights."""
    consts, carry, stacked = scanned(node.params, node.inputs)
    carry = [Value(x.shape, x.dtype, sources=node.output.sources | {"carry"}) for x in carry]
    given = [*consts, *carry, *context.slices(stacked, None)]
    node.results = _open(node.params["jaxpr"], given, context)
    for number, (outer, inner) in enumerate(zip(node.outputs, node.results, strict=True)):
        by_step = number >= len(carry)
        outer.batch = None if inner.batch is None else inner.batch + by_step
        outer.channel = None if inner.channel is None else inner.channel + by_step
