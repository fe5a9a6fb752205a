"""A few steps of the user's own optimizer, with a log of each layer that has parameters.

A layer's own update comes from a second pass, in which every layer hands on its output from before
the first step. So each works on its first input, with the parameters of now.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import Array
from ...results.statistics import moments
from ..adapter import Setup
from ..common.kernels import array_of
from ..common.nonlinearities import centred, score_rows
from ..common.practice import Schedule
from ..step import Step
from ..updates import Movement, Scaled, UpdateLog, followed
from ..user_errors import as_input_error
from .model import Arrays
from .practice import NumpyOptimizer, train
from .program import Arguments, Program
from .recording.graph import Node, Part, Place, Value
from .recording.layers import Site
from .recording.primitives import ADDITIONS, MOVES, PRODUCTS
from .recording.uses import applications
from .subject import JaxSubject, subject

_LINEAR = {*MOVES, *ADDITIONS, "mul", "sub", "neg", "select_n", "stack"}


@dataclass(frozen=True, eq=False)
class JaxLearner:
    subject: JaxSubject

    @property
    def settings(self) -> dict[str, Any]:
        return self.subject.settings | ({"lr": None} if self.subject.optimizer else {})

    @property
    def notes(self) -> tuple[str, ...]:
        return self.subject.notes

    @property
    def bytes(self) -> int:
        return sum(leaf.nbytes for leaf in self.subject.program.model.parameters.values())

    @np.errstate(all="ignore")  # overflow is a result here, not an accident
    def read(self, seed: int, schedule: Schedule) -> list[Movement]:
        program, log = self.subject.program, UpdateLog(schedule.steps, lambda x: moments(x).rms)
        movements, learned = dict(_movements(program)), program.model.learned
        others = program.arguments(program.model.parameters, seed)
        own = self.subject.optimizer
        update = own.begun() if own else NumpyOptimizer(schedule.optimizer, schedule.lr).update
        idle = {x.part for site in movements for x in site.applied}
        held: dict[Place, Any] = {_watched(site).place: None for site in movements}
        seen = {s: x for s in movements if s.seen and (x := s.seen.unmoved()).place}
        held |= {value.place: None for value in seen.values()}
        for value in (site.value for site in program.sites if site.applied and site.value.place):
            held[value.place] = value.zeros()

        @jax.jit
        @partial(jax.grad, has_aux=True)
        def passes(learned: Arrays, others: Arguments, held: Any, holding: bool) -> Any:
            def meet(value: jax.Array, first: jax.Array) -> tuple[jax.Array, jax.Array]:
                return jnp.where(holding, first, value), value

            return program.forward(others.leaves(learned), held, meet)

        def observer(step: int, learned: Arrays) -> Arrays | None:
            log.step = step
            gradients, values = passes(learned, others, held, False)
            if not step:
                held.update({place: values[place] for place, x in held.items() if x is not None})
                for site, movement in movements.items():
                    log.start(site, movement, _output(site, values))
                for site, value in seen.items():
                    movements[site].seen = moments(value.among(values)).rms
            elif log.watching:
                second = cache(partial(passes, learned, others, held, True))
                for site in movements:
                    own = partial(_own, site, second) if site.applied else None
                    learns = any(x.part not in idle for x in site.applied)
                    log.see(site, _output(site, values), own, learns)
            idle.difference_update([part for part in idle if _has_gradient(part, gradients)])
            return gradients if step < schedule.steps else None

        with as_input_error(lambda: f"in training on input {program.inputs}"):
            train(learned, update, schedule.steps + 1, observer)
        return list(movements.values())


def learner(model: Any, inputs: object, optimizer: Any, setup: Setup) -> JaxLearner:
    return JaxLearner(subject(model, inputs, replace(setup, step=Step(optimizer=optimizer))))


def _has_gradient(part: Part, gradients: Arrays) -> bool:
    return part.leaf in gradients and bool(array_of(gradients[part.leaf])[part.block].any())


def _watched(site: Site) -> Value:
    return site.scores.value if site.scores else site.value


def _output(site: Site, values: Mapping[Place, Any]) -> Array:
    output = _watched(site).among(values)
    return centred(score_rows(np.moveaxis(output, site.scores.axis, -1))) if site.scores else output


def _own(site: Site, second_pass: Callable[[], Any]) -> Array:
    return _output(site, second_pass()[1])


def _movements(program: Program) -> Iterator[tuple[Site, Movement]]:
    """The layers with parameters, attention's logits, and an output that is neither."""
    found = {site: one for site in program.sites if _watched(site).place and (one := _of(site))}
    makers = {site.value: movement for site, movement in found.items() if site.applied}
    scaled: dict[Value, Scaled | None] = {}
    for node in program.nodes:
        known = [tag for value in node.inputs if (tag := scaled.get(value))]
        signals = sum(x.signal and x.real for x in node.inputs)
        kind, factor = _kind(node)
        result = followed(kind, known, signals, factor)
        scaled |= {x: Scaled(makers[x]) if x in makers else result for x in node.outputs}
    for site, movement in found.items():
        if site.scores:
            logits = scaled.get(site.scores.value)
            movement.multiplier = logits.factor if logits else site.terms**-0.5
    yield from found.items()
    output = program.outputs[0]
    if (last := scaled.get(output)) and last.movement:
        last.settle()
    elif (end := program.reading.site_of(output)) and end not in found and end.value.place:
        yield end, Movement("output", "output")


def _of(site: Site) -> Movement | None:
    name = site.layer.name
    if site.scores and site.terms:
        module = site.module.rpartition(".")[0]  # the one around the keys' own
        return Movement(f"{module}.logits".lstrip("."), "attention", site.terms)
    if matrix := next((x for x in site.applied if x.role == "matrix"), None):
        return Movement(name, "matrix", matrix.fan_in, matrix.operand.size / matrix.fan_in)
    if any(x.role == "scale" for x in site.applied):
        return Movement(name, "scale")
    # A bias is part of the layer before it; a table of positions is a layer.
    tables = any(sum(n > 1 for n in x.operand.unmoved().shape) > 1 for x in site.applied)
    return Movement(name, "table") if tables else None


def _kind(node: Node) -> tuple[str, float]:
    """What `followed` asks about an operation."""
    name, inputs = node.name, node.inputs
    if name in PRODUCTS:
        return "matrix" if any(applications(node)) else "product", 1
    if name in ("mul", "div") and not node.function:
        constants = (x.constant for x in inputs[name == "div" :] if x.constant)
        if constant := next(constants, None):
            return "linear", 1 / constant if name == "div" else constant
    return "linear" if name in _LINEAR and not node.function else "other", 1
