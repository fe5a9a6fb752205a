"""`check`: builds a user's model, and takes its first trace."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..models.adapter import Setup, Subject, listing_of, subject_of
from ..models.building import building
from ..models.common.practice import Schedule
from ..models.step import read_step
from ..models.target import Starting, built
from ..models.trace import Trace
from ..notation import syntax
from ..notation.data import Data
from ..results.check import Check
from .audit import Audit
from .bench import Bench, at_work, without_collection
from .first_steps import RATE
from .wishes import MAX_STEPS, Wishes

_FIRST_UPDATES = 4
"""How many of the user's optimizer show whether it moves each parameter."""

_DRAWS = 5
"""How often a check draws a model on the meta device: at its start, both ways, and for leaks."""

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
    init_with: object = None,
    no_pass: bool = False,
    progress: Callable[[float], None] = lambda share: None,
    **wished: object,
) -> Bench | Audit:
    """`model` may be a builder, or a Target whose modules stay loaded until `resources` ends.

    `progress` is only told of a model on the meta device, whose first trace takes long.
    """
    file = None if input is None else Data.read(input)
    count: int = 0 if steps is None else syntax.whole(1, MAX_STEPS)(steps, "steps")
    wishes = Wishes.parse(count, **wished)
    setup = Setup(
        input_shape, vocabulary, file, batch, wishes.seed, _read_mode(mode, "mode"), device
    )
    if no_pass and (count or wishes.race):
        raise InputError("--no-pass trains nothing, so it goes with neither --steps nor a race")
    parts = {"inputs": inputs, "data": data, "loss": loss, "optimizer": optimizer}

    def admit(given: Mapping[str, object]) -> None:
        """Refuses what it can before the model is drawn, which may take minutes."""
        if count or wishes.race:
            raise InputError("a model on the meta device cannot be trained, for --steps or a race")
        if str(device or "cpu") != "cpu":
            raise InputError("a model on the meta device is checked on the CPU; leave out --device")
        batches = inputs, data, input_shape, file, given.get("inputs"), given.get("data")
        if not no_pass and all(x is None for x in batches):
            raise InputError("give the model inputs or --input-shape, or audit it with --no-pass")

    starting = Starting(init_with, not no_pass, _paced(progress, 1 if no_pass else _DRAWS), admit)
    with at_work():
        given = resources.enter_context(built(model, wishes.seed, starting))
        starting.require_used(bool(given.weights))
        theirs = {"inputs": given.inputs if data is None else None, **given.step}
        parts = {key: theirs.get(key) if x is None else x for key, x in parts.items()}
        with building(wishes.seed, watched=False):  # a loader shuffles by the global generators
            first, step = read_step(**parts)
        setup = replace(setup, step=step, weights=given.weights)
        settings = {"target": given.label, "input": file and file.path, "mode": setup.mode}
        settings |= {"initializer": given.weights.initializer} if given.weights else {}
        if no_pass:
            return Audit(listing_of(given.model, first, setup), given, settings, wishes)
        try:
            subject = subject_of(given.model, first, setup)
            trace = _first_trace(subject, wishes).knowing(written=given.writes)
        except InputError as error:
            if not given.gaps:
                raise
            note = f"Only the parameters were audited, as {error}."
            return Audit(listing_of(given.model, first, setup), given, settings, wishes, note)
        # A parameter may get its values from the first batch.
        tensors = (parameter.tensor for parameter in trace.parameters.values())
        filled = {tensor.name for tensor in tensors if tensor.real and not tensor.values.nans}
        gaps = {name: share for name, share in given.gaps.items() if name not in filled}
        trace = replace(trace, training=setup.mode == "train", real=bool(step.batches), gaps=gaps)
        return Bench(subject, trace, settings | ({"loss": "given"} if step.loss else {}), wishes)


def _paced(progress: Callable[[float], None], draws: int) -> Callable[[float], None]:
    """Takes each draw as a share of the model. Those past the expected ones come ever slower."""
    done = 0.0

    def drawn(share: float) -> None:
        nonlocal done
        progress(done := done + min(share / draws, 0.1) * min(1, 10 * (1 - done)))

    return drawn


def _first_trace(subject: Subject, wishes: Wishes) -> Trace:
    with without_collection():
        trace = subject.trace(wishes.seed, histograms=wishes.histograms)
    if "optimizer" not in subject.settings or trace.overflowed:
        return trace
    schedule = Schedule(_FIRST_UPDATES, "adam", RATE, own=True)
    return trace.knowing(
        motion=subject.practise(wishes.seed, schedule, trace.objective, None).motions
    )
