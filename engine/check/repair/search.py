"""Looks for a fix. The very code that is printed runs on a copy, which is checked and trained."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ...diagnosis.decades import RESIZED_DECADES
from ...diagnosis.judge import matrices_in
from ...errors import InputError, listed
from ...models.plan import Change, Draw, Orthogonalize, Plan, Rows
from ...models.user_errors import OutOfMemoryError
from ...names import named, some
from ...numbers import finite, short
from ...results.check import Fix, Outcome, titled
from ...results.findings import SEVERITIES, Cause, Finding, verdict_of
from ...results.run import BANDED
from ..examination import Examination
from ..first_steps import stepped
from .permits import Permits
from .proposals import Proposer
from .training import NotConfirmedError, Trainer

_DRAWS = 3
_ROUNDS = 4
_LOCAL = {"unlike_peers", "loud_adapter", "drowned", "outliers", "duplicate_weights"}
"""Findings that are no reason to draw everything again."""
_OF_THE_GRADIENT = {"no_gradient"} | {
    f"gradient_{what}" for what in ("vanishing", "exploding", "underflow", "overflow")
}


@dataclass(frozen=True, eq=False)
class _Attempt:
    plan: Plan
    code: str
    draws: tuple[Examination, ...]
    """The check of each draw; none if the model rejects the new weights."""

    @property
    def alarms(self) -> list[Finding]:
        """The alarms that a redraw could mend."""
        found = (finding for draw in self.draws for finding in draw.alarms)
        return [
            finding for finding in found if finding.severity == "error" or not finding.cause.in_code
        ]

    @property
    def ok(self) -> bool:
        return bool(self.draws) and all(draw.ok for draw in self.draws)


class Search:
    def __init__(self, trainer: Trainer, kept: Collection[str]) -> None:
        """`kept` are the tensors that no fix may touch."""
        self.trainer, self.before = trainer, trainer.before
        self._kept, self._permits = kept, Permits(self.before, kept)
        self._refusals: list[str] = []

    def fix(self) -> Fix | None:
        """A fix or the reason why there is none; None if there is nothing to mend."""
        before, alarms = self.before, self.before.alarms
        if not alarms:
            return None
        if cause := _mistake_in_code(before):
            lead = "No redraw is offered, as the mistake is in the code."
            return Fix(f"{lead} {cause.reason} {cause.remedy}", _outcome(before))
        try:
            if before.provenance.unproven:  # then a fix that keeps the answers comes first
                self._permits = Permits(before, self._kept, wary=True)
                if (fix := self._first_confirmed()).ok or not _passes_for_fresh(before):
                    return fix
                self._permits, self._refusals = Permits(before, self._kept), []
            return self._first_confirmed()
        except (OutOfMemoryError, MemoryError):
            reason = "No fix was tried to the end: a copy of the model ran out of memory."
            return Fix(f"{reason} Use a smaller batch or a shallower model.", _outcome(before))

    def _first_confirmed(self) -> Fix:
        flawed = []
        for attempt in self._attempts():
            changes = attempt.plan.changes
            if not all(self._permits.keep_answers(changes, draw) for draw in attempt.draws[:1]):
                continue
            if attempt.ok and not attempt.alarms:
                if fix := self._confirmed(attempt):
                    return fix
            elif attempt.ok and not self.before.ok:
                flawed.append(attempt)
            else:
                left = (f"left {f.code} at {named(f.name or '')}" for f in attempt.alarms)
                self._refuse(attempt, next(left, "made the model fail"))
        # To trade an error for a warning is still worth offering, as long as it says so.
        flawed.sort(key=lambda attempt: (len(attempt.alarms), max(d.drift for d in attempt.draws)))
        return next(filter(None, map(self._confirmed, flawed[:2])), None) or self._failure()

    def _attempts(self) -> Iterator[_Attempt]:
        """The attempts in turn, from the one that changes the fewest values on."""
        proposer = Proposer(self.before, self._permits)
        yield from self._local_attempts(proposer)
        if all(
            finding.code in _LOCAL for finding in self.before.alarms if not finding.cause.in_code
        ):
            return
        grows = any(drift.grows and drift.severity for drift in self.before.drifts)
        if grows and (plan := proposer.damped()).changes:
            yield self._try(plan)
        if proposer.redraw().changes:
            for bias_std in (0.0, 1.0) if proposer.wants_biases else (0.0,):
                yield from self._redraws(proposer, bias_std)

    def _local_attempts(self, proposer: Proposer) -> Iterator[_Attempt]:
        """Mending one fault may show the next, so each round adds what the last check asks for."""
        changes: dict[str, Change] = {}
        for _ in range(_ROUNDS):
            if not (more := proposer.local()).keys() - changes.keys():
                return
            changes = more | changes
            yield (attempt := self._try(Plan(f"Change only {some(changes)}", changes)))
            if not attempt.draws:
                return
            proposer = Proposer(attempt.draws[-1], self._permits)

    def _redraws(self, proposer: Proposer, bias_std: float) -> Iterator[_Attempt]:
        """Padding, pooling and constant factors cost each layer a share that theory misses.

        So each round corrects the gain by the drift that the last one left.
        """
        times, extra = 1.0, dict[str, Change]()
        for _ in range(_ROUNDS):
            plan = proposer.redraw(times, bias_std)
            yield (attempt := self._try(_with(plan, extra)))
            # What was drawn as badly as the rest stands out once the rest is mended.
            if not extra and attempt.draws and attempt.draws[-1].stored:
                extra = Proposer(attempt.draws[-1], self._permits).local()
                if extra.keys() - plan.changes.keys():
                    yield (attempt := self._try(_with(plan, extra)))
            rates = [_rate(draw) for draw in attempt.draws if draw.drift > RESIZED_DECADES]
            if not (rates and attempt.alarms):
                return
            times = round(times / 10 ** (sum(rates) / len(attempt.draws)), 3)

    def _try(self, plan: Plan) -> _Attempt:
        trainer, draws = self.trainer, []
        code = trainer.subject.code(plan, self.before.trace)
        random = any(map(_is_random, plan.changes.values()))
        for draw in range(_DRAWS if random and not trainer.large else 1):
            trainer.on_step()
            try:
                trace = trainer.subject.trace(trainer.seed + draw, code)
                trace = stepped(trainer.subject, trace, trainer.seed + draw, code)
                draws.append(Examination(trace, self.before.provenance))
            except OutOfMemoryError:
                raise
            except InputError:
                return _Attempt(plan, code, ())
            if not draws[-1].ok:
                break
        return _Attempt(plan, code, tuple(draws))

    def _confirmed(self, attempt: _Attempt) -> Fix | None:
        if strays := self.trainer.subject.altered(attempt.code) - attempt.plan.changes.keys():
            self._refuse(attempt, f"changed {some(sorted(strays))} as well")
            return None
        try:
            training, needed = self.trainer.confirm(attempt.code)
        except NotConfirmedError as why:
            self._refuse(attempt, str(why))
            return None
        mended = attempt.draws[0]
        left = dict.fromkeys(finding.code for finding in (*attempt.alarms, *mended.alarms))
        result = f"only the warning {listed(map(named, left), 'and')}" if left else "no alarm"
        draws = f" in {len(attempt.draws)} draws" if len(attempt.draws) > 1 else ""
        without = "diverges" if training.before is None else f"is {short(training.before)}"
        reason = (
            f"{attempt.plan.what}. Tried on a copy, this leaves {result}{draws}. After "
            f"{training.steps} steps of {titled(training.optimizer)} on {training.on}, the "
            f"{'held-out ' if training.on == 'fresh batches' else ''}loss is "
            f"{short(training.after)}, and without the fix it {without}."
        )
        if self._permits.trusts(attempt.plan.changes):
            reason += " It takes the weights for fresh, as none shows a sign of training."
        if needed and self.before.ok:
            self.before.promote(
                {finding.code for finding in self.before.alarms} - left.keys(),
                f"As it is, the model learns next to nothing in {training.steps} steps.",
            )
        same = len(mended.trace.layers) == len(self.before.trace.layers)
        return Fix(
            reason,
            _outcome(self.before),
            _outcome(mended),
            attempt.code,
            training,
            {key: mended.figures[key] for key in BANDED if same},
            tuple(attempt.plan.changes),
        )

    def _refuse(self, attempt: _Attempt, why: str) -> None:
        self._refusals.append(f"{attempt.plan.what}: that {why}.")

    def _failure(self) -> Fix:
        before, tried = self.before, self._refusals
        reason = "No fix is offered: what is at fault is frozen, kept or not a parameter."
        if len(tried) > 3:
            tried = [*tried[:2], f"{len(tried) - 3} more failed too.", tried[-1]]
        if tried:
            reason = f"None of the fixes that were tried on a copy held. {' '.join(tried)}"
        if withheld := self._permits.withheld:
            reason = (
                f"No fix is offered, as a change to {some(withheld)} could cost what the model has "
                f"learned: {before.provenance.why}. {_remedy(before)}"
            )
        if cause := before.unscaled_input:
            reason = f"{reason} {cause.reason} {cause.remedy}"
        return Fix(reason, _outcome(before))


def _mistake_in_code(examination: Examination) -> Cause | None:
    """One that a redraw could only hide. A fault in the stored values comes first."""
    for fault in examination.mistakes:
        if fault.finding.severity == "error":
            return fault.finding.cause
    causes = [finding.cause for finding in examination.alarms]
    if all(cause.in_code for cause in causes):
        return causes[0]
    if examination.stored:
        return None
    if causes[0].in_code and not examination.ok:
        return causes[0]
    # On the wrong input, sound weights look wrong too.
    return examination.unscaled_input if examination.unscaled_input in causes else None


def _with(plan: Plan, extra: Mapping[str, Change]) -> Plan:
    if not (new := {name: change for name, change in extra.items() if name not in plan.changes}):
        return plan
    return Plan(f"{plan.what}, and change {some(new)}", {**plan.changes, **new})


def _is_random(change: Change) -> bool:
    drawn = isinstance(change, Draw) and not change.rescaled
    return drawn or isinstance(change, Orthogonalize | Rows)


def _passes_for_fresh(examination: Examination) -> bool:
    """Whether a model without a sign may be redrawn.

    Large weights hide training, unless there are biases and its gradient is too broken to learn by.
    """
    biased = any(not x.tensor.matrix for x in examination.trace.parameters.values())
    errors = (finding.code for finding in examination.findings if finding.severity == "error")
    return not examination.provenance.why or (biased and not _OF_THE_GRADIENT.isdisjoint(errors))


def _remedy(examination: Examination) -> str:
    """How to get a fix that has been withheld."""
    declare = "name it with --fresh (in Python, fresh=; '*' is everything)"
    if any(parameter.written for parameter in examination.trace.parameters.values()):
        return f"To start a parameter afresh all the same, {declare}."
    return f"If a parameter is fresh, {declare}, or check a function that builds the PyTorch model."


def _outcome(examination: Examination) -> Outcome:
    def furthest(forward: bool) -> float | None:
        found = (
            drift
            for drift in examination.drifts
            if drift.forward == forward and (drift.among_like or drift.severity)
        )
        worst = max(found, key=lambda drift: drift.excess.max(), default=None)
        return finite(worst.decades) if worst else None

    loss, findings = examination.trace.cross_entropy, examination.findings
    errors, warnings = (sum(x.severity == kind for x in findings) for kind in SEVERITIES[:2])
    entropy = finite(loss.value) if loss else None
    return Outcome(verdict_of(findings), errors, furthest(True), furthest(False), entropy, warnings)


def _rate(examination: Examination) -> float:
    """The drift in signed decades for each matrix, within what a gain could make up for."""
    if (worst := examination.worst) is None:
        return 0.0
    rate = min(1.0, abs(worst.decades) / max(1, matrices_in(examination.anatomy, worst.span)))
    return rate if worst.grows else -rate
