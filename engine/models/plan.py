"""A fix as data: which tensors change, and how. `check` and `diff` both speak this language."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..kernel import Kernel
from ..schemes.distributions import Constant, Distribution
from ..schemes.structured import Orthogonal
from .regions import Region


@dataclass(frozen=True)
class Draw:
    """Draws from a normal distribution."""

    std: float
    gain: float | None = None
    """The std times √fan_in, where the std follows from that and the fan-in from the shape."""
    centred: bool = False
    """Whether each unit's weights are then shifted to sum to zero."""
    rescaled: bool = False
    """Whether the values that are there take the place of new ones, and only get this std."""


@dataclass(frozen=True)
class Orthogonalize:
    """Draws an orthogonal matrix."""


@dataclass(frozen=True)
class Fill:
    value: float


@dataclass(frozen=True)
class Scale:
    factor: float


@dataclass(frozen=True)
class Patch:
    """Replaces only the values that are not within ±limit, with the mean of the others."""

    limit: float


@dataclass(frozen=True)
class Rows:
    """Draws only some rows, with the mean and the std that each column has in the others."""

    start: int
    stop: int


@dataclass(frozen=True)
class Regions:
    """Draws each region from its own distributions. Where they overlap, the later one holds."""

    regions: Sequence[Region]


Change = Draw | Orthogonalize | Fill | Scale | Patch | Rows | Regions


def regions_of(change: Fill | Orthogonalize | Regions, kernel: Kernel) -> Sequence[Region]:
    """A constant and an orthogonal matrix are regions that cover the whole."""
    if isinstance(change, Regions):
        return change.regions
    shape = kernel.shape
    draw: Distribution
    if isinstance(change, Fill):
        draw = Constant(float(f"{change.value:.3g}"))
    else:
        draw = Orthogonal((shape[0], math.prod(shape[1:])), 1.0)
    return [Region(tuple(map(range, shape)), (draw,))]


_STATISTICS = {"running_mean": Fill(0), "running_var": Fill(1), "num_batches_tracked": Fill(0)}


def statistic_start(buffer: str) -> Fill | None:
    """How a buffer starts, if it is one of a norm's running statistics."""
    return _STATISTICS.get(buffer.rpartition(".")[2])


@dataclass(frozen=True)
class Plan:
    what: str
    """What it does, in a sentence."""
    changes: Mapping[str, Change]
    """The change to each parameter or buffer."""
