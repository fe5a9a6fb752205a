"""Runs a jaxpr again, returns the values at chosen places, and adds a tap to some of them.

A tap is zeros, so the gradient by it is the gradient at its place. A scan stays a scan, which
compiles once however deep it is: its taps go in, and its values come out, stacked by step.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.extend.core import Literal

from .graph import INPUTS, Place
from .primitives import scanned

Taps = Mapping[Place, jax.Array | None]
"""The tap for each place to watch, or None to watch it without one."""
Meet = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
"""From a value and its tap to what goes on through the pass, and what is returned."""


def _added(value: jax.Array, tap: jax.Array) -> tuple[jax.Array, jax.Array]:
    return (total := value + tap), total


def replay(
    jaxpr: Any, inputs: Sequence[Any], taps: Taps, meet: Meet = _added
) -> tuple[list[jax.Array], dict[Place, jax.Array]]:
    """The outputs, and the value at each place of `taps`."""
    consts, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
    values = dict(zip(jaxpr.constvars, consts, strict=True))
    watched: dict[Place, jax.Array] = {}
    by_equation: dict[int, dict[Place, jax.Array | None]] = defaultdict(dict)
    for place, tap in taps.items():
        by_equation[place[0]][place[1:]] = tap

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    def write(position: int, variables: Sequence[Any], results: Sequence[Any]) -> None:
        for number, (variable, value) in enumerate(zip(variables, results, strict=True)):
            if (number,) in by_equation[position]:
                tap = by_equation[position][number,]
                value, watched[position, number] = (
                    (value, value) if tap is None else meet(value, tap)
                )
            values[variable] = value

    write(INPUTS, jaxpr.invars, inputs)
    for position, equation in enumerate(jaxpr.eqns):
        inner = {place: tap for place, tap in by_equation[position].items() if len(place) > 1}
        results, found = _run(equation, list(map(read, equation.invars)), inner, meet)
        watched |= {(position, *place): value for place, value in found.items()}
        write(position, equation.outvars, results)
    return list(map(read, jaxpr.outvars)), watched


def _run(
    equation: Any, operands: list[Any], taps: Taps, meet: Meet
) -> tuple[list[jax.Array], dict[Place, jax.Array]]:
    primitive, params = equation.primitive, equation.params
    if not taps:
        results = primitive.bind(*operands, **primitive.get_bind_params(params))
        return results if primitive.multiple_results else [results], {}
    if primitive.name != "scan":
        return replay(params.get("jaxpr") or params["call_jaxpr"], operands, taps, meet)
    consts, first, stacked = scanned(params, operands)

    def step(carry: list[Any], sliced: tuple[list[Any], Taps]) -> tuple[list[Any], Any]:
        results, found = replay(params["jaxpr"], [*consts, *carry, *sliced[0]], sliced[1], meet)
        return results[: len(first)], (results[len(first) :], found)

    last, (yielded, found) = jax.lax.scan(
        step, first, (stacked, dict(taps)), params["length"], params["reverse"]
    )
    return [*last, *yielded], found
