"""A fix as data: which parameters change, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..results.findings import Finding


@dataclass(frozen=True)
class Draw:
    """From a normal distribution."""

    std: float
    gain: float | None = None
    """The std times √fan_in, where the std follows from that."""
    centred: bool = False
    """Whether each unit's weights are then shifted to sum to zero."""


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


@dataclass(frozen=True)
class Plan:
    what: str
    """In a sentence."""
    changes: Mapping[str, Change]
    """By parameter."""


@dataclass(frozen=True)
class Fault:
    """A finding, with the changes that would mend it."""

    finding: Finding
    changes: Mapping[str, Change | None] = field(default_factory=dict)
    """None asks for a fresh start, at the scale that the parameter's place calls for."""
