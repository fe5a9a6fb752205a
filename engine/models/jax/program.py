"""A model's pass, traced once and compiled once. Every check and every step of training runs it."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import Array
from ...weights.summary import MASKED
from ..common import outputs as common
from ..common.kernels import array_of
from ..common.practice import blind_loss, made_up_targets
from ..trace import Objective
from ..user_errors import as_input_error
from .inputs import JaxInputs, is_array, is_key, is_real
from .model import Arrays, PureModel, compiled
from .recording import patterns
from .recording.flattening import flattened
from .recording.graph import INPUTS, Part, Place, Value, needed, reached
from .recording.layers import Reading
from .recording.recurrences import Loop, loops
from .recording.replay import Meet, Taps, replay


class Arguments(NamedTuple):
    """What a pass depends on. Its leaves are the jaxpr's inputs, in their order."""

    parameters: Arrays
    state: Arrays
    arrays: list[Any]
    seed: Any

    def leaves(self, learned: Arrays) -> list[Any]:
        """The jaxpr's inputs, with these in the places of some parameters."""
        return jax.tree.leaves(self._replace(parameters={**self.parameters, **learned}))


class Pass(NamedTuple):
    """What one run leaves, on the model's device."""

    values: dict[Place, jax.Array]
    gradients: dict[Place, jax.Array]
    parameters: dict[str, jax.Array]
    """The gradient of each learned parameter."""
    loss: jax.Array
    """The model's own loss, or else the one against made-up labels."""

    def value(self, value: Value) -> Array:
        return value.among(self.values)

    def gradient(self, value: Value) -> Array:
        return value.among(self.gradients)


