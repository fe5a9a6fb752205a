"""The parameters of a model whose code changes them in NumPy, and redraws as such code."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ...arrays import Array, Shape
from ...checkpoints.readers.stored import Stored
from ...checkpoints.roles import roles_of
from ...schemes.distributions import Distribution, TruncatedNormal, Uniform
from ...schemes.structured import Identity, Structured
from ..redraws import Redraws, Region, subscript
from .inputs import dtype_name
from .kernels import array_of
from .numpy_code import Dialect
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

    def code(self, redraws: Redraws) -> str:
        return "\n".join(self.dialect.loop(statements(redraws, self.tensors)))

    def after(self, code: str) -> Sequence[Stored]:
        with seeded(self.seed):
            return replace(self, parameters=self.changed(code)).tensors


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


def numbered(name: str) -> list[str]:
    """The key that sorts h.2 before h.10."""
    return re.split(r"[./]", re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))


def statements(redraws: Redraws, tensors: Sequence[Stored]) -> dict[str, str]:
    """For each parameter, the lines that change a NumPy array `p` of its values."""
    return {
        t.name: "\n".join(_lines(redraws[t.name], t.shape)) for t in tensors if t.name in redraws
    }


def _lines(regions: Sequence[Region], shape: Shape) -> Iterator[str]:
    for region in regions:
        index = subscript(region.index, shape)
        for place, draw in enumerate(region.draws):
            *before, values = _drawn(draw, region, f"p{index}")
            yield from before
            yield f"p{index or '[...]'} = {f'p{index} + ' * bool(place)}{values}"


def _drawn(draw: Distribution, region: Region, p: str) -> list[str]:
    """An expression for the values, after the statement that it needs, if any."""
    low, high = draw.bounds
    if isinstance(draw, Structured):
        gain = "" if f"{draw.gain:.4g}" == "1" else f"{draw.gain:.4g} * "
        reshaped = f".reshape({p}.shape)" * (draw.shape != region.shape)
        if isinstance(draw, Identity):
            return [f"{gain}np.eye{draw.shape}{reshaped}"]
        return [
            f"u, _, v = np.linalg.svd(np.random.normal(size={draw.shape}), full_matrices=False)",
            f"{gain}(u @ v){reshaped}" if reshaped else f"{gain}u @ v",
        ]
    if low == high:
        return [f"{low:.4g}"]
    if isinstance(draw, Uniform):
        return [f"np.random.uniform({low:.4g}, {high:.4g}, {p}.shape)"]
    if isinstance(draw, TruncatedNormal):
        return [
            f"z = np.random.normal(size=2 * {p}.size + 100)",
            f"{draw.scale:.4g} * np.resize(z[abs(z) < {draw.upper:g}], {p}.shape)",
        ]
    return [f"np.random.normal({draw.mean:.4g}, {draw.std:.4g}, {p}.shape)"]
