"""Whether a start trains, the likely reason where it does not, and what to try."""

import math
from dataclasses import dataclass, replace

from ..experiments.experiment import Experiment
from ..numbers import percent, short
from ..results.race import TITLES, Training
from ..results.run import Run
from ..schemes.scheme import Scheme
from .remedies import isometric_start

TRAINS, SLOW = 0.9, 0.2
"""Shares of the way from chance to the baseline."""

SOUND_START = "he:bias_std=0.5"
"""Without biases, a ReLU network cannot tell an example from its multiples."""

_BLURRED_COSINE = 0.9
_BLURRED_IN_PLANE = 0.99
"""Points in a plane begin far more alike than clusters do, and He learns them from 0.92."""
_FEW_DIRECTIONS = 1 / 16
_NOISE_STDS = 2.5


@dataclass(frozen=True)
class Yardstick:
    """What an accuracy is held against."""

    chance: float
    baseline: float
    linear: float
    """The accuracy of the head alone, which is one candidate for the baseline."""
    tested: int
    spiral: bool = False
    """On it every layer has a bias to train, even if its scheme draws none."""

    @property
    def luck(self) -> float:
        """The accuracy that the best of some guesses may reach on this few examples."""
        error = math.sqrt(self.chance * (1 - self.chance) / self.tested)
        return self.chance + min(_NOISE_STDS * error, (1 - self.chance) / 2)

    def reached(self, accuracy: float, share: float) -> bool:
        mark = self.chance + share * (self.baseline - self.chance)
        return accuracy >= max(mark, self.luck) - 1e-9

    def outcome(self, accuracy: float) -> str:
        if self.reached(accuracy, TRAINS):
            return "trains"
        return "slow" if self.reached(accuracy, SLOW) else "fails"

    @property
    def notes(self) -> tuple[str, ...]:
        if self.baseline - self.chance > max(self.luck - self.chance, (1 - self.chance) / 5):
            return ()
        return (
            f"the baseline is only {percent(self.baseline)}, where chance is "
            f"{percent(self.chance)}, so the outcome is a low bar; compare the accuracies",
        )


def explained(
    training: Training, run: Run, experiment: Experiment, scheme: Scheme, yardstick: Yardstick
) -> Training:
    """With its account, and the message that adds the commands to turn to."""
    account = _account(training, run, experiment, scheme, yardstick)
    advice = "`initx tune --train` looks for a start that trains."
    if not run.ok:
        advice = f"`initx propagate` names the cause, and {advice}"
    message = account if training.outcome == "trains" else f"{account} {advice}"
    return replace(training, account=account, message=message)


def _account(
    training: Training, run: Run, experiment: Experiment, scheme: Scheme, yardstick: Yardstick
) -> str:
    reach = f"reaches {percent(training.accuracy)}"
    if training.outcome == "trains":
        return _success(training, run, yardstick, reach)

    if diverges := all(attempt.diverged for attempt in training.attempts):
        what = "every attempt diverges"
    elif training.outcome == "slow":
        what = f"it learns slowly: it {reach} where the baseline is "
        what += percent(yardstick.baseline)
    else:
        what = f"it does not learn: it {reach} where chance is {percent(yardstick.chance)}"

    if not run.ok:
        return f"It is {run.headline} at step 0, and {what}."
    network = experiment.network
    curved = not (yardstick.notes or yardstick.reached(yardstick.linear, TRAINS))
    bends = not network.positions and network.activation.name != "linear"
    if diverges:
        reason, advice = "Its steps are too large at these rates.", "Try a smaller --lr."
    elif reason := _lost_geometry(training, experiment, yardstick.spiral):
        start = isometric_start(network)
        untried = start and start != scheme.having(seed_offset=0)
        advice = f"Try --init {start}." if untried else ""
    elif curved and bends and not (yardstick.spiral or scheme.recipe(network.kernel).bias):
        reason = "The task is not linear, and this start has no biases."
        advice = f"Try a start that has some, such as --init {SOUND_START}."
    else:
        reason = "Nothing is lost at step 0 that would explain it."
        advice = "Try more --steps or another --lr."
    return f"It is {run.headline} at step 0, and yet {what}. {reason} {advice}".strip()


def _success(training: Training, run: Run, yardstick: Yardstick, reach: str) -> str:
    best = training.best()
    despite = "" if run.ok else f", though it is {run.headline} at step 0"
    message = f"It trains{despite}: it {reach} with {best.title}."
    for name in dict.fromkeys(attempt.optimizer for attempt in training.attempts):
        other = training.best(name)
        if other.diverged:
            message += f" Under {TITLES[name]} it diverges."
        elif name != best.optimizer and not yardstick.reached(other.accuracy or 0, TRAINS):
            message += f" Under {TITLES[name]} it reaches only {percent(other.accuracy)}."
    return message


def _lost_geometry(training: Training, experiment: Experiment, spiral: bool) -> str:
    cosine, rank, network = training.input_cosine, training.jacobian_rank, experiment.network
    directions = min(network.widths) * math.prod(network.positions)
    reasons = []
    if cosine is not None and cosine > (_BLURRED_IN_PLANE if spiral else _BLURRED_COSINE):
        reasons.append(f"by the last layer any two inputs look alike (cosine {cosine:.3f})")
    if rank is not None and rank < _FEW_DIRECTIONS * directions:
        reasons.append(
            f"its gradient passes along only {short(rank, 2)} of {directions:,} directions "
            "(the Jacobian's rank)"
        )
    return f"The likely reason is that {', and '.join(reasons)}." if reasons else ""
