"""A few steps of Adam on one batch. The update is taken in NumPy, so nothing compiles again."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from ...arrays import Array
from ..common.outputs import BETAS, EPSILON
from ..trace import Practice
from .inputs import array_of
from .measure import kernels_of
from .model import Arrays
from .program import Pass, Program


def trained(
    program: Program, parameters: Arrays, seed: int, rate: float
) -> Iterator[tuple[Pass, dict[str, Array]]]:
    """Without end, each pass and the learned parameters after its step.

    Narrow formats are updated in float32, as people train them.
    """
    wide: dict[str, Array] = {}
    means: dict[str, Array] = {}
    squares: dict[str, Array] = {}
    for step in itertools.count(1):
        narrow = {name: x.astype(parameters[name].dtype, copy=False) for name, x in wide.items()}
        done = program.run({**parameters, **narrow}, seed + step - 1)
        # Weights like these make the running means unbiased from the first step.
        recent, lasting = ((1 - beta) / (1 - beta**step) for beta in BETAS)
        with np.errstate(all="ignore"):
            for name, returned in done.parameters.items():
                gradient = array_of(returned)
                means[name] = (1 - recent) * means.get(name, 0) + recent * gradient
                squares[name] = (1 - lasting) * squares.get(name, 0) + lasting * gradient**2
                before = wide[name] if name in wide else array_of(parameters[name])
                wide[name] = before - rate * means[name] / (np.sqrt(squares[name]) + EPSILON)
        yield done, dict(wide)


@np.errstate(all="ignore")
def practise(
    program: Program,
    parameters: Arrays,
    seed: int,
    steps: int,
    rate: float,
    step: Callable[[], None],
) -> Practice:
    losses, last = [], {}
    for done, learned in itertools.islice(trained(program, parameters, seed, rate), steps):
        losses.append(float(done.loss))
        if not (math.isfinite(losses[-1]) and learned):
            break
        last = learned
        step()
    ratios = {
        part.name: _ratio(array_of(parameters[part.leaf])[part.block], last[part.leaf][part.block])
        for part in kernels_of(program)
        if part.leaf in last and program.leaves[part.leaf] in program.reached
    }
    return Practice(tuple(losses), ratios, program.blind_loss)


def _ratio(start: Array, end: Array) -> float:
    """For a parameter that started at zero, its size is what it is now."""
    change = float(np.linalg.norm(end - start))
    return change and change / (float(np.linalg.norm(start)) or change)
