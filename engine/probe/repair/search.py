"""Looks for a fix, and confirms it by running the very code that is printed on a copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...checkpoints.tensors import named
from ...diagnosis.causes import unscaled_input
from ...diagnosis.judge import matrices_in
from ...errors import InputError
from ...numbers import finite
from ...results.check import Fix, Outcome
from ...results.findings import verdict_of
from ..adapter import Subject
from ..examination import Examination, examine
from . import proposals
from .plan import Plan

_DRAWS = 3
_LARGE_MODEL = 20_000_000
"""From this many weights one draw is enough: wide layers vary little, and each try is slow."""

_COMFORTABLE = 1.3
"""Decades of drift. Nearer to an error than this, the user's own draw might fail."""
_ADJUSTMENTS = 3


def _outcome(examination: Examination) -> Outcome:
    def furthest(forward: bool) -> float | None:
        found = (drift for drift in examination.drifts if drift.forward == forward)
        worst = max(found, key=lambda drift: drift.excess.max(), default=None)
        return finite(worst.decades) if worst else None

    loss = examination.wiring.trace.cross_entropy
    errors = sum(finding.severity == "error" for finding in examination.findings)
    verdict = verdict_of(examination.findings)
    entropy = finite(loss.value) if loss else None
    return Outcome(verdict, errors, furthest(True), furthest(False), entropy)


@dataclass(frozen=True, eq=False)
class _Try:
    what: str
    code: str
    draws: tuple[Examination, ...]

    @property
    def ok(self) -> bool:
        return bool(self.draws) and all(draw.ok for draw in self.draws)

    @property
    def drift(self) -> float:
        return max(draw.drift for draw in self.draws)


def find_fix(subject: Subject, seed: int, before: Examination, step: Callable[[], None]) -> Fix:
    tried: list[_Try] = []
    for attempt in _attempts(subject, seed, before):
        step()
        tried.append(attempt)
        if attempt.ok and attempt.drift < _COMFORTABLE:
            break
    outcome = _outcome(before)
    best = min((attempt for attempt in tried if attempt.ok), key=lambda a: a.drift, default=None)
    if not best:
        return Fix(_failure(tried, before), outcome)
    after, count = _outcome(best.draws[0]), len(best.draws)
    reason = (
        f"{best.what}. On a copy, that turns {outcome.verdict} into {after.verdict}"
        f"{f', with no error in {count} draws' if count > 1 else ''}."
    )
    return Fix(reason, outcome, after, best.code)


def _failure(tried: list[_Try], before: Examination) -> str:
    if not tried:
        return "No re-initialization helps, as the model has no trainable weights to draw again."
    left = [finding for draw in tried[-1].draws[-1:] for finding in draw.findings]
    remains = f", and the last left {left[0].code} at {named(left[0].name or '')}" if left else ""
    change = "" if before.trace.ids else unscaled_input(before.figures)
    change = change or "The model's structure or buffers must change."
    return (
        f"No re-initialization helps: {len(tried)} {'was' if len(tried) == 1 else 'were'} tried "
        f"on a copy{remains}. {change}"
    )


def _attempts(subject: Subject, seed: int, before: Examination) -> Iterator[_Try]:
    wiring = before.wiring
    for plan in proposals.repairs(before):
        yield _try(subject, seed, before, plan)
    if not proposals.redraw(wiring).changes:
        return
    for bias_std in (0.0, 1.0) if proposals.wants_biases(wiring) else (0.0,):
        times = 1.0
        for _ in range(1 + _ADJUSTMENTS):
            attempt = _try(subject, seed, before, proposals.redraw(wiring, times, bias_std))
            yield attempt
            # Padding, pooling and constant factors cost each layer a share that theory misses.
            rates = [_rate(draw) for draw in attempt.draws if draw.drift > 0.5]
            if not rates:
                break
            times = round(times / 10 ** (sum(rates) / len(attempt.draws)), 3)


def _rate(examination: Examination) -> float:
    """Signed decades for each matrix, within what a gain could sensibly make up for."""
    if (worst := examination.worst) is None:
        return 0.0
    rate = min(1.0, abs(worst.decades) / max(1, matrices_in(examination.anatomy, worst.span)))
    return rate if worst.grows else -rate


def _try(subject: Subject, seed: int, before: Examination, plan: Plan) -> _Try:
    code, draws = subject.code(plan, before.trace), []
    for draw in range(seed, seed + (_DRAWS if before.trace.size < _LARGE_MODEL else 1)):
        try:
            draws.append(examine(subject.trace(draw, code)))
        except InputError:  # the model rejects these weights
            return _Try(plan.what, code, ())
        if not draws[-1].ok:
            break
    return _Try(plan.what, code, tuple(draws))
