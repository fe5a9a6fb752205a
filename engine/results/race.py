"""What `train` returns: each scheme's run at step 0, and how it then trained."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..arrays import Array
from ..errors import printable
from ..numbers import percent
from .formats import restored
from .report import Report

if TYPE_CHECKING:
    from ..views.picture import Picture

TITLES = {"adam": "Adam", "sgd": "SGD"}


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

    @property
    def title(self) -> str:
        return f"{TITLES.get(self.optimizer, self.optimizer)} at {self.lr:g}"

    @property
    def final_loss(self) -> float | None:
        """The mean over the last tenth of the steps."""
        last = self.losses[-1 - len(self.losses) // 10 :]
        return None if self.diverged or not len(last) else float((last / len(last)).sum())

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"losses": self.losses.tolist()}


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

    @classmethod
    def _own_fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        trainings = tuple(Training.from_dict(run["training"]) for run in stored["runs"])
        marks = {key: float(stored[key]) for key in ("chance", "baseline_accuracy")}
        return {"trainings": trainings} | marks

    def _own_keys(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("ok", "chance", "baseline_accuracy", "low_bar")}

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

    def picture(self) -> "Picture":
        from ..views.panels import LinePanel, PanelLine
        from ..views.picture import Picture

        # One scheme's loss of 1e30 would flatten all the others'.
        starts = [loss for t in self.trainings for loss in t.best().losses[:1].tolist()]
        ceiling = 100 * min(starts, default=np.inf)

        def lines(optimizer: str) -> Iterator[PanelLine]:
            for colour, (run, training) in enumerate(zip(self.runs, self.trainings, strict=True)):
                best = training.best(optimizer)
                losses = np.append(_smoothed(best.losses), [np.inf] * best.diverged)
                losses[losses > ceiling] = np.inf
                label = f"{run.scheme}: {training.outcome}, {percent(training.accuracy)} accuracy"
                yield PanelLine(label, colour, range(1, len(losses) + 1), losses)

        title = "Smoothed loss under {}, at the best rate"
        panels = [
            LinePanel(title.format(TITLES.get(name, name)), "step", list(lines(name)))
            for name in self.optimizers
        ]
        return Picture(self.summary, panels)

    def _table(self) -> list[list[str]]:
        rows = [
            [run.scheme, run.headline, t.outcome, percent(t.accuracy), t.best().title]
            for run, t in zip(self.runs, self.trainings, strict=True)
        ]
        return [["scheme", "at step 0", "outcome", "accuracy", "best attempt"], *rows]

    def _remarks(self) -> tuple[list[str], list[str]]:
        return self.advice, []

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.advice))


def _smoothed(losses: Array) -> Array:
    """A running mean over a twentieth of the steps or 100, since one batch's loss is noisy."""
    if (window := min(len(losses) // 20, 100)) < 2:
        return losses
    counts = np.minimum(np.arange(1, len(losses) + 1), window)
    return np.convolve(losses / window, np.ones(window))[: len(losses)] * (window / counts)
