"""A fix as data: which parameters change, and how."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Draw:
    """From a normal distribution."""

    std: float
    centred: bool = False
    """Whether each unit's weights are then shifted to sum to zero."""
    gain: float | None = None
    """The std times √fan_in, where the std follows from that."""


@dataclass(frozen=True)
class Fill:
    value: float


Change = Draw | Fill


@dataclass(frozen=True)
class Plan:
    what: str
    """In a sentence."""
    changes: Mapping[str, Change]
    """By parameter."""
