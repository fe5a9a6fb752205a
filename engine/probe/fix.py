"""Looks for a fix, and confirms it by running the very code that is printed on a copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch.nn.parameter import is_lazy

from ..checkpoints.tensors import named, some
from ..errors import InputError
from ..numbers import finite
from ..results.check import Fix, Outcome
from . import proposals
from .causes import unscaled_input
from .judge import Judgement, judge
from .measure import Subject, measure
from .proposals import Proposal
from .signals import matrices_in
from .snippet import snippet

_DRAWS = 3
_LARGE_MODEL = 20_000_000
"""From this many weights one draw is enough: wide layers vary little, and each try is slow."""

_COMFORTABLE = 1.3
"""Decades of drift. Nearer to an error than this, the user's own draw might fail."""
_ADJUSTMENTS = 3


def _outcome(judgement: Judgement) -> Outcome:
    def furthest(forward: bool) -> float | None:
        found = (drift for drift in judgement.drifts if drift.forward == forward)
        worst = max(found, key=lambda drift: drift.furthest.excess, default=None)
        return finite(worst.furthest.change * (1 if worst.grows else -1)) if worst else None

    loss = judgement.wiring.trace.cross_entropy
    errors = sum(finding.severity == "error" for finding in judgement.findings)
    verdict = judgement.run("", 0).verdict
    entropy = finite(loss.value) if loss else None
    return Outcome(verdict, errors, furthest(True), furthest(False), entropy)


@dataclass(frozen=True, eq=False)
class _Try:
    what: str
    code: str
    draws: tuple[Judgement, ...]

    @property
    def ok(self) -> bool:
        return bool(self.draws) and all(draw.ok for draw in self.draws)

    @property
    def drift(self) -> float:
        return max(draw.drift for draw in self.draws)


def find_fix(subject: Subject, seed: int, before: Judgement, step: Callable[[], None]) -> Fix:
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


def _failure(tried: list[_Try], before: Judgement) -> str:
    if not tried:
        return "No re-initialization helps, as the model has no trainable weights to draw again."
    left = [finding for draw in tried[-1].draws[-1:] for finding in draw.findings]
    remains = f", and the last left {left[0].code} at {named(left[0].name or '')}" if left else ""
    change = unscaled_input(before.wiring) or "The model's structure or buffers must change."
    return (
        f"No re-initialization helps: {len(tried)} {'was' if len(tried) == 1 else 'were'} tried "
        f"on a copy{remains}. {change}"
    )


def _attempts(subject: Subject, seed: int, before: Judgement) -> Iterator[_Try]:
    wiring = before.wiring
    for proposal in proposals.repairs(wiring):
        yield _try(subject, seed, before, proposal)
    if not proposals.redraw(wiring).plan:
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


def _rate(judgement: Judgement) -> float:
    """Signed decades for each matrix, within what a gain could sensibly make up for."""
    if (worst := judgement.worst) is None:
        return 0.0
    rate = min(1.0, worst.furthest.change / max(1, matrices_in(judgement.wiring, worst.span)))
    return rate if worst.grows else -rate


def _code(subject: Subject, before: Judgement, proposal: Proposal) -> str:
    tensors = [parameter.tensor for parameter in before.wiring.trace.parameters.values()]
    lines = ["import torch", ""]
    if _lazy(subject):
        lines.append("# Run this after a first forward pass, which gives lazy layers their shapes.")
    lines += snippet(proposal.plan, {tensor.name: len(tensor.kernel.shape) for tensor in tensors})
    raw = any(finding.code == "uninitialized" for finding in before.findings)
    if raw and any(hasattr(module, "reset_running_stats") for module in subject.model.modules()):
        lines += [
            "for module in model.modules():",
            '    if hasattr(module, "reset_running_stats"):',
            "        module.reset_running_stats()",
        ]
    buffers = [b.name for b in before.wiring.trace.buffers if "running_" not in b.name]
    if raw and buffers:
        lines.append(f"# Buffers may be raw memory too; compute them again: {some(buffers)}.")
    return "\n".join(lines)


def _lazy(subject: Subject) -> bool:
    return any(is_lazy(parameter) for parameter in subject.model.parameters())


def _try(subject: Subject, seed: int, before: Judgement, proposal: Proposal) -> _Try:
    code, draws = _code(subject, before, proposal), []
    small = before.wiring.trace.size < _LARGE_MODEL
    for draw in range(seed, seed + (_DRAWS if small else 1)):
        with subject.lent(draw, copied=True):
            try:
                if _lazy(subject):
                    measure(subject, draw)
                exec(code, {"model": subject.model})
                draws.append(judge(measure(subject, draw)))
            except (InputError, RuntimeError):  # the model rejects these weights
                return _Try(proposal.what, code, ())
        if not draws[-1].ok:
            break
    return _Try(proposal.what, code, tuple(draws))
