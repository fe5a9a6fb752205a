"""Trains the copies of one model with one optimizer, each at a rate of its own."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from ..arrays import Array
from ..results.race import Attempt
from .model import Classifier
from .optimizers import OPTIMIZERS, Optimizer
from .tasks import Examples, Task


@np.errstate(all="ignore")  # divergence is a result here, not an accident
def take_step(model: Classifier, optimizer: Optimizer, batch: Examples) -> Array:
    """Returns each copy's loss before the step."""
    losses = model.differentiate(*batch)
    optimizer.update(model.parameters, model.gradients)
    return losses


@np.errstate(all="ignore")
def attempt(
    model: Classifier,
    task: Task,
    optimizer_name: str,
    rates: Sequence[float],
    steps: int,
    watch: Callable[[list[Attempt]], None] = lambda attempts: None,
) -> list[Attempt]:
    """A copy whose loss is no longer finite has diverged, and stops.

    `watch` gets the attempts so far after each batch, and may raise to abandon them.
    """
    optimizer = OPTIMIZERS[optimizer_name](model.parameters, np.array(rates))
    losses, taken = np.empty((len(rates), steps)), np.zeros(len(rates), int)
    running = np.arange(len(rates))

    def so_far(accuracies: dict[int, float]) -> list[Attempt]:
        return [
            Attempt(optimizer_name, rate, accuracies.get(i), False, losses[i, : taken[i]])
            if i in running
            else Attempt(optimizer_name, rate, task.chance, True, losses[i, : taken[i]])
            for i, rate in enumerate(rates)
        ]

    for step, batch in enumerate(islice(task.batches(), steps)):
        losses[running, step] = loss = take_step(model, optimizer, batch)
        if not (finite := np.isfinite(loss)).all():
            if not len(running := running[finite]):
                return so_far({})
            model.keep(finite)
            optimizer.keep(finite)
        taken[running] += 1
        watch(so_far({}))

    accuracies = accuracy(model, task, lambda: watch(so_far({})))
    by_copy = dict(zip(running.tolist(), accuracies.tolist(), strict=True))
    running = running[np.isfinite(accuracies)]
    return so_far(by_copy)


@np.errstate(all="ignore")
def accuracy(model: Classifier, task: Task, step: Callable[[], None] = lambda: None) -> Array:
    """Each copy's, on the held-out examples. It is nan where the logits are not finite."""
    right = np.zeros(len(model.parameters))
    for x, labels in task.held_out():
        logits = model.logits(x)
        right += (logits.argmax(-1) == labels).sum(-1)
        right[~np.isfinite(logits).all((1, 2))] = np.nan
        step()
    return right / task.tested
