"""Finds the operation that makes the first inf or nan, in a pass that watches all that could."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from .model import Arrays
from .program import Pass, Program
from .recording.graph import Node

_RISKY = {"log", "log1p", "div", "sqrt", "rsqrt", "exp", "expm1", "pow", "integer_pow"}
_RISKY |= {"acos", "asin", "acosh", "atanh", "atan2"}


def nan_sources(
    program: Program, parameters: Arrays, seed: int, pushes: Sequence[Array]
) -> dict[str, str]:
    """For `activation` and `gradient`, the operation if there is one."""
    suspects = [
        node
        for node in program.nodes
        if node.name in _RISKY and node.output.signal and node.output.real
    ]
    if not suspects:
        return {}
    values = (x for node in suspects for x in (*node.inputs, node.output) if x.signal)
    done = program.watching(values).run(parameters, seed, pushes)
    culprits = {
        "activation": next((x for x in suspects if _spoils_value(x, done)), None),
        "gradient": next((x for x in reversed(suspects) if _spoils_gradient(x, done)), None),
    }
    return {tensor: _label(program, culprit) for tensor, culprit in culprits.items() if culprit}


def _label(program: Program, node: Node) -> str:
    behind = [index for value in node.inputs for index in program.reading.behind(value)]
    return f"{node.name}({program.sites[max([0, *behind])].module})"


def _spoils_value(node: Node, done: Pass) -> bool:
    given = (done.value(x) for x in node.inputs if x.signal and x.place)
    return not _finite(done.value(node.output)) and all(map(_finite, given))


def _spoils_gradient(node: Node, done: Pass) -> bool:
    passed = (done.gradient(x) for x in node.inputs if x.signal and x.place and x.real)
    return _finite(done.gradient(node.output)) and not all(map(_finite, passed))


def _finite(values: Array) -> bool:
    return bool(np.isfinite(values).all())
