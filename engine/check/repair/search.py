"""Looks for a fix. The very code that is printed runs on a copy, which is checked and trained."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from ...errors import InputError, listed
from ...models.plan import Change, Draw, Orthogonalize, Plan, Rows
from ...models.user_errors import OutOfMemoryError
from ...names import named, some
from ...numbers import finite, short
from ...results.check import FinalLosses, Fix, Outcome, titled
from ...results.findings import SEVERITIES, Cause, Finding, verdict_of
from ...results.run import BANDED
from ..examination import Examination
from .permits import Permits, how_to_redraw, passes_for_fresh
from .proposals import Proposer
from .restarts import STANDARD, Restarts
from .rewrites import Rewrite, rewrites
from .training import NotConfirmedError, Trainer

_DRAWS = 3
_ROUNDS = 4
_LOCAL = {"unlike_peers", "loud_adapter", "drowned", "outliers", "duplicate_weights"}
"""Findings that are no reason to draw everything again."""


@dataclass(frozen=True, eq=False)
class _Attempt:
    plan: Plan
    code: str
    draws: tuple[Examination, ...]
    """The check of each draw; none if the model rejects the new weights."""
    rewrite: Rewrite | None = None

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
    def __init__(
        self, trainer: Trainer, kept: Collection[str], restarts: Collection[str] = STANDARD
    ) -> None:
        """`kept` are the tensors that no fix may touch. `restarts` are the last resorts."""
        self.trainer, self.before, self._restarts = trainer, trainer.before, restarts
        self._kept, self._permits = kept, Permits(self.before, kept)
        self._refusals: list[str] = []

    def fix(self) -> Fix | None:
        """A fix or the reason why there is none; None if there is nothing to mend."""
        before, alarms = self.before, self.before.alarms
        if not alarms:
            return None
        if cause := _mistake_in_code(before):
            lead = "No redraw is offered, as the mistake is in the code."
            return Fix(f"{lead} {cause.reason} {cause.remedy}", outcome_of(before))
        try:
            if before.provenance.unproven:  # then a fix that keeps the answers comes first
                self._permits = Permits(before, self._kept, wary=True)
                if (fix := self._first_confirmed()).ok or not passes_for_fresh(before):
                    return fix
                self._permits, self._refusals = Permits(before, self._kept), []
            return self._first_confirmed()
        except (OutOfMemoryError, MemoryError):
            reason = "No fix was tried to the end: a copy of the model ran out of memory."
            return Fix(f"{reason} Use a smaller batch or a shallower model.", outcome_of(before))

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
        """The attempts in turn, from the one that changes the least on."""
        proposer = Proposer(self.before, self._permits)
        for rewrite in rewrites(self.before, proposer.starts, self.before.suspects):
            if self._permits.allowed(rewrite.changes) == rewrite.changes:
                yield replace(self._try(rewrite.plan), rewrite=rewrite)
        yield from self._local_attempts(proposer)
        if all(
            finding.code in _LOCAL for finding in self.before.alarms if not finding.cause.in_code
        ):
            return
        grows = any(drift.grows and drift.severity for drift in self.before.drifts)
        if grows and (plan := proposer.damped()).changes:
            yield self._try(plan)
        yield from self._restarted(proposer)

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

    def _restarted(self, proposer: Proposer) -> Iterator[_Attempt]:
        """The standard starts. GPT-2's is for transformers, which train far better from it."""
        restarts, tried = Restarts(self.before, proposer, self.trainer.measure), []
        names = sorted(self._restarts, key=lambda name: name != "gpt2")
        for name in (x for x in names if x != "gpt2" or proposer.starts.transformer):
            if not (plan := restarts.plan(name)).changes or plan.changes in tried:
                continue
            tried.append(plan.changes)
            yield (attempt := self._try(plan))
            # What was drawn as badly as the rest stands out once the rest is mended.
            if attempt.draws and attempt.draws[-1].stored:
                extra = Proposer(attempt.draws[-1], self._permits).local()
                if extra.keys() - plan.changes.keys():
                    yield self._try(_with(plan, extra))

    def _try(self, plan: Plan) -> _Attempt:
        trainer, draws = self.trainer, []
        code = trainer.subject.code(plan, self.before.trace)
        random = any(map(_is_random, plan.changes.values()))
        for draw in range(
            _DRAWS if random and not (trainer.large or self.before.trace.streamed) else 1
        ):
            try:
                draws.append(trainer.examine(code, draw))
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
            streamed = self.before.trace.streamed
            training, needed = (None, False) if streamed else self.trainer.confirm(attempt.code)
        except NotConfirmedError as why:
            self._refuse(attempt, str(why))
            return None
        mended = attempt.draws[0]
        left = dict.fromkeys(finding.code for finding in (*attempt.alarms, *mended.alarms))
        result = f"only the warning {listed(map(named, left), 'and')}" if left else "no alarm"
        draws = f" in {len(attempt.draws)} draws" if len(attempt.draws) > 1 else ""
        reason = f"{attempt.plan.what}. Tried on a copy, this leaves {result}{draws}. "
        reason += _in_training(training)
        if self._permits.trusts(attempt.plan.changes):
            reason += " It takes the weights for fresh, as none shows a sign of training."
        if training and needed and self.before.ok:
            self.before.regrade(
                {finding.code for finding in self.before.alarms} - left.keys(),
                "error",
                f"As it is, the model learns next to nothing in {training.steps} steps.",
            )
        return Fix(
            reason,
            outcome_of(self.before),
            outcome_of(mended),
            attempt.code,
            training,
            self.before.alongside(mended, BANDED),
            tuple(attempt.plan.changes),
            attempt.rewrite.edit() if attempt.rewrite else None,
        )

    def _refuse(self, attempt: _Attempt, why: str) -> None:
        self._refusals.append(f"{attempt.plan.what}: that {why}.")

    def _failure(self) -> Fix:
        before, tried = self.before, self._refusals
        reason = "No fix is offered: what is at fault is frozen, kept or not a parameter."
        if not self._restarts:
            reason = "No fix is offered, as no start of the race clearly beats the model's own."
        if len(tried) > 3:
            tried = [*tried[:2], f"{len(tried) - 3} more failed too.", tried[-1]]
        if tried:
            reason = f"None of the fixes that were tried on a copy held. {' '.join(tried)}"
        if withheld := self._permits.withheld:
            reason = (
                f"No fix is offered, as a change to {some(withheld)} could cost what the model has "
                f"learned: {before.provenance.why}. {how_to_redraw(before)}"
            )
        if cause := before.unscaled_input:
            reason = f"{reason} {cause.reason} {cause.remedy}"
        return Fix(reason, outcome_of(before))


def _in_training(training: FinalLosses | None) -> str:
    if training is None:
        return (
            "It was not confirmed by training, as the model is on the meta device. Run the code "
            "after the initializer."
        )
    without = "diverges" if training.before is None else f"is {short(training.before)}"
    return (
        f"After {training.steps} steps of {titled(training.optimizer)} on {training.on}, the "
        f"{'held-out ' if training.on == 'fresh batches' else ''}loss is "
        f"{short(training.after)}, and without the fix it {without}."
    )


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


def outcome_of(examination: Examination) -> Outcome:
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
