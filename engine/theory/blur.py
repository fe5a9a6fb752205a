"""How alike two inputs become on their way through a wide network, which no std shows.

With q the mean square of a unit and d half the mean square of its difference between two inputs,
their cosine is 1 − d / q. A ReLU keeps q under He's weights, but shrinks d a little at every layer.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..experiments.experiment import Experiment
from ..names import spoken
from ..network import gaussian
from ..network import operations as ops
from ..results.run import Run
from ..schemes.scheme import Scheme
from ..schemes.structured import Mirrored
from .quadrature import expectations

BLURRED = 0.97
"""He with ReLU gets here after 30 layers, which is about where it stops training in a race."""

_MOST_LAYERS = 500  # the cosine has all but settled by then, and a note must not cost much


def _rule(lowest: float, count: int) -> tuple[Array, Array]:
    """Nodes and masses for a unit normal's positive half, from e**lowest.

    Evenly spaced logarithms resolve a kink at zero at every scale.
    """
    nodes = np.exp(np.linspace(lowest, 1.8, count))
    return nodes, nodes * gaussian.density(nodes) * (1.8 - lowest) / (count - 1)


(_A, _A_MASS), (_B, _B_MASS) = _rule(-12, 52), _rule(-4, 24)
_SIGNED_A = np.stack([_A, -_A])[..., None]


class TwoInputs(NamedTuple):
    """A tensor's statistics for two inputs."""

    mean: float
    q: float
    d: float


@np.errstate(all="ignore")
def predicted_cosine(
    experiment: Experiment, scheme: Scheme, depth: int, rms: float = 1, variation: float = 1
) -> float:
    """After `depth` layers, for an input of this RMS and `input_variation`. Padding is ignored."""
    pair = TwoInputs(0.0, np.square(rms), np.square(rms * variation))
    for layer in experiment.network.layers[:depth]:
        pair = _through(layer, pair, scheme)
    return float(1 - pair.d / pair.q)


def blur_warning(experiment: Experiment, scheme: Scheme, run: Run) -> str:
    """For a run without an error whose inputs will blur all the same; else empty."""
    network = experiment.network
    paired = isinstance(scheme.recipe(network.kernel).weights, Mirrored)
    if not run.ok or run.prediction_note or paired:
        return ""
    depth, variation = min(network.depth, _MOST_LAYERS), run.at("input_variation", 0)
    variation = variation if experiment.input else 1
    cosine = predicted_cosine(experiment, scheme, depth, run.at("activation_rms", 0), variation)
    if not cosine > BLURRED > 1 - variation**2:
        return ""
    return f"inputs blur (cosine {cosine:.3f})"


def blur_notes(experiment: Experiment, runs: tuple[Run, ...]) -> tuple[str, ...]:
    return tuple(
        f"{spoken(run.scheme)} may learn slowly: {warning}; try `initx tune --train`"
        for scheme, run in zip(experiment.schemes, runs, strict=True)
        if (warning := blur_warning(experiment, scheme, run))
    )


def _through(operation: ops.Operation, x: TwoInputs, scheme: Scheme) -> TwoInputs:
    match operation:
        case ops.Chain(steps):
            for step in steps:
                x = _through(step, x, scheme)
            return x
        case ops.Dense(kernel) | ops.Convolution(kernel):
            recipe = scheme.recipe(kernel)
            variance = kernel.fan_in * np.square(recipe.weights.std)
            bias = np.square(recipe.bias.std) if recipe.bias else 0
            return TwoInputs(0.0, variance * x.q + bias, variance * x.d)
        case ops.Activate(activation):
            # The two pre-activations are a + b and a − b, for independent normal a and b.
            a = np.sqrt(x.q - x.d / 2) * _SIGNED_A
            b = np.sqrt(x.d / 2) * _B
            apart = activation(a + b)[0] - activation(a - b)[0]
            mean, std, _ = (float(v[0]) for v in expectations(activation, np.sqrt([x.q])))
            return TwoInputs(
                mean, np.square(math.hypot(mean, std)), (_A_MASS @ apart**2 @ _B_MASS).sum()
            )
        case ops.Norm(kind):
            removed = {"batch": x.q - x.d, "layer": np.square(x.mean), "rms": 0}[kind]
            spread = x.q - removed + ops.EPSILON
            return TwoInputs(0.0, (x.q - removed) / spread, x.d / spread)
        case ops.Dropout(rate):
            noise = x.q * rate / (1 - rate)
            return TwoInputs(x.mean, x.q + noise, x.d + noise)
        case ops.Residual(branch, scale):
            added = _through(branch, x, scheme)
            return TwoInputs(x.mean, x.q + scale**2 * added.q, x.d + scale**2 * added.d)
    raise NotImplementedError(operation)
