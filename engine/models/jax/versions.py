"""Whether initx can read this release of JAX, whose jaxprs are no stable interface.

An operation that goes unrecognized raises nothing: its layer is just missing, and a broken model
passes. So a small model whose layers are known is read first.
"""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...errors import InputError
from ..common.numpy_code import Dialect
from .inputs import JaxInputs
from .model import Arrays, PureModel
from .program import Program
from .recording.layers import Site

_SHAPES = {"stack": (2, 4, 4), "loop": (4, 4), "head": (4, 3)}
_EXPECTED = ["stack[0]", "relu", "stack[1]", "relu", "norm", "softmax", "sum", "loop", "head"]


def _apply(weights: Arrays, state: Arrays, given: JaxInputs, seed: Any) -> Any:
    @jax.checkpoint
    def block(x: Any, matrix: Any) -> tuple[Any, None]:
        return jax.nn.relu(x @ matrix), None

    x, _ = jax.lax.scan(block, given.first, weights["stack"])
    x = x + jax.nn.softmax(jax.nn.standardize(x))
    x, _ = jax.lax.scan(lambda h, row: (jnp.tanh(h @ weights["loop"] + row), None), x[0], x)
    logits = x @ weights["head"]
    return jax.nn.logsumexp(logits) - logits[0]


def _described(site: Site) -> str:
    layer = site.layer
    if layer.weights:
        return layer.weights[0].name
    if layer.activation:
        return layer.activation.name
    kinds = {"norm": layer.normalizes, "sum": layer.merges, "softmax": site.scores}
    return next((kind for kind, is_one in kinds.items() if is_one), "")


@cache
def require_known() -> None:
    weights = {name: np.zeros(shape, np.float32) for name, shape in _SHAPES.items()}
    model = PureModel("jax", weights, {}, _apply, Dialect(lambda _: [], None), lambda _: weights)
    try:
        program = Program(model, JaxInputs((np.zeros((8, 4), np.float32),), {}))
        layers = [_described(site) for site in program.sites[1:]]
        known = layers == _EXPECTED and program.loops and program.logits
    except Exception:  # whatever has changed fails in a way of its own
        known = False
    if not known:
        raise InputError(
            f"initx does not know the operations of JAX {jax.__version__}, and could miss layers; "
            'upgrade initx, or run: pip install "jax<0.13"'
        )