class Program:
    def __init__(self, model: PureModel, inputs: JaxInputs) -> None:
        self.model, self.inputs = model, inputs
        keys = self._trace()
        self.nodes, outputs = flattened(self._jaxpr, self._sources())
        reads = Counter(value for node in self.nodes for value in node.inputs)
        for position, output in enumerate(outputs):
            if logits := _before_softmax(output, reads):
                outputs[position], keys[position] = logits, "logits"
        wanted = {x: key for x, key in zip(outputs, keys, strict=True) if x.place and x.size}
        self.outputs = list(wanted)
        self.nodes = needed(self.nodes, self.outputs)
        first = inputs.first
        main = next(value for value, x in zip(self.given, inputs.arrays, strict=True) if x is first)
        order = [main, *(value for value in self.given if value is not main)]
        self.reading = Reading(self.nodes, order, self.outputs, model.scopes, self._mean_of)
        self.sites = self.reading.sites
        if not self.outputs or len(self.sites) == 1:
            raise common.nothing_to_measure(self._returned)
        self._choose_objective(list(wanted.values()))
        self.reached = reached(self.nodes, self.starts)
        self.loops = loops(self.sites)
        self._compiled = compiled(self._both_ways)

    def run(
        self,
        parameters: Arrays,
        seed: int,
        pushes: Sequence[Array] | None = None,
        loop: Loop | None = None,
        arrays: list[Any] | None = None,
    ) -> Pass:
        """One pass forward and one back, which starts from the loss that training lowers.

        With `pushes` it starts from those gradients of `starts`, with a `loop` from its last step.
        `arrays` are another batch of the same shapes.
        """
        given = [
            pushes[n].astype(x.dtype) if pushes else np.zeros(x.shape, x.dtype)
            for n, x in enumerate(self.starts)
        ]
        ends = [each.push(each is loop) for each in self.loops]
        arguments, training = self.arguments(parameters, seed), pushes is None and loop is None
        arguments = arguments._replace(arrays=arrays or arguments.arrays)
        with as_input_error(lambda: f"in the passes on input {self.inputs}"):
            done: Pass = self._compiled(arguments, given, ends, training)
            done.loss.block_until_ready()
        return done

    def bare(self, parameters: Arrays, seed: int, arrays: list[Any]) -> tuple[float, Arrays]:
        """Only the loss and the parameters' gradients, by a program that is compiled for speed."""
        with as_input_error(lambda: "in training"):
            loss, gradients = self._bare(self.arguments(parameters, seed)._replace(arrays=arrays))
            return float(loss), gradients

    @cached_property
    def _bare(self) -> Callable[[Arguments], tuple[jax.Array, Arrays]]:
        def loss(learned: Arrays, given: Arguments) -> jax.Array:
            places: Taps = dict.fromkeys(x.place for x in self.starts)
            values = replay(self._jaxpr, given.leaves(learned), places)[1]
            return self._loss([values[x.place][x.steps] for x in self.starts])

        names, both = list(self.model.learned), jax.value_and_grad(loss)
        return jax.jit(lambda given: both({name: given.parameters[name] for name in names}, given))

    def arguments(self, parameters: Arrays, seed: int) -> Arguments:
        state, arrays = dict(self.model.state), self.inputs.arrays
        return Arguments(dict(parameters), state, arrays, np.uint32(seed % 2**32))

    def forward(
        self, leaves: list[Any], taps: Taps, meet: Meet
    ) -> tuple[jax.Array, dict[Place, jax.Array]]:
        """The loss that training lowers, and the values at the places of `taps`. Not compiled."""
        values = replay(self._jaxpr, leaves, {x.place: None for x in self.starts} | {**taps}, meet)[
            1
        ]
        return self._loss([values[x.place][x.steps] for x in self.starts]), values

    def watching(self, values: Iterable[Value]) -> "Program":
        """A program that also returns these values and their gradients. It compiles anew."""
        other = copy.copy(self)
        other.watched = self.watched | {value: value.real for value in values if value.place}
        other._compiled = compiled(other._both_ways)
        return other

    def _trace(self) -> list[str]:
        """Makes the jaxpr, and returns the field that holds each of its outputs."""
        model = self.model
        keys: list[str] = []

        def apply(parameters: Arrays, state: Arrays, arrays: list[Any], seed: Any) -> list[Any]:
            given = self.inputs.holding(arrays)
            output = given.scored(model.apply(parameters, state, given, seed))
            self._returned, found = type(output).__name__, list(_arrays_in(output))
            keys[:] = [key for key, _ in found]
            return [array for _, array in found]

        with as_input_error(lambda: f"in the forward pass on input {self.inputs}"):
            self._jaxpr = jax.make_jaxpr(apply)(*self.arguments(model.parameters, 0))
        return keys

    def _sources(self) -> list[Value]:
        """The jaxpr's inputs: parameters and state, each sorted by name, arrays and the seed."""
        values = [
            Value(aval.shape, aval.dtype, (INPUTS, number))
            for number, aval in enumerate(self._jaxpr.in_avals)
        ]
        left = iter(values)
        self.leaves = dict(zip(sorted(self.model.parameters), left, strict=False))
        for name, value in self.leaves.items():
            value.parts, value.axes = frozenset({Part(name)}), tuple(range(len(value.shape)))
        for _, value in zip(self.model.state, left, strict=False):
            value.sources = frozenset({"state"})
        *self.given, _ = left
        for value in self.given:
            value.sources = frozenset({"chance" if is_key(value) else "input"})
            value.batch = 0 if value.shape else None
        return values

    def _mean_of(self, part: Part) -> float:
        return float(array_of(self.model.parameters[part.leaf])[part.block].mean())

    def _choose_objective(self, keys: list[str]) -> None:
        ends = [max([0, *self.reading.behind(value)]) for value in self.outputs]
        described = [
            common.Output(key, value.shape, end, value.signal or bool(value.parts))
            for key, value, end in zip(keys, self.outputs, ends, strict=True)
        ]
        own, index = common.own_losses(described), keys.index("logits") if "logits" in keys else 0
        tables = (x.operand for site in self.sites for x in site.applied if x.role == "table")
        found = common.logits_in(
            described[index],
            [site.layer for site in self.sites],
            {table.shape[0] for table in tables},
            self.inputs.first.shape,
        )
        self.logits: Logits | None = None
        if found:
            axis, layer, guessed = found
            value = self.outputs[index]
            self.logits = Logits(
                value, axis if value.channel is None else value.channel, layer, guessed
            )
        self.objective = Objective(own, (index, self.logits.axis) if self.logits else None)
        self.starts = [self.outputs[index] for index in own] or self.outputs
        if own and (scores := self._scored()):
            layer = max([0, *self.reading.behind(scores.value)])
            self.logits = Logits(scores.value, scores.axis, layer, labelled=True)

    def _scored(self) -> patterns.Scores | None:
        """The logits of a cross-entropy that the model computes itself."""
        matrices = {x.node for site in self.sites for x in site.applied if x.role == "matrix"}
        for node in reversed(self.nodes):
            if not matrices.isdisjoint(node.within()):
                break
            if (scores := patterns.log_sum_exp(node)) and scores.value.place:
                return scores
        return None

    @cached_property
    def watched(self) -> dict[Value, bool]:
        """The values that a pass returns, and whether it returns their gradients too."""
        found: list[Value | None] = []
        tapped = [site.value for site in self.sites if site.value in self.reached]
        for site in self.sites:
            sources = [site.preactivation, site.seen]
            found += [site.value, site.scores.value if site.scores else None, *(site.summed or ())]
            found += (x.unmoved() for x in sources if x and not self.reading.site_of(x))
            found += (x.operand for x in site.applied if not x.operand.direct)
        for loop in self.loops:
            tapped += loop.steps
            found.append(loop.last)
        if self.logits:
            (tapped if self.logits.labelled else found).append(self.logits.value)
        values = dict.fromkeys([*found, *self.outputs], False) | dict.fromkeys(tapped, True)
        return {value: tap and value.real for value, tap in values.items() if value and value.place}

    def _both_ways(
        self, given: Arguments, pushes: list[jax.Array], ends: list[jax.Array], training: jax.Array
    ) -> Pass:
        places: dict[Place, Any] = {value.place: None for value in self.watched}
        zeros = {
            value.place: jnp.zeros((*value.lengths, *value.shape), value.dtype)
            for value, tapped in self.watched.items()
            if tapped
        }

        def forward(learned: Arrays, taps: dict[Place, Any]) -> tuple[Any, Any]:
            values = replay(self._jaxpr, given.leaves(learned), places | taps)[1]
            starts = [values[x.place][x.steps] for x in self.starts]
            return (starts, [values[loop.last.place] for loop in self.loops]), values

        learned = {name: given.parameters[name] for name in self.model.learned}
        (starts, _), backward, values = jax.vjp(forward, learned, zeros, has_aux=True)
        loss, slopes = jax.value_and_grad(self._loss)(starts)
        pushes = [jnp.where(training, *pair) for pair in zip(slopes, pushes, strict=True)]
        by_parameter, by_tap = backward((pushes, ends))
        return Pass(values, by_tap, by_parameter, loss)

    @cached_property
    def classes(self) -> dict[Value, int | None]:
        """The outputs that training gives labels, each with the axis of its classes."""
        if self.objective.losses:
            return {}
        return {
            value: None if len(value.shape) == 1 else value.channel or -1
            for value in self.starts
            if value.shape
        }

    def _loss(self, starts: list[jax.Array]) -> jax.Array:
        """The model's own loss, else each output's cross-entropy against made-up labels."""
        total = jnp.zeros(())
        for value, output in zip(self.starts, starts, strict=True):
            if self.objective.losses:
                total += output.mean()
            elif value in self.classes:
                axis = self.classes[value]
                logits = output[:, None] if axis is None else jnp.moveaxis(output, axis, -1)
                if logits.shape[-1] == 1:  # one output is the logit of a yes against a no
                    logits = jnp.concatenate([logits, jnp.zeros_like(logits)], -1)
                logs = jax.nn.log_softmax(jnp.maximum(logits.astype(jnp.float32), MASKED))
                targets = made_up_targets(len(logs), logs.shape[-1])
                total -= (jnp.moveaxis(logs, 0, -2) * targets).sum(-1).mean()
        return total

    @property
    def blind_loss(self) -> float | None:
        """The least loss against the made-up labels, for a model that ignores its input."""
        counts = (
            (value.shape[0], 2 if axis is None else max(2, value.shape[axis]))
            for value, axis in self.classes.items()
        )
        return sum(blind_loss(*count) for count in counts) if self.classes else None


@dataclass(frozen=True, eq=False)
class Logits:
    value: Value
    axis: int
    layer: int
    guessed: bool = False
    labelled: bool = False
    """Whether the model's own loss holds them against labels."""


def _before_softmax(output: Value, reads: Counter[Value]) -> Value | None:
    """A softmax at the end belongs to the loss, which Keras too takes from the logits.

    Attention weights that are returned beside the output are read again, and are no such end.
    """
    result = output.unmoved()
    scores = patterns.softmax(result.maker) if result.maker else None
    last = not reads[output] and reads[result] == (result is not output)
    return scores.value if scores and last and scores.value.place else None


def _arrays_in(output: object) -> Iterator[tuple[str, Any]]:
    """Each real array, with the outermost field that holds it."""
    for path, leaf in jax.tree.leaves_with_path(output):
        fields = [str(getattr(step, "key", getattr(step, "name", ""))) for step in path]
        if is_array(leaf) and is_real(leaf):
            yield next(filter(None, fields), ""), leaf
        elif not is_array(leaf) and isinstance(held := getattr(leaf, "__dict__", None), dict):
            yield from ((key, x) for key, x in held.items() if is_array(x) and is_real(x))
