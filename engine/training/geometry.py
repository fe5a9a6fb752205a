"""Two things that a steady std hides: inputs that blur into one, and directions that are lost."""

import math
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..experiments.experiment import Experiment
from ..numbers import finite
from ..results.statistics import token_cosine
from ..schemes.scheme import Scheme
from ..simulation.draws import stream
from .model import Classifier
from .tasks import Task

PROBES = 64
_EXAMPLES = 3


class Geometry(NamedTuple):
    """None where the output or the gradient is lost."""

    input_cosine: float | None
    jacobian_rank: float | None


@np.errstate(all="ignore")
def geometry(
    experiment: Experiment, scheme: Scheme, seed: int, task: Task, step: Callable[[], None]
) -> Geometry:
    """At step 0, on the first batch."""
    model = Classifier(experiment, scheme, seed, task.classes)
    batches = task.batches()
    x = next(batches)[0]
    x = x if len(x) > 1 else np.concatenate([x, next(batches)[0]])
    h, backward = model.features(x)
    cosine = token_cosine(h.reshape(1, len(h), -1))

    # Batch norm ties the examples together: it needs them all, and only one can be probed at once.
    examples = 1 if experiment.network.norm == "batch" else min(_EXAMPLES, len(x))
    if examples > 1:
        h, backward = model.features(x[:examples])
    exact = h[0].size <= PROBES
    signs = stream(seed, "probes").choice
    rows = []
    for index in range(min(h[0].size, PROBES)):
        dy = np.zeros((len(h), h[0].size), h.dtype)
        if exact:
            dy[:examples, index] = 1
        else:
            dy[:examples] = signs([-1, 1], h[0].size)
        rows.append(backward(dy.reshape(h.shape))[:examples].reshape(examples, -1))
        step()
    most = min(h[0].size, x[0].size)
    ranks = [_rank(probed, exact) for probed in np.stack(rows, axis=1)]
    known = [min(max(rank, 1.0), most) for rank in ranks if not math.isnan(rank)]
    return Geometry(finite(cosine), float(median(known)) if known else None)


def _rank(rows: Array, exact: bool) -> float:
    """(Σσ²)² / Σσ⁴ of a matrix J, from its rows or else from vᵀJ for vectors v of random signs.

    For two such vectors, E |vᵀJ|² = Σσ² and E (vᵀJ Jᵀv′)² = Σσ⁴.
    """
    scaled = np.divide(rows, np.abs(rows).max(), dtype=np.float64)
    gram = scaled @ scaled.T
    if exact:
        return float(gram.trace() ** 2 / np.square(gram).sum())
    apart = gram[~np.eye(len(gram), dtype=bool)]
    return float(gram.diagonal().mean() ** 2 / np.square(apart).mean())
