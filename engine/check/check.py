"""`check`: measures a user's model, judges it, and looks for a fix."""

import gc
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ..experiments.options import OPTIONS
from ..models.adapter import Setup, Subject, subject_of
from ..models.building import building
from ..models.common.practice import Practice, Schedule
from ..models.provenance import Provenance
from ..models.step import read_step
from ..models.target import built
from ..models.trace import Trace
from ..names import some
from ..notation import syntax
from ..notation.data import Data
from ..numbers import finite
from ..results.check import Check
from ..schemes.distributions import Uniform
from ..simulation.workers import one_blas_thread
from ..weights.matching import has_range
from .examination import Examination
from .first_steps import RATE, stepped
from .leaks import leaks
from .repair.search import Search
from .repair.training import Trainer

MAX_STEPS = 100_000
_FIRST_UPDATES = 4
"""How many of the user's optimizer show whether it moves each parameter."""

_read_mode = syntax.choice("train", "eval", training="train", evaluation="eval")
one_at_a_time = threading.RLock()
"""A check seeds the global random generators and changes the model while it runs."""


@dataclass(frozen=True)
class Wishes:
    """What the user asks of a diagnosis, whether of a model or of a script."""

    seed: int = 1
    fix: bool = True
    strict: bool = False
    keep: str | Iterable[str] = ()
    fresh: str | Iterable[str] = ()
    histograms: bool = False
    steps: int = 0
    """For how many a copy is trained as it is."""


def check(
    model: object,
    inputs: object = None,
    *,
    data: object = None,
    loss: object = None,
    optimizer: object = None,
    input: object = None,
    seed: object = 1,
    mode: object = "train",
    fix: bool = True,
    steps: object = None,
    strict: bool = False,
    keep: str | Iterable[str] = (),
    fresh: str | Iterable[str] = (),
    histograms: bool = False,
    progress: Callable[[float], None] = lambda share: None,
    **options: Any,
) -> Check:
    """`model` may be a builder or a Target. `options` are those of `Setup`."""
    file = None if input is None else Data.read(input)
    start: int = OPTIONS["seed"].read(seed, "seed")
    count: int = 0 if steps is None else syntax.whole(1, MAX_STEPS)(steps, "steps")
    wishes = Wishes(start, fix, bool(strict), keep, fresh, histograms, count)
    setup = Setup(data=file, seed=start, mode=_read_mode(mode, "mode"), **options)
    parts = {"inputs": inputs, "data": data, "loss": loss, "optimizer": optimizer}
    # After each statistic, numpy's BLAS threads would spin on the cores that the model needs.
    with one_at_a_time, one_blas_thread(), built(model, start) as given:
        theirs = {"inputs": given.inputs if data is None else None, **given.step}
        parts = {key: theirs.get(key) if x is None else x for key, x in parts.items()}
        with building(start, watched=False):  # a loader shuffles by the global generators
            first, step = read_step(**parts)
        subject = subject_of(given.model, first, replace(setup, step=step))

        trace = _first_trace(subject, wishes).knowing(written=given.writes)
        trace = replace(trace, training=setup.mode == "train", real=bool(step.batches))
        settings = {"target": given.label, "input": file and file.path, "mode": setup.mode}
        settings |= {"loss": "given"} if step.loss else {}
        return diagnosed(subject, trace, settings, wishes, progress)


def _first_trace(subject: Subject, wishes: Wishes) -> Trace:
    with _without_collection():
        trace = subject.trace(wishes.seed, histograms=wishes.histograms)
    if "optimizer" not in subject.settings or trace.overflowed:
        return trace
    schedule = Schedule(_FIRST_UPDATES, "adam", RATE, own=True)
    return trace.knowing(
        motion=subject.practise(wishes.seed, schedule, trace.objective, None).motions
    )


def diagnosed(
    subject: Subject,
    trace: Trace,
    settings: Mapping[str, Any],
    wishes: Wishes,
    progress: Callable[[float], None] = lambda share: None,
) -> Check:
    """Judges a subject's trace, and looks for a fix."""
    seed, done = wishes.seed, itertools.count(1)

    def step() -> None:
        """The number of tries is not known ahead, so each step covers a share of what is left."""
        progress(1 - math.exp(-next(done) / (30 + wishes.steps / 2)))

    kept = trace.matching(wishes.keep, "keep")
    kept |= {name for name, p in trace.parameters.items() if not p.trainable}
    with _without_collection():
        provenance = Provenance(trace, trace.matching(wishes.fresh, "fresh"))
        examination = Examination(stepped(subject, trace, seed), provenance, leaks(subject, trace))
    trainer = Trainer(subject, seed, examination, step)
    practice = trainer.practise(None, wishes.steps, trainer.rate) if wishes.steps else None
    found = Search(trainer, kept).fix() if wishes.fix else None
    experiment = {
        "loss": "random" if trace.loss is None else "model",
        **settings,
        **subject.settings,
        "seed": seed,
        "strict": wishes.strict,
        "dtype": trace.dtype,
        "depth": len(trace.layers) - 1,
    }
    return Check(
        experiment,
        (examination.run(settings["target"], seed),),
        (*subject.notes, *trace.notes, *_notes(examination)),
        _parameters(examination, practice),
        _loss(trace),
        found,
        tuple(memory.to_dict() for memory in examination.memories),
        practice.to_dict() if practice else None,
        modules=dict(trace.classes),
    )


@contextmanager
def _without_collection() -> Iterator[None]:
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
        parameter.tensor.to_dict()
        | {
            "consistent_with": _schemes(trace, name),
            "layer": trace.first_uses[name][0].index if name in trace.first_uses else None,
            "trainable": parameter.trainable,
            "trained": name in examination.trained,
            "gradient_std": finite(parameter.gradient.std) if parameter.gradient else None,
            "initialized_at": (parameter.written and parameter.written.site) or None,
            "origin": parameter.written and parameter.written.origin,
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
