"""Holds a fix against training: a few steps on a copy with it, and as many without it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...errors import InputError
from ...models.adapter import Subject
from ...models.common.practice import Practice, Schedule
from ...models.plan import Plan
from ...models.trace import Trace
from ...models.user_errors import OutOfMemoryError
from ...names import some
from ...numbers import short
from ...results.check import FinalLosses
from ..examination import Examination
from ..first_steps import RATE, stepped

_LARGE_MODEL = 20_000_000
"""From this many weights each pass is slow, and one draw varies little from another."""

_STEPS, _LARGE_STEPS = 20, 5
_NOISE = 0.02
"""The share of the loss by which two runs from equally good starts may end apart."""
_LEARNED = 0.1
"""The share of its first loss that a model must lose to have learned, and the share of that gain
below which another has not."""


class NotConfirmedError(Exception):
    """Training speaks against a fix. The message says what it did."""


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains copies of a model, which has been examined as it was `before` any fix."""

    subject: Subject
    seed: int
    before: Examination
    on_step: Callable[[], None]
    _unmended: dict[tuple[int, float], Practice | None] = field(default_factory=dict)

    @property
    def large(self) -> bool:
        return self.before.trace.size >= _LARGE_MODEL

    @property
    def rate(self) -> float:
        """Adam's usual rate, and a tenth of it for a large or a trained model."""
        return RATE / 10 if self.before.trained or self.large else RATE

    def measure(self, plan: Plan) -> Trace | None:
        """A pass through a copy after a plan; None if the model rejects the new weights."""
        self.on_step()
        try:
            return self.subject.trace(self.seed, self.subject.code(plan, self.before.trace))
        except OutOfMemoryError:
            raise
        except InputError:
            return None

    def examine(self, code: str, draw: int = 0) -> Examination:
        """Of a copy on which the code has been run."""
        self.on_step()
        trace = self.subject.trace(self.seed + draw, code)
        return self.before.after(stepped(self.subject, trace, self.seed + draw, code))

    def practise(self, code: str | None, steps: int, rate: float) -> Practice:
        schedule = Schedule(steps, "adam", rate, self.on_step, own=True)
        return self.subject.practise(self.seed, schedule, self.before.trace.objective, code)

    def confirm(self, code: str) -> tuple[FinalLosses, bool]:
        """The losses, and whether the model learns only with the fix.

        It raises NotConfirmedError if the mended model ends worse, or leaves weights stuck.

        Large weights act like a large rate, and learn one batch by heart sooner. So a fix that is
        behind gets longer runs at other rates, as does the model without it, and the best count.
        The user's own optimizer keeps its rate, so it gets one longer run.
        Trained weights get no such chance: there, to be behind at first is the very harm.
        """
        steps, rate = _LARGE_STEPS if self.large else _STEPS, self.rate
        others = [] if self.before.trained else [(4 * steps, 4 * rate), (4 * steps, rate / 3)]
        others = others[:1] if "optimizer" in self.subject.settings else others
        befores, afters = [], []
        for setting in [(steps, rate), *others]:
            try:
                practice = self.practise(code, *setting)
            except OutOfMemoryError:
                raise
            except InputError as error:
                raise NotConfirmedError(f"could not be trained ({error})") from None
            without = self._without(*setting)
            befores.append(without.final if without else None)
            afters.append(practice.final)
            before, after = (
                min((x for x in xs if x is not None), default=None) for xs in (befores, afters)
            )
            if after is not None and (
                before is None or after <= before + _NOISE * _scale(practice, before)
            ):
                if stuck := self._stuck(practice):
                    raise NotConfirmedError(f"left {some(stuck)} stuck in training")
                learns = practice.losses[0] - after > _LEARNED * abs(practice.losses[0])
                needed = learns and _idles(without, after)
                return FinalLosses(
                    setting[0], before, after, practice.optimizer[0], practice.setting
                ), needed
        if after is None:
            raise NotConfirmedError("diverged in training")
        raise NotConfirmedError(f"trained to a loss of {short(after)}, not {short(before)}")

    def _without(self, steps: int, rate: float) -> Practice | None:
        if (steps, rate) not in self._unmended:
            try:
                self._unmended[steps, rate] = self.practise(None, steps, rate)
            except OutOfMemoryError:
                raise
            except InputError:  # nans can make the model's own code fail
                self._unmended[steps, rate] = None
        return self._unmended[steps, rate]

    def _stuck(self, practice: Practice) -> list[str]:
        """Weights and scales that never moved, unless the code cuts off a few whatever they are."""
        trace = self.before.trace
        moving = {n for n, (_, use) in trace.first_uses.items() if use.role != "shift"}
        still = [n for n, ratio in practice.update_ratios.items() if n in moving and not ratio]
        if len(still) > len(moving) / 10:
            return still
        return [n for n in still if trace.parameters[n].learns or trace.values(n).constant]


def _idles(practice: Practice | None, goal: float) -> bool:
    """Whether a run gets next to none of the way to this loss."""
    if practice is None or practice.final is None:
        return True
    first = practice.losses[0]
    return first - practice.final < _LEARNED * (first - goal)


def _scale(practice: Practice, without: float) -> float:
    """One batch may be learned to a loss of zero, which would leave no room for noise."""
    return abs(practice.losses[0] if practice.held_out is None else without)
