"""A model that has been traced, and that is at hand to be judged, raced and mended."""

import copy
import gc
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..models.adapter import Subject
from ..models.building import building
from ..models.common.practice import Practice
from ..models.provenance import Provenance
from ..models.trace import Trace
from ..names import some
from ..numbers import finite
from ..results.check import Check
from ..results.run import Figures
from ..results.starts import Watch
from ..schemes.distributions import Uniform
from ..simulation.workers import one_blas_thread
from ..weights.matching import has_range
from .examination import Examination
from .first_steps import stepped
from .ignoring import Ignored
from .leaks import leaks
from .race.entries import read_entries, read_entry
from .race.field import Field
from .race.race import Race, require_data
from .repair.restarts import STANDARD
from .repair.search import Search
from .repair.training import Trainer
from .wishes import LONG_RACE, Wishes

one_at_a_time = threading.RLock()
"""A check seeds the global random generators and changes the model while it runs."""


class Bench:
    def __init__(
        self, subject: Subject, trace: Trace, settings: Mapping[str, Any], wishes: Wishes
    ) -> None:
        self._subject, self._settings, self._wishes = subject, settings, wishes
        if wishes.race:
            self._require_race(trace)
        self._kept = trace.matching(wishes.keep, "keep") | trace.matching(wishes.keep_if_there)
        self._kept |= {name for name, p in trace.parameters.items() if not p.trainable}
        with without_collection():
            provenance = Provenance(trace, trace.matching(wishes.fresh, "fresh"))
            self.examination = Examination(
                stepped(subject, trace, wishes.seed),
                provenance,
                leaks(subject, trace),
                Ignored.parse(wishes.ignore),
            )

    def checked(self, watch: Watch) -> Check:
        """As the user wished."""
        return self._checked(self._wishes, watch)

    def raced(self, init: Sequence[str], watch: Watch) -> Check:
        """With a race of the starts that the user wished, or else the standard ones, and these."""
        self._require_race(self.examination.trace)
        starts = [*(self._wishes.init or STANDARD), *init]
        return self._checked(replace(self._wishes, race=True, init=starts), watch)

    def figures(self, start: str) -> Figures:
        """Those of each layer, on a copy with another start."""
        with at_work() as undo:
            trainer = self._trainer(lambda: None)
            if not (code := Field(trainer, self._kept, undo).entrant(read_entry(start)).code):
                raise InputError("that start would change none of the weights that may be changed")
            started = trainer.before.after(self._subject.trace(trainer.seed, code))
            if not (figures := trainer.before.alongside(started, trainer.before.figures)):
                raise InputError("from that start the model runs other layers")
            return figures

    def _require_race(self, trace: Trace) -> None:
        if trace.streamed:
            raise InputError("a model on the meta device cannot be trained")
        feed = self._subject.feed
        feed.most = max(feed.most, self._wishes.steps or LONG_RACE)
        with building(self._wishes.seed + 1, watched=False):  # which reads the user's batches
            require_data(self._subject, trace)

    def _trainer(self, on_step: Callable[[], None]) -> Trainer:
        """Training may change the findings, so each time has an examination of its own."""
        return Trainer(self._subject, self._wishes.seed, copy.copy(self.examination), on_step)

    def _checked(self, wishes: Wishes, watch: Watch) -> Check:
        subject, done = self._subject, itertools.count(1)

        def step() -> None:
            """The number of tries is not known ahead, so each covers a share of what is left."""
            if not (wishes.race or self.examination.trace.streamed):  # which have their own
                watch(1 - math.exp(-next(done) / (30 + wishes.steps / 2)), None)

        trainer = self._trainer(step)
        practice, ranking, notes = None, None, list[str]()
        with at_work() as undo:
            if wishes.race:
                race = Race(trainer, self._kept, undo)
                steps = wishes.race_steps(len(subject.feed))
                ranking = race.run(read_entries(wishes.init), steps, watch)
                found, notes = race.fix() if wishes.fix else None, race.field.notes
            else:
                practice = (
                    trainer.practise(None, wishes.steps, trainer.rate) if wishes.steps else None
                )
                found = Search(trainer, self._kept).fix() if wishes.fix else None
        examination, trace = trainer.before, trainer.before.trace
        experiment = {
            "loss": "random" if trace.loss is None else "model",
            **self._settings,
            **subject.settings,
            **wishes.settings,
            "dtype": trace.dtype,
            "depth": len(trace.layers) - 1,
        }
        return Check(
            experiment,
            (examination.run(self._settings["target"], wishes.seed),),
            (*subject.notes, *trace.notes, *_notes(examination), *notes),
            _parameters(examination, practice),
            _loss(trace),
            found,
            tuple(memory.to_dict() for memory in examination.memories),
            practice.to_dict() if practice else None,
            modules=dict(trace.classes),
            race=ranking,
            unwritten=dict(trace.gaps),
        )


@contextmanager
def at_work() -> Iterator[ExitStack]:
    """After each statistic, numpy's BLAS threads would spin on the cores that the model needs."""
    with one_at_a_time, one_blas_thread(), ExitStack() as undo:
        yield undo


@contextmanager
def without_collection() -> Iterator[None]:
    """A pass makes enough objects to set off a full garbage collection, which can outlast it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _notes(examination: Examination) -> Iterable[str]:
    trace = examination.trace
    variation = trace.layers[0].figures["input_variation"]
    if math.isnan(variation) or variation == 0:
        yield "The batch has no two different examples, so input collapse cannot show."
    if trained := examination.trained:
        yield (
            f"{len(trained):,} of {len(trace.parameters):,} parameters are taken for trained. "
            "Only gross faults count in them, and no fix redraws them."
        )
    if unseen := [
        n for n, p in trace.parameters.items() if not p.gradient and p.motion and p.motion.pushed
    ]:
        yield f"The traced pass does not reach {some(unseen)}, which learn by another."
    yield from map(str, examination.memories[:3])


def _parameters(examination: Examination, practice: Practice | None) -> tuple[dict[str, Any], ...]:
    trace, peers = examination.trace, examination.peers
    return tuple(
        parameter.to_dict()
        | {
            "consistent_with": _schemes(trace, name),
            "layer": trace.first_uses[name][0].index if name in trace.first_uses else None,
            "trained": name in examination.trained,
            "peers": peers[name].to_dict() if name in peers else None,
        }
        | ({"update_ratio": finite(practice.update_ratios.get(name, 0))} if practice else {})
        for name, parameter in trace.parameters.items()
    )


def _schemes(trace: Trace, name: str) -> list[str]:
    """The schemes that a parameter fits, but none for a bias that fits its layer's default.

    That is ±1/√fan_in, and in few values it would pass for a normal draw of about its size.
    """
    tensor, (layer, use) = trace.parameters[name].tensor, trace.first_uses.get(name, (None, None))
    for matrix in layer.using("matrix") if layer and use and use.role == "shift" else ():
        bound = trace.parameters[matrix.name].tensor.kernel.fan_in ** -0.5
        if not tensor.values.constant and has_range(
            tensor.values, Uniform(-bound, bound), tensor.dtype
        ):
            return []
    return list(tensor.schemes)


def _loss(trace: Trace) -> dict[str, Any]:
    entropy = trace.cross_entropy
    return {
        "value": finite(trace.loss),
        "cross_entropy": entropy and finite(entropy.value),
        "classes": entropy and entropy.classes,
        "estimated": entropy and entropy.estimated,
    }
