"""The race of starts on a user's model, as data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..arrays import Array
from ..numbers import counted, finite, short

OWN = "own"


@dataclass(frozen=True, eq=False)
class Standing:
    """How one start did."""

    name: str
    loss: float | None
    """On the held-out batches, as the mean over its seeds; None if it diverged or is under way."""
    losses: Array
    """Before each step, from its first seed."""
    spread: float | None
    """The std of that loss over its seeds; None for one seed."""
    code: str
    """Statements that act on `model`; empty for its own start."""
    outcome: str = ""
    """best, level, behind, dropped or diverged; empty until the race has ended."""
    lr: float | None = None
    seeds: int = 1
    same_as: str | None = None
    """The start that ran in its place, if both come to the same code."""

    @property
    def cells(self) -> dict[str, str]:
        """Its row of a table, after its name."""
        early = f" at step {len(self.losses)}" if self.outcome == "dropped" else ""
        return {
            "outcome": f"same as {self.same_as}" if self.same_as else self.outcome + early,
            "held-out loss": short(self.loss),
            "spread": short(self.spread, 2),
            "seeds": str(self.seeds),
            "rate": "-" if self.lr is None else f"{self.lr:.3g}",
        }

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"losses": list(map(finite, self.losses))}


@dataclass(frozen=True, eq=False)
class StartRace:
    steps: int
    starts: tuple[Standing, ...]
    """From the best on, once it has ended."""
    optimizer: str = "adam"
    batches: int = 0
    held_out: int = 0
    """How many batches each start trained on, and on how many others its loss was taken."""
    verdict: str = ""

    def __post_init__(self) -> None:
        if not self.starts or self.steps < 1:
            raise ValueError("a race has starts and steps")

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"starts": [start.to_dict() for start in self.starts]}

    @property
    def ceiling(self) -> float:
        """Where a chart may end. One loss of 1e30 would flatten all the others."""
        firsts = (float(start.losses[0]) for start in self.starts if len(start.losses))
        first = min(filter(math.isfinite, firsts), default=1.0)
        return first + abs(first)

    def mark(self, start: Standing) -> str:
        """What stands before its name on a chart: an arrow if it ends above the ceiling."""
        return "▲" if len(start.losses) and math.inf > start.losses[-1] > self.ceiling else ""

    @property
    def how(self) -> str:
        optimizer = "Adam at each start's best rate" if self.optimizer == "adam" else self.optimizer
        return (
            f"{counted(self.steps, 'step')} of {optimizer}, on {self.batches:,} batches with "
            f"{self.held_out:,} more held out"
        )


Watch = Callable[[float, StartRace | None], None]
"""Is shown the share of a check that is done, and any race so far. It may raise CancelledError."""
