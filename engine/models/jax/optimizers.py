"""The user's own optimizer, as a pure function of named arrays."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp

from ...errors import InputError, quoted
from ...training.optimizers import Adam
from .model import Arrays, filled, name_of, named
from .program import Program

Update = Callable[[Arrays, Arrays], Arrays]
"""One step of an optimizer: from the learned parameters and their gradients to new ones."""


@dataclass(frozen=True, eq=False)
class OwnOptimizer:
    name: str
    start: Callable[[Arrays], Any]
    """Makes the state for some parameters."""
    step: Callable[[Arrays, Arrays, Any], tuple[Arrays, Any]]
    """From parameters, gradients and a state to new parameters and a new state."""
    rate: float | None = None
    """None where it follows a schedule, or cannot be seen."""

    @cached_property
    def _compiled(self) -> Callable[[Arrays, Arrays, Any], tuple[Arrays, Any]]:
        return jax.jit(self.step)

    def begun(self) -> Update:
        """An update with a state of its own."""
        state = None

        def update(parameters: Arrays, gradients: Arrays) -> Arrays:
            nonlocal state
            before = self.start(parameters) if state is None else state
            moved, state = self._compiled(parameters, gradients, before)
            return dict(moved)

        return update


def compiled_adam(rate: Callable[[int], float]) -> Update:
    """Adam with a state of its own, at each step's rate."""
    state, steps = None, itertools.count()

    def update(parameters: Arrays, gradients: Arrays) -> Arrays:
        nonlocal state
        step, before = next(steps), state or _adam_start(parameters)
        moved, state = _adam_step(before, gradients, step + 1.0, rate(step))
        return dict(moved)

    return update


@jax.jit
def _adam_start(parameters: Arrays) -> Any:
    """Narrow formats are updated in float32, as people train them."""
    wide = {n: x.astype(jnp.promote_types(x.dtype, jnp.float32)) for n, x in parameters.items()}
    return {name: (x, jnp.zeros_like(x), jnp.zeros_like(x)) for name, x in wide.items()}


@jax.jit
def _adam_step(state: Any, gradients: Arrays, count: Any, rate: Any) -> tuple[Arrays, Any]:
    # Weights like these make the running means unbiased from the first step.
    recent, lasting = ((1 - beta) / (1 - beta**count) for beta in Adam.BETAS)
    after = {}
    for name, (w, m, v) in state.items():
        g = gradients[name].astype(w.dtype)
        m, v = m + recent * (g - m), v + lasting * (g * g - v)
        after[name] = w - rate * m / (jnp.sqrt(v) + Adam.EPSILON), m, v
    return {name: w.astype(gradients[name].dtype) for name, (w, _, _) in after.items()}, after


def of_optax(model: Any, optimizer: Any, program: Program) -> OwnOptimizer:
    """`optimizer` may be bare or in an nnx.Optimizer."""
    rule = getattr(optimizer, "tx", optimizer)
    if not (hasattr(rule, "init") and hasattr(rule, "update")):
        raise InputError(f"the optimizer must be optax's, not {quoted(type(optimizer).__name__)}")
    tree = _tree(model, optimizer, program)

    def step(parameters: Arrays, gradients: Arrays, state: Any) -> tuple[Arrays, Any]:
        changes, state = rule.update(filled(tree, gradients), state, filled(tree, parameters))
        moved = {name: parameters[name] + x for name, x in named(changes).items()}
        moved = {n: jnp.asarray(moved.get(n, x)).astype(x.dtype) for n, x in parameters.items()}
        return moved, state

    start = jax.jit(lambda parameters: rule.init(filled(tree, parameters)))
    return OwnOptimizer("optax optimizer", start, step)


def _tree(model: Any, optimizer: Any, program: Program) -> Any:
    """The parameters as the library's users hand them to optax, since labels go by that shape."""
    parameters = program.model.parameters
    if program.model.framework == "equinox":
        import equinox as eqx

        return eqx.filter(
            model, jax.tree.map_with_path(lambda p, _: name_of(p) in parameters, model)
        )
    if program.model.framework == "flax.nnx":
        from flax import nnx

        state = nnx.state(model, getattr(optimizer, "wrt", nnx.Param))
        return jax.tree.map(lambda v: v[...], state, is_leaf=lambda v: isinstance(v, nnx.Variable))
    from flax.traverse_util import unflatten_dict

    return unflatten_dict(dict(parameters), sep=".")  # type: ignore[no-untyped-call]
