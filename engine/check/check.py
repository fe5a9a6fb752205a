"""`check`: builds a user's model, and takes its first trace."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ..models.adapter import Setup, Subject, subject_of
from ..models.building import building
from ..models.common.practice import Schedule
from ..models.step import read_step
from ..models.target import built
from ..models.trace import Trace
from ..notation import syntax
from ..notation.data import Data
from ..results.check import Check
from .bench import Bench, at_work, without_collection
from .first_steps import RATE
from .wishes import MAX_STEPS, Wishes

_FIRST_UPDATES = 4
"""How many of the user's optimizer show whether it moves each parameter."""

_read_mode = syntax.choice("train", "eval", training="train", evaluation="eval")


def check(model: object, inputs: object = None, **options: Any) -> Check:
    """It takes what `bench_of` does."""
    with at_work() as resources:
        return bench_of(resources, model, inputs, **options).checked(lambda share, race: None)


def bench_of(
    resources: ExitStack,
    model: object,
    inputs: object = None,
    *,
    data: object = None,
    loss: object = None,
    optimizer: object = None,
    input_shape: object = None,
    vocabulary: object = None,
    input: object = None,
    batch: object = None,
    mode: object = "train",
    device: object = None,
    steps: object = None,
    **wished: object,
) -> Bench:
    """`model` may be a builder, or a Target whose modules stay loaded until `resources` ends."""
    file = None if input is None else Data.read(input)
    count: int = 0 if steps is None else syntax.whole(1, MAX_STEPS)(steps, "steps")
    wishes = Wishes.parse(count, **wished)
    setup = Setup(
        input_shape, vocabulary, file, batch, wishes.seed, _read_mode(mode, "mode"), device
    )
    parts = {"inputs": inputs, "data": data, "loss": loss, "optimizer": optimizer}
    with at_work():
        given = resources.enter_context(built(model, wishes.seed))
        theirs = {"inputs": given.inputs if data is None else None, **given.step}
        parts = {key: theirs.get(key) if x is None else x for key, x in parts.items()}
        with building(wishes.seed, watched=False):  # a loader shuffles by the global generators
            first, step = read_step(**parts)
        setup = replace(setup, step=step)
        subject = subject_of(given.model, first, setup)

        trace = _first_trace(subject, wishes).knowing(written=given.writes)
        trace = replace(trace, training=setup.mode == "train", real=bool(step.batches))
        settings = {"target": given.label, "input": file and file.path, "mode": setup.mode}
        return Bench(subject, trace, settings | ({"loss": "given"} if step.loss else {}), wishes)


def _first_trace(subject: Subject, wishes: Wishes) -> Trace:
    with without_collection():
        trace = subject.trace(wishes.seed, histograms=wishes.histograms)
    if "optimizer" not in subject.settings or trace.overflowed:
        return trace
    schedule = Schedule(_FIRST_UPDATES, "adam", RATE, own=True)
    return trace.knowing(
        motion=subject.practise(wishes.seed, schedule, trace.objective, None).motions
    )
