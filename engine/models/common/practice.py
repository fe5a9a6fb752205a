"""A few steps of Adam on the one batch: what is asked of an adapter, and what comes of it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array
from ...numbers import finite

SMOOTHING = 0.1
"""The smoothing of made-up labels, lest huge logits learn one batch by heart the fastest."""


@dataclass(frozen=True)
class Schedule:
    """The steps that a model takes, all on one batch."""

    steps: int
    optimizer: str
    """adam or sgd. It serves, at `lr`, where the user brings no optimizer."""
    lr: float
    on_step: Callable[[], None] = lambda: None
    only: Collection[str] | None = None
    """The parameters that have to be trained, if not all do. Leaving the others saves memory."""

    def trains(self, name: str) -> bool:
        return self.only is None or name in self.only


@dataclass(frozen=True, eq=False)
class Practice:
    losses: tuple[float, ...]
    """The loss before each step. They end early, with one that is not finite, if it diverged."""
    update_ratios: Mapping[str, float]
    """For each parameter that the backward pass reached, its change over its size."""
    blind_loss: float | None
    """Against made-up labels, the least loss of a model that ignores its input."""

    @property
    def final(self) -> float | None:
        """The mean of the last three losses, which evens out dropout; None if it diverged."""
        last = self.losses[-3:]
        return finite(sum(last) / len(last))

    def to_dict(self, rate: float) -> dict[str, Any]:
        losses = list(map(finite, self.losses))
        return {"optimizer": "adam", "lr": rate, "losses": losses, "outcome": self._outcome()}

    def _outcome(self) -> str:
        """A model trains if it gets well below the loss of one that ignores its input."""
        first, final = self.losses[0], self.final
        goal = first - abs(first) / 2 if self.blind_loss is None else 0.9 * self.blind_loss
        if final is None:
            return "fails"
        return "trains" if final < goal else "slow" if final < first - abs(first) / 10 else "fails"


def update_ratio(change: float, size: float) -> float:
    """A change's norm over its parameter's, which for one that started at zero is its norm now."""
    return change and change / (size or change)


def made_up_targets(examples: int, classes: int) -> Array:
    """A row of probabilities for each example. The examples take the classes in turn."""
    targets = np.full((examples, classes), SMOOTHING / classes, np.float32)
    targets[np.arange(examples), np.arange(examples) % classes] += 1 - SMOOTHING
    return targets


def blind_loss(examples: int, classes: int) -> float:
    """The least cross-entropy against those targets, for a model that ignores its input."""
    shares = made_up_targets(examples, classes).mean(0, np.float64)
    return float(-shares @ np.log(shares))
