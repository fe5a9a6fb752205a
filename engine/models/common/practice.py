"""A few steps of training on a copy: what is asked of an adapter, and what comes of it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Array
from ...numbers import finite
from ..motion import Motion

SMOOTHING = 0.1
"""The smoothing of made-up labels, lest huge logits learn one batch by heart the fastest."""

_WARMING, _COOLING = 0.1, 0.3
"""The shares of a race's steps in which the rate rises, and in which it falls."""


@dataclass(frozen=True)
class Schedule:
    """The steps that a model takes."""

    steps: int
    optimizer: str
    """adam or sgd. It serves, at `lr`, where the user brings no optimizer."""
    lr: float
    on_step: Callable[[], None] = lambda: None
    only: Collection[str] | None = None
    """The parameters that have to be trained, if not all do. Leaving the others saves memory."""
    own: bool = False
    """Whether the user's batches and optimizer serve, in place of the first batch and Adam."""
    heat: "Heat | None" = None

    def trains(self, name: str) -> bool:
        return self.only is None or name in self.only

    def rate(self, step: int) -> float:
        """In a race it rises and then falls to zero, which leaves the last loss less to chance."""
        if not self.heat:
            return self.lr
        return self.lr * min(self.warmth(step), (self.steps - step) / (_COOLING * self.steps))

    def warmth(self, step: int) -> float:
        """How far a warm-up has got."""
        return min(1, (step + 1) / (_WARMING * self.steps)) if self.heat else 1

    def goes_on(self, losses: Sequence[float]) -> bool:
        return math.isfinite(losses[-1]) and not (self.heat and self.heat.gives_up(losses))

    @property
    def shuffle(self) -> int:
        return self.heat.shuffle if self.heat else 0


@dataclass(frozen=True)
class Heat:
    """A run in a race. Only its losses are measured, so that it costs little beyond its steps."""

    shuffle: int
    """Seeds the order of the batches; 0 for the order in which they came."""
    gives_up: Callable[[Sequence[float]], bool]
    """Is shown the losses so far, at each step."""


@dataclass(frozen=True, eq=False)
class Practice:
    losses: tuple[float, ...]
    """The loss before each step. They end early, with one that is not finite, if it diverged."""
    update_ratios: Mapping[str, float]
    """For each parameter that the backward pass reached, its change over its size."""
    blind_loss: float | None
    """Against made-up labels, the least loss of a model that ignores its input."""
    optimizer: tuple[str, float | None]
    """Its name, and its rate if that is known."""
    held_out: float | None = None
    """The loss at the end on batches that it did not train on, if there are any."""
    motions: Mapping[str, Motion] = field(default_factory=dict)
    """What the user's own optimizer did to each parameter."""

    @property
    def final(self) -> float | None:
        """That loss, else the mean of the last three, which evens out dropout; None if diverged."""
        last = self.losses[-3:]
        return finite(sum(last) / len(last) if self.held_out is None else self.held_out)

    @property
    def setting(self) -> str:
        """What it was trained on."""
        if self.blind_loss is not None:
            return "made-up labels"
        return "one batch" if self.held_out is None else "fresh batches"

    def to_dict(self) -> dict[str, Any]:
        return {
            "optimizer": self.optimizer[0],
            "lr": self.optimizer[1],
            "on": self.setting,
            "losses": list(map(finite, self.losses)),
            "held_out": finite(self.held_out),
            "outcome": self._outcome(),
        }

    def _outcome(self) -> str:
        """A model trains if it gets well below the loss of one that ignores its input."""
        first, final = self.losses[0], self.final
        goal = first - abs(first) / 2 if self.blind_loss is None else 0.9 * self.blind_loss
        if final is None:
            return "fails"
        return "trains" if final < goal else "slow" if final < first - abs(first) / 10 else "fails"


def made_up_targets(examples: int, classes: int) -> Array:
    """A row of probabilities for each example. The examples take the classes in turn."""
    targets = np.full((examples, classes), SMOOTHING / classes, np.float32)
    targets[np.arange(examples), np.arange(examples) % classes] += 1 - SMOOTHING
    return targets


def blind_loss(examples: int, classes: int) -> float:
    """The least cross-entropy against those targets, for a model that ignores its input."""
    shares = made_up_targets(examples, classes).mean(0, np.float64)
    return float(-shares @ np.log(shares))
