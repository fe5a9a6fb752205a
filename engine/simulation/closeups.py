"""One layer at a time from close by: its arithmetic, its activation's inputs, and its units.

A layer multiplies the mean square of the signal by

    fan_in · Var[w] · E[f(z)²] / E[z²]

and that of the gradient by fan_out · Var[w] · E[f′(z)²]. Norms, dropout and skips add terms.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network import operations as ops
from ..network.architecture import leaves
from ..results import statistics
from ..results.histogram import Histogram
from .crew import Crew
from .simulate import Stack, Trial, TrialData

_EXAMPLES, _UNITS = 32, 64
SHADES = 4
_ALIKE = 1e-6  # of their size, by which values may differ and be the same but for rounding


class Term(NamedTuple):
    """One step of the arithmetic, for the signal and for the gradient."""

    name: str
    forward: float
    backward: float
    adds: bool = False
    """Whether it is added to the terms before it. The others multiply them."""


def total(terms: Iterable[Term]) -> tuple[float, float]:
    forward = backward = 1.0
    for term in terms:
        forward = forward + term.forward if term.adds else forward * term.forward
        backward = backward + term.backward if term.adds else backward * term.backward
    return forward, backward


@dataclass(frozen=True, eq=False, slots=True)
class Closeup:
    """The units are those of the activation, or of the output in a layer that has none."""

    terms: tuple[Term, ...]
    inputs: Histogram | None
    shades: Array
    """Some examples by some units: 0 for a zero, up to `SHADES` by value, and -1 for inf or nan."""
    rms: float
    output_rms: float
    dead: float
    saturated: float
    variation: float
    cosine: float
    """The mean over pairs of examples."""
    copies: bool
    """Whether all units are the same."""


def closeups(experiment: Experiment) -> Iterator[Closeup]:
    """Of the first scheme and seed, from layer 0. They are the very values that `simulate` has."""
    with closing(Crew(1)) as crew:
        lens, h = _Lens(experiment, crew), TrialData.of(experiment).input
        yield lens.closeup(h)
        for layer in experiment.network.layers:
            h = lens.run(layer, h)
            yield lens.closeup(h)


class _Lens:
    """Runs a layer an operation at a time, and notes what each does to the mean square."""

    def __init__(self, experiment: Experiment, crew: Crew) -> None:
        self._scheme, self._activation = experiment.schemes[0], experiment.network.activation
        trial = Trial(self._scheme, experiment.seed_of(self._scheme))
        self._stack, self._rng = Stack(experiment, [trial], crew), np.random.default_rng(0)
        self._terms: list[Term] = []
        self._signs: dict[tuple[int, ...], Array] = {}

    @np.errstate(all="ignore")
    def run(self, layer: ops.Operation, x: Array) -> Array:
        self._stack.expect([layer])
        self._terms = []
        return self._through(layer, x)

    def _through(self, operation: ops.Operation, x: Array) -> Array:
        kinds = set(map(type, leaves(operation)))
        attends = ops.Attention in kinds and ops.Activate not in kinds
        match operation:
            case ops.Chain(steps) if not attends:
                for step in steps:
                    x = self._through(step, x)
                return x
            case ops.Residual(branch, scale) if not attends:
                skip = Term("skip", *total(self._terms), adds=True)
                added = self._through(branch, x)
                self._terms += [Term("scale²", scale**2, scale**2)] if scale != 1 else []
                self._terms.append(skip)
                return self._stack.store(x + scale * added)
        y, backward = operation(x, self._stack)
        if isinstance(operation, ops.Dense | ops.Convolution):
            self._weights(operation.kernel, x, y, backward)
        else:
            name = "attention" if attends else type(operation).__name__.lower()
            name = f"{self._activation.name} share" if name == "activate" else name
            self._terms.append(self._measured(name, x, y, backward))
        return y

    def _weights(self, kernel: Kernel, x: Array, y: Array, backward: ops.Backward) -> None:
        """The formula holds for weights around zero, without a bias and far from any border."""
        recipe = self._scheme.recipe(kernel)
        square = recipe.weights.rms * recipe.weights.rms
        centred = abs(recipe.weights.mean) * kernel.fan_in <= recipe.weights.rms * 1.001
        formula = [
            Term("fan", kernel.fan_in, kernel.fan_out),
            Term("variance" if centred else "weight²", square, square),
        ]
        self._terms += formula
        rest = {"their mean": not centred, "bias": recipe.bias, "border": kernel.window}
        if name := next((name for name, applies in rest.items() if applies), ""):
            forward, back = np.divide(self._measured(name, x, y, backward)[1:3], total(formula))
            # A mean makes the units' gradients alike, and random signs cannot stand in for those.
            self._terms.append(Term(name, float(forward), float(back) if centred else math.nan))

    def _measured(self, name: str, x: Array, y: Array, backward: ops.Backward) -> Term:
        """Random signs stand in for the gradient. Through an activation, that gives E[f′²]."""
        if y.shape not in self._signs:
            self._signs = {y.shape: self._rng.choice(np.array([-1, 1], y.dtype), y.shape)}
        before, after, back = (
            np.float64(statistics.moments(t).rms) for t in (x, y, backward(self._signs[y.shape]))
        )
        self._stack.collect_terms()
        return Term(name, float((after / before) ** 2), float(back**2))

    @np.errstate(all="ignore")
    def closeup(self, output: Array) -> Closeup:
        shown = self._stack.collect_shown()
        inputs = Histogram.of(shown["preactivation"][0]) if "preactivation" in shown else None
        values = shown.get("activated", [output])[0]
        rms, limits = statistics.moments(values).rms, inputs and self._activation.profile.limits
        by_position = values.reshape(len(values), -1, values.shape[-1])
        some = by_position[:_EXAMPLES, by_position.shape[1] * 2 // 3, :_UNITS]
        dead, variation = statistics.units(values, rms)
        return Closeup(
            tuple(self._terms),
            inputs,
            _shades(some),
            rms,
            rms if values is output else statistics.moments(output).rms,
            dead,
            statistics.saturated_fraction(values, *limits) if limits else 0.0,
            variation,
            statistics.token_cosine(values.reshape(1, len(values), -1)[:, :_EXAMPLES]),
            some.shape[1] > 1 and bool(np.ptp(some, axis=1).max() < _ALIKE * rms < math.inf),
        )


def _shades(values: Array) -> Array:
    """By their own range, less a twentieth at each end, so that any size shows its pattern."""
    known = np.sort(values[np.isfinite(values) & (values != 0)].astype(np.float64)) / 2
    low, high = known[[len(known) // 20, -1 - len(known) // 20]] if len(known) else (0, 0)
    shares = (values / 2 - low) / (high - low) if high - low > _ALIKE * abs(high) else 0.5
    shades = np.where(values == 0, 0, 1 + np.clip(np.floor(SHADES * shares), 0, SHADES - 1))
    return np.where(np.isfinite(values), shades, -1).astype(np.int8)
