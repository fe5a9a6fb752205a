"""The simulated network at any width, in the standard parametrization or in µP.

With m the width over the narrowest width, µP changes these, and so nothing at the narrowest:

                    std     multiplier   Adam's rate   SGD's rate
    input, biases   1       1            1             m
    hidden          1/√m    1            1/m           1
    head            1       1/m          1             m

It also divides attention's logits by √m, which turns 1/√d into 1/d.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, cast

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..experiments.examples import experiment_from
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..models.common.practice import Schedule
from ..models.updates import Movement, UpdateLog
from ..network import operations as ops
from ..network.architecture import kernels_in
from ..notation import syntax
from ..notation.labels import read_together
from ..numbers import counted
from ..results.statistics import moments
from ..simulation.workers import one_blas_thread
from ..training.attempts import take_step
from ..training.memory import budget
from ..training.model import Classifier, Head
from ..training.optimizers import OPTIMIZERS
from ..training.rules import RaceRules

DEPTH, INPUTS = 3, 50
"""The defaults. Depth adds noise to a slope, and no new kind of layer."""

_BLOCK = ("query", "key", "value", "out", "up", "down")
_read_parametrization = syntax.choice("standard", "mup", sp="standard", μp="mup")


class SimulatedFamily:
    def __init__(
        self,
        widths: tuple[int, ...],
        schedule: Schedule,
        parametrization: object = "standard",
        classes: object = None,
        labels: object = None,
        **options: Any,
    ) -> None:
        for name in options.keys() & {"input_shape", "vocabulary", "device"}:
            raise InputError(
                f"--{name.replace('_', '-')} belongs to a target, as in model.py:build"
            )
        chosen = _read_parametrization(str(parametrization).casefold(), "parametrization")
        self._mup, self._base = chosen == "mup", widths[0]
        options["input"], labels = read_together(options.get("input"), labels)
        self._rules = RaceRules.parse(
            schedule.steps, schedule.optimizer, schedule.lr, classes, labels
        )
        given = _experiment(options)
        self._experiments = {width: _widened(given, width) for width in widths}
        try:
            budget(self._experiments[widths[-1]].changed(trials=1), self._rules)
        except InputError as error:
            raise InputError(f"at width {widths[-1]:,}, {error}") from None

        narrowest = self._experiments[self._base]
        self.trials, self.notes = given.trials, narrowest.notes
        if "width" in given.given:
            self.notes += ("--widths sets the widths, so --width has no effect",)
        self.settings = narrowest.to_dict() | {"parametrization": chosen}
        self.settings["classes"] = self._rules.task(narrowest).classes
        network = narrowest.network
        body = "transformer block" if network.transformer else f"{network.activation} layer"
        self.title = (
            f"{'µP' if self._mup else chosen} · {given.schemes[0]} · {counted(network.depth, body)}"
        )

    @np.errstate(all="ignore")  # overflow is a result here, not an accident
    @one_blas_thread()
    def read(self, width: int, trial: int, schedule: Schedule) -> list[Movement]:
        experiment = self._experiments[width]
        (scheme,), task = experiment.schemes, self._rules.task(experiment)
        model = Classifier(experiment, scheme, experiment.seed_of(scheme, trial), task.classes)
        m = width / self._base if self._mup else 1
        rates = self._parametrize(model, experiment, m, schedule.optimizer)
        optimizer = OPTIMIZERS[schedule.optimizer](model.parameters, schedule.lr * rates)

        log = UpdateLog(schedule.steps, lambda values: moments(values).rms)
        taps = _Taps(log, 1 / math.sqrt(m))
        model.layers = [
            taps.around(layer, _names(number, experiment.network.transformer))
            for number, layer in enumerate(model.layers, 1)
        ]
        head = taps.around(model.head.dense, iter(["head"]))
        model.head = Head(cast(ops.Dense, head), 1 / m)

        batch = next(task.batches())
        for log.step in range(schedule.steps + 1):
            if log.step:
                take_step(model, optimizer, batch)
            if log.watching:
                taps.open = True
                model.logits(batch[0])
                taps.open = False
        return list(log.movements.values())

    def _parametrize(self, model: Classifier, wide: Experiment, m: float, optimizer: str) -> Array:
        """Gives the weights the table's stds, and returns each parameter's share of the rate."""
        if m == 1:
            return np.ones(1)
        (scheme,), outer = wide.schemes, 1 if optimizer == "adam" else m
        rates = []
        kernels = zip(_kernels(self._experiments[self._base]), _kernels(wide), strict=True)
        for (narrow, kernel), (weights, _) in zip(kernels, model.matrices, strict=False):
            hidden = kernel.inputs > narrow.inputs
            wanted, drawn = (scheme.recipe(k).weights.std for k in (narrow, kernel))
            weights *= wanted / math.sqrt(m if hidden else 1) / drawn if drawn else 1
            rates.append(outer / m if hidden else outer)
        model.matrices[-1][0][...] *= math.sqrt(m)  # it was drawn at 1/√fan_in
        shares = model.per_matrix([*rates, outer], outer)
        shares[:, shares.shape[1] - len(model.gates) :] = 1  # a branch's one scale has no width
        return shares


def _experiment(options: dict[str, Any]) -> Experiment:
    if not options.keys() & {"init", "example"}:
        options = options | {"init": "he"}
    if not options.keys() & {"depth", "sizes", "example"}:
        options = options | {"depth": DEPTH}
    experiment = experiment_from(**options)
    if len(experiment.schemes) > 1:
        raise InputError("scale judges one scheme at a time; give one --init")
    # A transformer's batch counts sequences, and its own default is enough.
    batch = experiment.batch if experiment.network.positions else None
    return RaceRules.parse().fitted(experiment.changed(batch=batch) if batch else experiment)


def _widened(experiment: Experiment, width: int) -> Experiment:
    """The input keeps its size, and layers of different sizes keep their proportions."""
    network, given = experiment.network, experiment.given
    if network.transformer and experiment.input:
        raise InputError("--input fixes a simulated transformer's width, so it cannot be scaled")
    inputs = network.kernel.inputs if given.keys() & {"kernel", "sizes", "input"} else INPUTS
    if network.residual != "none" and not network.transformer and inputs == width:
        raise InputError(
            f"at width {width:,}, the size of the input, a residual network has no input layer; "
            "choose other --widths"
        )
    try:
        if network.transformer:
            return experiment.changed(width=width)
        if network.sizes:
            later = (max(1, round(size * width / network.width)) for size in network.sizes[1:])
            return experiment.changed(sizes=(inputs, *later))
        return experiment.changed(kernel=network.kernel.with_channels(inputs, width).shape)
    except InputError as error:
        raise InputError(f"at width {width:,}, {error}") from None


def _kernels(experiment: Experiment) -> list[Kernel]:
    return [kernel for layer in experiment.network.layers for kernel in kernels_in(layer)]


def _names(number: int, transformer: bool) -> Iterator[str]:
    return (
        (f"layer.{number}.{part}" for part in _BLOCK) if transformer else iter([f"layer.{number}"])
    )


@dataclass(frozen=True)
class _Fetched:
    """A scope that hands out the same parameters as often as it is asked."""

    scope: ops.Scope
    fetched: tuple[Array, Array | None, ops.WeightGradient]

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None, ops.WeightGradient]:
        return self.fetched

    def __getattr__(self, name: str) -> Any:
        return getattr(self.scope, name)


class _Taps:
    """Wraps a network's operations, so that a pass shows the log their outputs while `open`."""

    def __init__(self, log: UpdateLog, logit_factor: float) -> None:
        self.open = False
        self._log, self._logit_factor = log, logit_factor
        self._inputs: dict[str, Array] = {}

    def around(self, operation: ops.Operation, names: Iterator[str]) -> ops.Operation:
        match operation:
            case ops.Chain(steps):
                return ops.Chain(tuple(self.around(step, names) for step in steps))
            case ops.Residual(branch):
                return replace(operation, branch=self.around(branch, names))
            case ops.Dense() | ops.Convolution():
                return self._matrix(operation, next(names))
            case ops.Attention():
                return self._attention(operation, [next(names) for _ in "qkv"])
        return operation

    def _matrix(
        self, linear: ops.Dense | ops.Convolution, name: str, attends: bool = False
    ) -> ops.Operation:
        kernel = linear.kernel

        def tapped(x: Array, scope: ops.Scope) -> ops.Result:
            same = cast(ops.Scope, _Fetched(scope, scope.parameters(kernel)))
            y, backward = linear(x, same)
            if self.open and not self._log.step:
                self._inputs[name] = x
                movement = Movement(name, "matrix", kernel.inputs, kernel.outputs, attends=attends)
                movement.seen = moments(x).rms
                self._log.start(name, movement, y)
            elif self.open:
                self._log.see(name, y, lambda: linear(self._inputs[name], same)[0])
            return y, backward

        return tapped

    def _attention(self, attention: ops.Attention, names: list[str]) -> ops.Operation:
        """Attention calls its projection three times: for the queries, the keys and the values."""
        projections = [self._matrix(attention.projection, n, n != names[2]) for n in names]
        calls, made = count(), []

        def project(x: Array, scope: ops.Scope) -> ops.Result:
            part = next(calls) % 3
            y, backward = projections[part](x, scope)
            factor = 1 if part else self._logit_factor
            made.append(y := factor * y)
            if part == 2:
                if self.open:
                    self._logits(names[0].replace("query", "logits"), attention.heads, *made[:2])
                made.clear()
            return y, lambda dy: backward(factor * dy)

        return replace(attention, projection=cast(ops.Dense, project))

    def _logits(self, name: str, heads: int, query: Array, key: Array) -> None:
        q, k = (x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for x in (query, key))
        d, visible = q.shape[-1], np.tri(q.shape[-2], dtype=bool)
        logits = (q @ k.mT)[..., visible] / math.sqrt(d)
        if self._log.step:
            self._log.see(name, logits)
        else:
            movement = Movement(name, "attention", d, multiplier=self._logit_factor / math.sqrt(d))
            self._log.start(name, movement, logits)
