"""A fix as data: which tensors change, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..results.findings import Finding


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


Change = Draw | Orthogonalize | Fill | Scale | Patch | Rows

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


@dataclass(frozen=True)
class Fault:
    """A finding, with the changes that would mend it."""

    finding: Finding
    changes: Mapping[str, Change | None] = field(default_factory=dict)
    """The change to each parameter. None asks for a fresh start, as its place calls for."""
