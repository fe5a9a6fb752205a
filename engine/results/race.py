"""What `train` returns: each scheme's run at step 0, and how it then trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from ..errors import printable
from ..numbers import finite
from .formats import restored
from .report import Report

TITLES = {"adam": "Adam", "sgd": "SGD"}
SIDE = 40
"""The places along each side of a decision boundary's square."""


@dataclass(frozen=True, eq=False)
class Points:
    """Some examples of the spiral, in the square from −1 to 1."""

    x: Array
    y: Array
    classes: Array

    def __post_init__(self) -> None:
        if not np.isfinite(np.stack([self.x, self.y, self.classes])).all():
            raise ValueError("a point needs its place and its class")


@dataclass(frozen=True, eq=False)
class Attempt:
    """One optimizer at one learning rate."""

    optimizer: str
    lr: float
    accuracy: float | None
    """None while it runs, and chance once it has diverged."""
    diverged: bool
    losses: Array = field(repr=False)
    """Each step's, as far as they are finite."""
    boundary: Array | None = field(default=None, repr=False)
    """On the spiral, the probability of class 1 over its square, row by row from the top."""
    update_ratios: Array | None = field(default=None, repr=False)
    """On the spiral, each layer's mean so far, from layer 1."""

    def __post_init__(self) -> None:
        if self.boundary is not None and not np.isfinite(self.boundary.reshape(SIDE, SIDE)).all():
            raise ValueError("a boundary needs every value")

    @property
    def title(self) -> str:
        return f"{TITLES.get(self.optimizer, self.optimizer)} at {self.lr:g}"

    @property
    def final_loss(self) -> float | None:
        """The mean over the last tenth of the steps."""
        last = self.losses[-1 - len(self.losses) // 10 :]
        return None if self.diverged or not len(last) else float((last / len(last)).sum())

    def to_dict(self) -> dict[str, Any]:
        arrays = {key: x for key, x in vars(self).items() if isinstance(x, np.ndarray)}
        plain = {key: getattr(self, key) for key in ("optimizer", "lr", "accuracy", "diverged")}
        return plain | {key: list(map(finite, x.tolist())) for key, x in arrays.items()}


@dataclass(frozen=True, eq=False)
class Training:
    """How one scheme trained. With trials, its figures are the medians over the seeds."""

    accuracy: float
    outcome: str
    attempts: tuple[Attempt, ...]
    seed: int
    """The one whose attempts these are: with trials, the one of median accuracy."""
    accuracies: tuple[float, ...]
    """The best attempt's, for each seed."""
    input_cosine: float | None
    jacobian_rank: float | None
    message: str = ""
    account: str = ""
    """The message without the commands that it recommends."""

    def best(self, optimizer: str | None = None) -> Attempt:
        """The most accurate attempt, of one optimizer or of all. The lower loss breaks a tie."""
        attempts = (a for a in self.attempts if optimizer in (None, a.optimizer))
        return max(attempts, key=lambda a: (not a.diverged, a.accuracy, -(a.final_loss or 0)))

    def to_dict(self) -> dict[str, Any]:
        attempts = [attempt.to_dict() for attempt in self.attempts]
        return vars(self) | {"attempts": attempts, "accuracies": list(self.accuracies)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Training":
        training = restored(cls, stored)
        ended = [a.accuracy is not None and np.isfinite(a.losses).all() for a in training.attempts]
        if not (ended and all(ended)):
            raise ValueError("a training needs attempts, each with its accuracy and its losses")
        return training


@dataclass(frozen=True, eq=False, repr=False)
class Race(Report):
    command: ClassVar[str] = "train"

    trainings: tuple[Training, ...] = ()
    """One for each run."""
    chance: float = 0.0
    baseline_accuracy: float = 0.0
    low_bar: bool = False
    """Whether the baseline is so near chance that an outcome says little."""
    points: Points | None = None

    @classmethod
    def _own_fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        trainings = tuple(Training.from_dict(run["training"]) for run in stored["runs"])
        marks = {key: float(stored[key]) for key in ("chance", "baseline_accuracy")}
        return {"trainings": trainings} | marks

    def _own_keys(self) -> dict[str, Any]:
        keys = {key: getattr(self, key) for key in ("ok", "chance", "baseline_accuracy", "low_bar")}
        if self.points:
            keys["points"] = {key: values.tolist() for key, values in vars(self.points).items()}
        return keys

    def _run_keys(self, index: int) -> dict[str, Any]:
        return {"training": self.trainings[index].to_dict()}

    @property
    def ok(self) -> bool:
        """Whether every scheme trains."""
        return all(training.outcome == "trains" for training in self.trainings)

    @property
    def optimizers(self) -> list[str]:
        return list(dict.fromkeys(attempt.optimizer for attempt in self.trainings[0].attempts))

    @property
    def advice(self) -> list[str]:
        pairs = zip(self.runs, self.trainings, strict=True)
        return [f"{run.scheme}: {training.message}" for run, training in pairs]

    def rows(self) -> list[dict[str, Any]]:
        """One for each attempt."""
        return [
            {"scheme": run.scheme, "verdict": run.verdict, "outcome": training.outcome}
            | {key: getattr(attempt, key) for key in ("optimizer", "lr", "accuracy", "diverged")}
            | {"steps": len(attempt.losses), "final_loss": attempt.final_loss}
            | {"input_cosine": training.input_cosine, "jacobian_rank": training.jacobian_rank}
            for run, training in zip(self.runs, self.trainings, strict=True)
            for attempt in training.attempts
        ]

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.advice))
