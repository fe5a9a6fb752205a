"""Trains the copies of one model with one optimizer, each at a rate of its own."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from ..arrays import Array
from ..results.race import Attempt
from .model import Classifier
from .optimizers import OPTIMIZERS, Optimizer
from .spiral import Spiral, update_ratios
from .tasks import Examples, Task

_STEPS_A_LOOK, _MOST_LOOKS = 25, 100


@np.errstate(all="ignore")  # divergence is a result here, not an accident
def take_step(model: Classifier, optimizer: Optimizer, batch: Examples) -> Array:
    """Returns each copy's loss before the step."""
    losses = model.differentiate(*batch)
    optimizer.update(model.parameters, model.gradients)
    return losses


def attempt(
    model: Classifier, task: Task, optimizer_name: str, rates: Sequence[float], steps: int
) -> Iterator[list[Attempt]]:
    """Yields the attempts so far after each batch, and last with their accuracies.

    A copy whose loss is no longer finite has diverged, and stops.
    """
    optimizer = OPTIMIZERS[optimizer_name](model.parameters, np.array(rates))
    losses, taken = np.empty((len(rates), steps)), np.zeros(len(rates), int)
    running = np.arange(len(rates))
    drawn: dict[int, tuple[Array, Array]] = {}
    """On the spiral, each copy's boundary and mean update ratios."""
    looks = range(steps - 1, -1, -max(_STEPS_A_LOOK, steps // _MOST_LOOKS))[::-1]

    def so_far(accuracies: dict[int, float]) -> list[Attempt]:
        return [
            Attempt(optimizer_name, rate, accuracies.get(i), False, own, *drawn.get(i, ()))
            if i in running
            else Attempt(optimizer_name, rate, task.chance, True, own)
            for i, rate in enumerate(rates)
            for own in [losses[i, : taken[i]]]
        ]

    def look(spiral: Spiral, earlier: int) -> None:
        seen = zip(running.tolist(), spiral.boundaries(model), update_ratios(model), strict=True)
        for i, boundary, ratios in seen:
            mean = (earlier * drawn[i][1] + ratios) / (earlier + 1) if earlier else ratios
            drawn[i] = boundary, mean

    for step, batch in enumerate(islice(task.batches(), steps)):
        losses[running, step] = loss = take_step(model, optimizer, batch)
        if isinstance(task, Spiral) and model.layers and step in looks:
            look(task, looks.index(step))
        if not (finite := np.isfinite(loss)).all():
            if not len(running := running[finite]):
                yield so_far({})
                return
            model.keep(finite)
            optimizer.keep(finite)
        taken[running] += 1
        yield so_far({})

    right = np.zeros(len(running))
    for batch in task.held_out():
        right += _right(model, batch)
        yield so_far({})
    by_copy = dict(zip(running.tolist(), (right / task.tested).tolist(), strict=True))
    running = running[np.isfinite(right)]
    yield so_far(by_copy)


@np.errstate(all="ignore")
def _right(model: Classifier, batch: Examples) -> Array:
    """How many examples each copy gets right. It is nan where the logits are not finite."""
    x, labels = batch
    logits = model.logits(x)
    return np.where(np.isfinite(logits).all((1, 2)), (logits.argmax(-1) == labels).sum(-1), np.nan)
