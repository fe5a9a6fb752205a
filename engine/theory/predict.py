"""Mean-field theory, one operation at a time.

In a wide layer with zero-mean random weights every pre-activation is normal, with variance
fan_in · Var[w] · E[h²] + Var[b], and the gradient is independent of the weights it passes. So a
few numbers at each position stand in for a tensor, and each operation scales the gradient's RMS
by a factor. Everything is held as a std or an RMS, never squared, to span the float64 range.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Shape
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network import operations as ops
from ..network.operations import Backward
from ..results.statistics import moments
from ..schemes.scheme import Scheme
from ..schemes.structured import DeltaOrthogonal, Mirrored
from .quadrature import expectations

SMALLEST_NORMALIZED_BATCH = 64
MSE_CAVEAT = (
    "Under mse the theory's gradient is rough; --loss random makes it exact for a wide net."
)


class NoTheoryError(Exception):
    """Mean-field theory does not describe this network; the message says why."""


class Prediction(NamedTuple):
    """Stds by layer, then by case."""

    activation_std: Array
    gradient_std: Array


class Signal(NamedTuple):
    """A tensor's statistics, by case and position."""

    mean: Array
    std: Array
    variation: Array | None
    """The std across the batch, where it is known. It is `std` itself if no unit has an offset."""

    @property
    def rms(self) -> Array:
        return np.asarray(np.hypot(self.mean, self.std))


@np.errstate(all="ignore")
def predict(
    experiment: Experiment,
    scheme: Scheme,
    gains: Array | float = 1.0,
    input_scales: Array | float = 1.0,
    *,
    padding: bool = True,
    step: Callable[[], None] = lambda: None,
) -> Prediction:
    """Several cases at once: each multiplies the scheme's weights and the experiment's input.

    Without `padding`, a convolution is taken to have no border.
    """
    _check_applies(experiment, scheme)
    network = experiment.network
    cases = (np.reshape(v, (-1,) + (1,) * len(network.positions)) for v in (gains, input_scales))
    gain, scale = np.broadcast_arrays(*cases)
    rms = _input_rms(experiment)
    rms = scale * (rms if padding else _pooled(rms[None]))
    theory = _Theory(scheme, gain, padding)

    signal = Signal(np.zeros_like(rms), rms, None if experiment.input else rms)
    stds, backwards = [_pooled_std(signal)], []
    for layer in network.layers:
        signal, backward = theory.through(layer, signal)
        stds.append(_pooled_std(signal))
        backwards.append(backward)
        step()

    # The mse gradient is (output − target) / batch, with a unit normal target.
    mse = experiment.loss == "mse"
    gradient = np.hypot(signal.rms, 1) / experiment.batch if mse else np.ones_like(signal.std)
    gradients = [np.hypot(stds[-1], 1) / experiment.batch if mse else _pooled(gradient)]
    for backward in reversed(backwards):
        gradient = backward(gradient)
        gradients.append(_pooled(gradient))
    if experiment.input:  # real data has a mean, which only layer 0's own std shows
        std = moments(experiment.input.batch(experiment.input_shape)).std
        stds[0] = std * experiment.input_scale * scale.ravel()
    return Prediction(np.array(stds), np.array(gradients[::-1]))


def _check_applies(experiment: Experiment, scheme: Scheme) -> None:
    network = experiment.network
    weights = scheme.recipe(network.kernel).weights
    batch_norm = network.norm == "batch"
    obstacles = {
        "attention mixes tokens with weights that depend on the data": network.transformer,
        "the weights are not random": not weights.random,
        "the weights' mean is not zero": weights.mean != 0,
        "mirrored weights act like independent ones only in a plain stack of ReLUs": (
            isinstance(weights, Mirrored)
            and (network.activation.name, network.norm, network.residual)
            != ("relu", "none", "none")
        ),
        "real data enters the residual stream, and is not normally distributed": (
            experiment.input and network.residual != "none" and not network.projects
        ),
        "batch norm pools positions that the padding makes unlike": batch_norm
        and network.positions,
        f"batch norm's statistics are too noisy below a batch of {SMALLEST_NORMALIZED_BATCH}": (
            batch_norm and experiment.batch < SMALLEST_NORMALIZED_BATCH
        ),
    }
    for reason, present in obstacles.items():
        if present:
            raise NoTheoryError(reason)


def _input_rms(experiment: Experiment) -> Array:
    """At each position."""
    if not experiment.input:
        return np.full(experiment.network.positions, experiment.input_scale)
    values = experiment.input.batch(experiment.input_shape)
    unit = np.abs(values).max()
    return np.asarray(np.sqrt(((values / unit) ** 2).mean((0, -1))) * unit * experiment.input_scale)


