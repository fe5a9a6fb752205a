"""A few steps of training. Adam's update is taken in NumPy, so nothing compiles again."""

from collections.abc import Callable
from statistics import fmean

import numpy as np

from ...arrays import Array
from ...training.optimizers import OPTIMIZERS, Optimizer
from ..common.kernels import array_of
from ..common.practice import Practice, Schedule
from ..motion import Motion, sample_of, update_ratio
from ..step import Feed
from .inputs import JaxInputs
from .measure import kernels_of
from .model import Arrays
from .optimizers import OwnOptimizer, Update, compiled_adam
from .program import Program

Observer = Callable[[int, Arrays], Arrays | None]
"""Makes a step's passes with these parameters, and returns their gradients; None ends the run."""


class NumpyOptimizer:
    """The simulated network's optimizers, for named arrays. They need no optax."""

    def __init__(self, name: str, rate: float) -> None:
        self.wide: dict[str, Array] = {}
        """The parameters so far. Narrow formats are updated in float32, as people train them."""
        self._each: dict[str, Optimizer] = {}
        self._kind, self._rate = OPTIMIZERS[name], np.array(rate)

    def update(self, parameters: Arrays, gradients: Arrays) -> Arrays:
        """The parameters that have gradients, after one more step."""
        for name, gradient in gradients.items():
            if name not in self.wide:
                self.wide[name] = array_of(parameters[name]).copy()
                self._each[name] = self._kind(self.wide[name].reshape(1, -1), self._rate)
            rows = self.wide[name].reshape(1, -1), array_of(gradient).reshape(1, -1).copy()
            self._each[name].update(*rows)
        return {name: x.astype(parameters[name].dtype) for name, x in self.wide.items()}


def train(parameters: Arrays, update: Update, steps: int, observer: Observer) -> Arrays:
    """The one loop that trains a model on JAX."""
    for step in range(steps):
        if not (gradients := observer(step, parameters)):
            break
        parameters = {**parameters, **update(parameters, gradients)}
    return parameters


@np.errstate(all="ignore")
def practise(
    program: Program,
    parameters: Arrays,
    feed: Feed[JaxInputs],
    own: OwnOptimizer | None,
    seed: int,
    schedule: Schedule,
) -> Practice:
    adam, losses = NumpyOptimizer(schedule.optimizer, schedule.lr), []
    motions = {name: Motion(True) for name in program.model.learned} if own else {}
    batches = feed.training()

    def observer(step: int, now: Arrays) -> Arrays | None:
        done = program.run(now, seed + step, arrays=batches[step % len(batches)].arrays)
        losses.append(float(done.loss))
        schedule.on_step()
        return done.parameters if schedule.goes_on(losses) else None

    end = train(
        parameters, _watched(own, motions) if own else adam.update, schedule.steps, observer
    )
    others = feed.held_out(schedule.steps)
    held_out = [float(program.run(end, seed, arrays=x.arrays).loss) for x in others]
    ratios, moved = {}, {name: end[name] for name in motions} | adam.wide
    for part in kernels_of(program):
        if part.leaf in moved and program.leaves[part.leaf] in program.reached:
            start, now = (array_of(x[part.leaf])[part.block] for x in (parameters, moved))
            ratios[part.name] = update_ratio(
                *(float(np.linalg.norm(x)) for x in (now - start, start))
            )
    return Practice(
        tuple(losses),
        ratios,
        program.blind_loss,
        (own.name, own.rate) if own else (schedule.optimizer, schedule.lr),
        fmean(held_out) if held_out and program.blind_loss is None else None,
        motions,
    )


def raced(
    program: Program,
    parameters: Arrays,
    feed: Feed[JaxInputs],
    own: OwnOptimizer | None,
    seed: int,
    schedule: Schedule,
) -> Practice:
    """A race takes enough steps to be worth compiling a pass and an Adam of its own."""
    losses, batches = list[float](), feed.training(schedule.shuffle)
    update = own.begun() if own else compiled_adam(schedule.rate)

    def observer(step: int, now: Arrays) -> Arrays | None:
        loss, gradients = program.bare(now, seed + step, batches[step % len(batches)].arrays)
        losses.append(loss)
        schedule.on_step()
        return gradients if schedule.goes_on(losses) else None

    def learned(now: Arrays, gradients: Arrays) -> Arrays:
        return update({name: now[name] for name in gradients}, gradients)

    end = train(parameters, learned, schedule.steps, observer)
    held_out = fmean(program.bare(end, seed, x.arrays)[0] for x in feed.held_out(schedule.steps))
    title = (own.name, own.rate) if own else (schedule.optimizer, schedule.lr)
    return Practice(tuple(losses), {}, None, title, held_out)


def _watched(own: OwnOptimizer, motions: dict[str, Motion]) -> Update:
    update = own.begun()

    def watched(parameters: Arrays, gradients: Arrays) -> Arrays:
        moved = update({name: parameters[name] for name in gradients}, gradients)
        for name, motion in motions.items():
            before, gradient, after = (
                sample_of(array_of(x[name])) for x in (parameters, gradients, moved)
            )
            motion.push(gradient)
            motion.update(before, after, float(abs(gradient).max(initial=0)), own.rate)
        return moved

    return watched
