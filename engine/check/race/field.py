"""The starts of a race, each as the code that makes it of this model."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from ...errors import InputError, quoted
from ...models.plan import Plan
from ...names import some
from ...results.starts import OWN
from ..repair.permits import Permits, how_to_redraw
from ..repair.proposals import Proposer
from ..repair.restarts import Restarts
from ..repair.rewrites import Rewrite, rewrites
from ..repair.training import Trainer
from .catalogue import plan_of
from .entries import Entry
from .tournament import Entrant


class Field:
    def __init__(self, trainer: Trainer, kept: Collection[str], undo: ExitStack) -> None:
        """The code of a start that is a function can be run until `undo` ends."""
        self._trainer, self._before, self._undo = trainer, trainer.before, undo
        self._spared = {*kept, *self._before.provenance.protected}
        self._permits = Permits(self._before, self._spared)
        self._proposer = Proposer(self._before, self._permits)
        self._restarts = Restarts(self._before, self._proposer, trainer.measure)
        self.notes: list[str] = []

    def entrants(self, entries: Sequence[Entry]) -> list[Entrant]:
        """The model's own start, and each other that comes to something new."""
        by_code = {"": Entrant(OWN, Plan("Leave the model as it was built", {}), "")}
        for entrant in map(self.entrant, entries):
            if (twin := by_code.setdefault(entrant.code, entrant)) is not entrant:
                twin.twins.append(entrant.name)
        if len(by_code) == 1 and entries and not self.notes:
            self.notes.append("No start can change weights that are frozen, kept or trained.")
        if (provenance := self._before.provenance).protected:
            self.notes.append(
                f"Every start leaves {some(sorted(provenance.protected))} alone: {provenance.why}. "
                + how_to_redraw(self._before)
            )
        return list(by_code.values())

    def entrant(self, entry: Entry) -> Entrant:
        if entry.function:
            return self._called(entry)
        if entry.scheme:
            plan = plan_of(entry.scheme, self._before.trace, self._restarts)
            plan = replace(plan, changes=self._permits.allowed(plan.changes))
        else:
            plan = Plan("", {}) if entry.name == OWN else self._restarts.plan(entry.name)
        return self._written(entry.name, plan)

    def rewrites(self, suspects: Sequence[str]) -> Iterator[tuple[Rewrite, Entrant]]:
        for rewrite in rewrites(self._before, self._proposer.starts, suspects):
            if self._permits.allowed(rewrite.changes) == rewrite.changes:
                yield rewrite, self._written(rewrite.site, rewrite.plan)

    def _written(self, name: str, plan: Plan) -> Entrant:
        wanted = plan.changes or plan.call
        code = self._trainer.subject.code(plan, self._before.trace) if wanted else ""
        return Entrant(name, plan, code, tuple(plan.changes))

    def _called(self, entry: Entry) -> Entrant:
        call, subject = entry.call(self._undo), self._trainer.subject
        entrant = self._written(entry.name, Plan(f"Call {call.function} on the model", {}, call))
        if spared := self._spared.intersection(changed := subject.altered(entrant.code)):
            plan = replace(entrant.plan, call=replace(call, spared=spared))
            changed = subject.altered((entrant := self._written(entry.name, plan)).code)
        if spared := self._spared.intersection(changed):
            raise InputError(
                f"the start {quoted(entry.name, 200)} changes what is frozen, kept or trained: "
                f"{some(sorted(spared))}"
            )
        if not changed:
            self.notes.append(
                f"{quoted(entry.name, 200)} takes the whole model, and changed nothing."
            )
        return replace(
            entrant, code=entrant.code if changed else "", changes=tuple(sorted(changed))
        )
