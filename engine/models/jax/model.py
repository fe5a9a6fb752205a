"""A model of any library on JAX, as a pure function of named arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ..common.branches import branches
from ..common.numpy_code import Dialect, Initializers
from .inputs import JaxInputs, is_real

Arrays = Mapping[str, Any]
"""Arrays by their names, such as `blocks.0.attention.query.kernel`."""


@dataclass(frozen=True, eq=False)
class PureModel:
    framework: str
    parameters: Arrays
    state: Arrays
    """What a pass reads and no optimizer changes, such as a batch norm's running statistics."""
    apply: Callable[[Arrays, Arrays, JaxInputs, jax.Array], Any]
    """The pure forward pass, from parameters, state, inputs and a seed for dropout."""
    dialect: Dialect
    changed: Callable[[str], Arrays]
    """Runs code on a copy of the user's model, and returns the parameters that this leaves."""
    layout: str = "keras"
    """The layout of a kernel that no operation explains."""
    frozen: frozenset[str] = frozenset()
    scopes: Mapping[str, str] = field(default_factory=dict)
    """The user's names for layers that no parameter names, by their named scope."""

    @property
    def learned(self) -> Arrays:
        """The parameters that training changes."""
        return {n: x for n, x in self.parameters.items() if is_real(x) and n not in self.frozen}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """On a CPU, optimizing the machine code takes longer than all the passes that it speeds up."""
    options = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options)


def name_of(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def named(tree: Any) -> dict[str, Any]:
    return {name_of(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def filled(tree: Any, arrays: Arrays) -> Any:
    """The tree with these in the places of the leaves that they name."""
    return jax.tree.map_with_path(lambda path, leaf: arrays.get(name_of(path), leaf), tree)


def run(code: str, name: str, value: Any, **others: Any) -> Any:
    """What a variable is after some code has run."""
    exec(code, variables := {name: value, **others})
    return variables[name]


def tree_loop(
    leaves: Arrays, imports: list[str], applying: list[str]
) -> Callable[[Mapping[str, str]], list[str]]:
    """Code that defines `changed` for one leaf, and goes on to map it over a tree of `leaves`."""
    shapes = {name: np.shape(leaf) for name, leaf in leaves.items()}
    return lambda statements: [
        *sorted(["import jax", "import numpy as np", *imports], key=lambda x: (x[0] == "f", x)),
        "",
        "def changed(path, leaf):",
        '    name, p = jax.tree_util.keystr(path, simple=True, separator="."), np.array(leaf)',
        *branches(statements, shapes),
        # An array that was never placed stays free to follow the others.
        '    sharding = leaf.sharding if getattr(leaf, "committed", False) else None',
        "    return jax.device_put(p, sharding)",
        "",
        *applying,
    ]


_RECURRENT = {"h", "hi", "hf", "hg", "ho", "hr", "hz", "hn", "hh", "dense_h"}
"""What Flax's cells call the layers that read their state."""


def flax_initializers(package: str) -> Initializers:
    def argument(name: str) -> str | None:
        *_, module, own = f".{name}".split(".")
        if own == "kernel" and module in _RECURRENT:
            return "recurrent_kernel_init"
        return f"{own}_init" if own in ("kernel", "bias", "scale", "embedding") else None

    home = f"{package}.initializers"
    return Initializers(
        lambda name: f"{home}.{name}{'' if name in ('zeros', 'ones') else '()'}",
        f"{home}.constant({{}})",
        f"{home}.normal({{}})",
        f'{home}.variance_scaling({{}}, "fan_in", "normal")',
        f"{home}.orthogonal({{}})",
        argument,
    )
