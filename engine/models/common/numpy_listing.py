"""The parameters of a model whose code changes them in NumPy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ...arrays import Array
from ...checkpoints.readers.stored import Stored
from ...checkpoints.roles import roles_of
from ..plan import Plan
from ..trace import Parameter, Trace
from .inputs import dtype_name
from .kernels import array_of, audited
from .numpy_code import Dialect, statements
from .seeds import seeded


@dataclass(frozen=True, eq=False)
class NumpyListing:
    framework: str
    parameters: Mapping[str, Any]
    """By name, whatever `np.asarray` takes."""
    layout: str
    ordered: bool
    dialect: Dialect
    changed: Callable[[str], Mapping[str, Any]]
    """Runs code on a copy of the model, and returns the parameters that this leaves."""
    seed: int

    @cached_property
    def tensors(self) -> Sequence[Stored]:
        return as_stored(self.parameters, self.layout, array_of)

    def code(self, plan: Plan) -> str:
        kernels = {tensor.name: tensor.kernel for tensor in self.tensors}
        return "\n".join(self.dialect.loop(statements(plan, kernels)))

    def unrun(self) -> Trace:
        return unrun_of(self.tensors)

    def after(self, code: str) -> Sequence[Stored]:
        with seeded(self.seed):
            return replace(self, parameters=self.changed(code)).tensors


def unrun_of(tensors: Sequence[Stored]) -> Trace:
    return Trace.unrun(
        Parameter(audited(t.name, t.kernel, t.dtype, t.values()), True, None, updates=t.updates)
        for t in tensors
    )


def as_stored(
    parameters: Mapping[str, Any], layout: str, values_of: Callable[[Any], Array]
) -> list[Stored]:
    """A model's parameters as a checkpoint's tensors, with the roles that their names tell."""

    def blocks(parameter: Any) -> Iterator[Array]:
        yield values_of(parameter).reshape(-1)

    tensors = [
        Stored(name, tuple(x.shape), dtype_name(x.dtype), Path(name), partial(blocks, x), layout)
        for name, x in parameters.items()
    ]
    roles = roles_of(tensors)
    return [replace(tensor, role=roles[tensor.name]) for tensor in tensors]
