"""A Keras model on the PyTorch backend.

PyTorch's recorder follows the pass. But Keras rearranges a kernel before PyTorch sees it, and
writes out its batch norm and its dropout, so what those are is taken from the layers.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import keras
import numpy as np

from ...arrays import Array
from ...network.profile import PROBE, Profile
from ..adapter import Setup
from ..common.comparisons import with_comparison
from ..common.kernels import Axes, audited, checksum, kernel_of, row_sizes
from ..common.practice import Practice, Schedule
from ..common.seeds import seeded
from ..plan import Plan
from ..pytorch import subject as pytorch
from ..pytorch.mirror import Mirror
from ..pytorch.values import array_of, numbers_of
from ..step import Feed, Step
from ..trace import Layer, Objective, Trace, Use
from .compiled import copy_of, fixed_rate, scope_of, scoring_of
from .variables import Variables, built, is_seed


@dataclass(frozen=True, eq=False)
class KerasSubject:
    variables: Variables
    mirrored: pytorch.TorchSubject

    @property
    def settings(self) -> dict[str, Any]:
        return self.mirrored.settings | {"framework": "keras"}

    @property
    def notes(self) -> tuple[str, ...]:
        return self.mirrored.notes

    @property
    def feed(self) -> Feed[Any]:
        return self.mirrored.feed

    def trace(self, seed: int, code: str | None = None, histograms: bool = False) -> Trace:
        trace = self.mirrored.trace(seed, _on_original(code), histograms)
        # The same seed on the same device draws the same values again.
        with seeded(seed), keras.device(str(self.mirrored.place)):
            values = self.variables.changed(code or "")
        parameters = dict(trace.parameters)
        head = trace.layers[trace.cross_entropy.layer] if trace.cross_entropy else None
        for layer in trace.layers:
            self._describe(layer, values)
        for name, (layer, use) in trace.first_uses.items():
            if use.role == "matrix":
                old, held = parameters[name], array_of(values[name])
                kernel = kernel_of(held.shape, self._axes(name), "keras")
                tensor = audited(name, kernel, old.tensor.dtype, held)
                rows = row_sizes(held, kernel) if layer is head else None
                parameters[name] = replace(old, tensor=tensor, rows=rows)
        trace, inputs = replace(trace, parameters=parameters, reordered=False), self.mirrored.inputs
        if not (scoring := scoring_of(self.variables.model, inputs.loss)):
            return trace
        pair = self.mirrored.output(seed, _on_original(code))["output"], inputs.targets[0]
        if not all(map(keras.ops.is_tensor, pair)):
            return trace
        outputs, targets = map(numbers_of, pair)
        return with_comparison(trace, scoring, outputs, targets, self.values())

    def values(self) -> list[Array]:
        return self.mirrored.values()

    def probe(self, values: Sequence[Array]) -> list[tuple[str, Array]]:
        return self.mirrored.probe(values)

    def practise(
        self, seed: int, schedule: Schedule, objective: Objective, code: str | None
    ) -> Practice:
        return self.mirrored.practise(seed, schedule, objective, _on_original(code))

    def code(self, plan: Plan, trace: Trace) -> str:
        return self.variables.dialect.code(plan, trace)

    def altered(self, code: str) -> set[str]:
        with seeded(0):
            before, after = self.variables.changed(""), self.variables.changed(code)
        return {n for n in before if len({checksum(array_of(x[n])) for x in (before, after)}) > 1}

    def _describe(self, layer: Layer, values: Mapping[str, Any]) -> None:
        own, training = self.variables.layers.get(layer.name), self.mirrored.training
        layer.uses = list(
            {(use.name, use.role): self._corrected(use) for use in layer.uses}.values()
        )
        if isinstance(own, keras.layers.BatchNormalization):
            layer.normalizes, layer.stale = True, not (training and own.trainable)
            layer.blank = layer.stale and not own.moving_mean.value.any()
        elif isinstance(own, keras.layers.Dropout) and training:
            layer.dropout = own.rate
        elif isinstance(own, keras.layers.PReLU):  # its slope is no scale of the whole signal
            slope, layer.uses = array_of(values[layer.uses[0].name]).mean(), []
            layer.activation = Profile.of("prelu", np.where(PROBE > 0, PROBE, slope * PROBE))
            layer.merges = False
        elif isinstance(own, keras.layers.RNN):  # its gates and sums are no layers of the model
            layer.activation, layer.merges = None, False
        elif layer.weights or layer.normalizes:
            layer.merges = False

    def _corrected(self, use: Use) -> Use:
        weight, owner = self.variables.owned[use.name]
        if not type(owner).__module__.startswith("keras.") or getattr(owner, "lora_enabled", False):
            return use
        if use.role == "matrix" and isinstance(owner, keras.layers.EinsumDense):
            use = replace(use, fan_in=kernel_of(weight.shape, self._axes(use.name), "keras").fan_in)
        layout = "keras" if use.role == "matrix" else use.layout
        return replace(use, direct=True, layout=layout, computed=None)

    def _axes(self, name: str) -> Axes | None:
        """The axes of a kernel that is not `…window, in, out`."""
        weight, owner = self.variables.owned[name]
        rank, kind = len(weight.shape), type(owner).__name__
        if isinstance(owner, keras.layers.EinsumDense):
            given, own, result = owner.equation.replace("->", ",").split(",")
            shared = [axis for axis, letter in enumerate(own) if letter in given]
            inputs = tuple(axis for axis in shared if own[axis] not in result)
            return Axes((), inputs, tuple(axis for axis in shared if axis not in inputs))
        if kind.startswith("Depthwise") or weight.name == "depthwise_kernel":
            return Axes(tuple(range(rank - 2)), ())
        return Axes(tuple(range(rank - 2)), (rank - 1,)) if kind.endswith("Transpose") else None


def subject(model: Any, given: object, setup: Setup) -> KerasSubject:
    def tensor(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        return keras.ops.convert_to_tensor(value, "float32" if value.dtype.kind == "f" else None)

    # The inputs come first, since a model that was never called gets its weights from them.
    step, converted = setup.step, partial(keras.tree.map_structure, tensor)
    setup = replace(setup, step=Step(step.batches and map(converted, step.batches), step.loss))
    bare = pytorch.subject(Mirror(model, model.call, {}, {}), converted(given), setup)
    variables = Variables(built(model, bare.inputs.args, bare.inputs.kwargs))
    mode = {"training": bare.training}

    def call(*args: Any, **kwargs: Any) -> Any:
        seeds = [(v, np.array([random.getrandbits(30), 0])) for v in model.variables if is_seed(v)]
        with (
            scope_of(step.loss, seeds, initialize_variables=False),
            nullcontext(False) if step.loss else _without_softmax(variables) as cut,
        ):
            output = model(*args, **mode | kwargs)
        return {"logits": output} if cut and keras.ops.is_tensor(output) else output

    recurrent = tuple(
        f"{p}." for p, x in variables.layers.items() if isinstance(x, keras.layers.RNN)
    )
    layers = {p: x for p, x in variables.layers.items() if p and not p.startswith(recurrent)}
    parameters = {name: weight.value for name, weight in variables.parameters.items()}
    # Keras moves every operand to its own default device, wherever the weights are.
    place = bare.device or next(iter(parameters.values()), bare.inputs.first).device
    mirror = Mirror(model, call, layers, parameters, partial(keras.device, str(place)))
    optimizers = (_as_torch(step.optimizer, model),) if step.optimizer else ()
    return KerasSubject(variables, replace(bare, model=mirror, optimizers=optimizers))


def _as_torch(optimizer: Any, model: Any) -> Any:
    """An object that steps a copy of Keras's optimizer, and passes for one of PyTorch's."""

    def step(self: Any) -> None:
        self.own = self.own or copy_of(optimizer, model)
        reached = [weight for weight in model.trainable_variables if weight.value.grad is not None]
        self.own.apply([weight.value.grad for weight in reached], reached)

    group = {"params": [w.value for w in model.trainable_variables], "lr": fixed_rate(optimizer)}
    return type(
        type(optimizer).__name__, (), {"step": step, "own": None, "param_groups": [group]}
    )()


def _on_original(code: str | None) -> str | None:
    return code and f"model = model.original\n{code}"


@contextmanager
def _without_softmax(variables: Variables) -> Iterator[bool]:
    """A softmax at the end belongs to the loss, which Keras too takes from the logits."""
    *_, last = variables.layers.values()
    with ExitStack() as undo:
        if cut := getattr(last, "activation", None) is keras.activations.softmax:
            undo.callback(setattr, last, "activation", last.activation)
            last.activation = keras.activations.linear
        yield cut