@dataclass(frozen=True)
class _Theory:
    scheme: Scheme
    gain: Array
    padding: bool

    def through(self, operation: ops.Operation, x: Signal) -> tuple[Signal, Backward]:
        """The signal after `operation`, and what it does to the gradient's RMS."""
        match operation:
            case ops.Chain(steps):
                backwards = []
                for step in steps:
                    x, backward = self.through(step, x)
                    backwards.append(backward)
                return x, lambda g: reduce(lambda g, back: back(g), reversed(backwards), g)
            case ops.Dense(kernel) | ops.Convolution(kernel):
                return self._linear(kernel, x)
            case ops.Activate(activation):
                mean, std, slope = expectations(activation, x.std)
                return Signal(mean, std, std if _no_offsets(x) else None), lambda g: g * slope
            case ops.Norm(kind):
                return _norm(kind, x)
            case ops.Dropout(rate):
                # The mean stays and the mean square grows by 1 / (1 − rate): that much noise.
                noise = x.rms * math.sqrt(rate / (1 - rate))
                dropped = Signal(x.mean, np.hypot(x.std, noise), _beside(x.variation, noise))
                return dropped, lambda g: g / math.sqrt(1 - rate)
            case ops.Residual(branch, scale):
                # The branch ends in fresh weights, so the two terms are uncorrelated.
                added, back = self.through(branch, x)
                varied = None if added.variation is None else scale * added.variation
                std = np.hypot(x.std, scale * added.std)
                total = Signal(x.mean, std, _beside(x.variation, varied))
                return total, lambda g: np.hypot(g, scale * back(g))
        raise NotImplementedError(operation)

    def _linear(self, kernel: Kernel, x: Signal) -> tuple[Signal, Backward]:
        recipe = self.scheme.recipe(kernel)
        weight = self.gain * recipe.weights.std
        reaches = self.padding and not isinstance(recipe.weights, DeltaOrthogonal | Mirrored)
        window = kernel.window if reaches else ()
        forward = weight * math.sqrt(kernel.fan_in)
        std = forward * _window_rms(x.rms, window)
        if recipe.bias:
            std = np.hypot(std, recipe.bias.std)
        variation = None if x.variation is None else forward * x.variation

        def backward(g: Array) -> Array:
            return weight * math.sqrt(kernel.fan_out) * _window_rms(g, window, mirrored=True)

        return Signal(np.zeros_like(std), std, variation), backward


def _norm(kind: str, x: Signal) -> tuple[Signal, Backward]:
    """Each norm divides signal and gradient by the spread that it measures."""
    measured = {"batch": x.variation, "layer": x.std, "rms": x.rms}[kind]
    if measured is None:
        raise NoTheoryError(
            "batch norm divides by the spread across the batch, which is unknown once real data "
            "or a bias gives each unit an offset of its own"
        )
    spread = np.hypot(measured, math.sqrt(ops.EPSILON))
    mean = x.mean / spread if kind == "rms" else np.zeros_like(spread)
    std = (measured if kind == "batch" else x.std) / spread
    return Signal(mean, std, std if kind == "batch" else None), lambda g: g / spread


def _no_offsets(x: Signal) -> bool:
    return x.variation is not None and np.array_equal(x.variation, x.std)


def _beside(variation: Array | None, noise: Array | None) -> Array | None:
    return None if variation is None or noise is None else np.hypot(variation, noise)


def _window_rms(rms: Array, window: Shape, mirrored: bool = False) -> Array:
    """The RMS over each position's window, with zeros beyond the border."""
    if not window:
        return rms
    unit = _largest(rms)
    squares = (rms / unit) ** 2
    for axis, size in enumerate(window, start=1):
        before = size // 2 if mirrored else (size - 1) // 2
        widths = [(before, size - 1 - before) if a == axis else (0, 0) for a in range(rms.ndim)]
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(squares, widths), size, axis)
        squares = reduce(np.add, np.moveaxis(windows, -1, 0)) / size  # far faster than `mean`
    return np.asarray(unit * np.sqrt(squares))


def _pooled(rms: Array) -> Array:
    """The RMS over all positions, for each case."""
    if rms.ndim == 1:
        return rms
    unit = _largest(rms)
    return np.asarray(unit.ravel() * np.sqrt(((rms / unit) ** 2).reshape(len(rms), -1).mean(1)))


def _pooled_std(signal: Signal) -> Array:
    if signal.std.ndim == 1:
        return signal.std
    overall = signal.mean.mean(tuple(range(1, signal.mean.ndim)), keepdims=True)
    return _pooled(np.hypot(signal.std, signal.mean - overall))


def _largest(rms: Array) -> Array:
    return np.asarray(rms.max(tuple(range(1, rms.ndim)), keepdims=True) + 1e-320)
