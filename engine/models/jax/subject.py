"""A model on JAX with its inputs, as initx asks for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import jax
import numpy as np

from ...arrays import Array
from ...errors import InputError, quoted
from ..adapter import Setup
from ..common.comparisons import with_comparison
from ..common.kernels import array_of, checksum
from ..common.practice import Practice, Schedule
from ..common.seeds import seeded
from ..plan import Plan
from ..step import Feed
from ..trace import Objective, Trace
from ..user_errors import as_input_error
from .inputs import JaxInputs, is_array, is_key, read_inputs
from .measure import kernels_of, measure, pushes_of
from .model import Arrays, PureModel
from .nan_sources import nan_sources
from .optimizers import OwnOptimizer, of_optax
from .practice import practise, raced
from .program import Program
from .recording.graph import Part
from .versions import require_known

_ORDINARY = 1e6
_LIBRARIES = {"flax.linen": "linen", "flax.nnx": "nnx", "equinox": "equinox"}


@dataclass(frozen=True, eq=False)
class JaxSubject:
    program: Program
    feed: Feed[JaxInputs]
    optimizer: OwnOptimizer | None = None
    scoring: Callable[..., Any] | None = None
    """The user's loss, if it is a function of one output and one array of targets."""

    @property
    def settings(self) -> dict[str, Any]:
        inputs = self.program.inputs
        device = min(inputs.first.devices(), key=lambda device: device.id)
        return {
            "framework": self.program.model.framework,
            **inputs.settings,
            "device": "cpu" if device.platform == "cpu" else f"{device.platform}:{device.id}",
            **({"optimizer": self.optimizer.name} if self.optimizer else {}),
        }

    @property
    def notes(self) -> tuple[str, ...]:
        return self.program.inputs.notes

    def trace(self, seed: int, code: str | None = None, histograms: bool = False) -> Trace:
        parameters = self.parameters(seed, code)
        program = self.program
        trace, inputs = measure(program, parameters, seed, histograms), program.inputs
        if self.scoring and len(program.outputs) == 2 and is_array(inputs.targets[0]):
            outputs = program.run(parameters, seed).value(program.outputs[1])
            targets = np.asarray(inputs.targets[0])
            trace = with_comparison(trace, self.scoring, outputs, targets, self.values())
        # What has only grown out of range has no culprit, and is not worth a second compilation.
        sizes = (layer.figures["activation_rms"] for layer in trace.layers if not layer.masked)
        if code or not trace.overflowed or any(_ORDINARY < size < math.inf for size in sizes):
            return trace
        found = nan_sources(self.program, parameters, seed, pushes_of(self.program, seed))
        return replace(trace, nan_sources=found)

    def practise(
        self, seed: int, schedule: Schedule, objective: Objective, code: str | None
    ) -> Practice:
        """The program has its objective compiled in."""
        feed, own = self.feed, self.optimizer
        if not schedule.own:
            feed, own = Feed(self.program.inputs), None
        train = raced if schedule.heat else practise
        return train(self.program, self.parameters(seed, code), feed, own, seed, schedule)

    def values(self) -> list[Array]:
        return [np.zeros(0) if is_key(x) else np.asarray(x) for x in self.program.inputs.arrays]

    def probe(self, values: Sequence[Array]) -> list[tuple[str, Array]]:
        program, pairs = self.program, list(zip(self.program.inputs.arrays, values, strict=True))
        if any(new.size and new.shape != old.shape for old, new in pairs):
            raise InputError("the pass is compiled for one shape")
        arrays = [new if new.size else old for old, new in pairs]
        done = program.run(program.model.parameters, 0, arrays=arrays)
        return [(site.layer.name, done.value(site.value)) for site in program.sites[1:]]

    def code(self, plan: Plan, trace: Trace) -> str:
        return self.program.model.dialect.code(plan, trace)

    def altered(self, code: str) -> set[str]:
        """The code for Flax and Equinox maps over parameters alone; that for Keras may not."""
        with seeded(0):
            model, after = self.program.model, self.program.model.changed(code)
        before = {**model.state, **model.parameters}
        parts = (*kernels_of(self.program), *(Part(name, ()) for name in model.state))
        return {
            part.name
            for part in parts
            if part.leaf in after
            and len({checksum(array_of(x[part.leaf])[part.block]) for x in (before, after)}) > 1
        }

    def parameters(self, seed: int, code: str | None = None) -> Arrays:
        """The model's own, or those of a copy on which `code` has been run."""
        if not code:
            return self.program.model.parameters
        with seeded(seed), as_input_error(lambda: "as it was prepared for a pass"):
            changed = self.program.model.changed(code)
        return {name: changed[name] for name in self.program.model.parameters}


def library_of(model: Any) -> str:
    homes = [base.__module__ for base in type(model).__mro__ if base.__name__ == "Module"]
    library = next((v for k, v in _LIBRARIES.items() if homes[-1].startswith(k)), None)
    if library is None or not callable(model):
        raise InputError(
            f"{quoted(type(model).__name__)} has no __call__; wrap the method to check in a module"
        )
    return library


def subject(model: Any, given: object, setup: Setup) -> JaxSubject:
    library, inputs = library_of(model), read_inputs(given, setup, model.__call__)
    with seeded(setup.seed):
        found = subject_of_pure(
            pure_model(library, model, inputs, setup), inputs, setup, model.__call__
        )
    if setup.step.optimizer is None:
        return found
    return replace(found, optimizer=of_optax(model, setup.step.optimizer, found.program))


def pure_model(library: str, model: Any, inputs: JaxInputs, setup: Setup) -> PureModel:
    pure: PureModel = import_module(f".libraries.{library}", __package__).pure(model, inputs, setup)
    for name, leaf in pure.parameters.items():
        if isinstance(leaf, jax.ShapeDtypeStruct):
            raise InputError(f"{quoted(name)} has no values; build it outside eval_shape")
    return pure


def subject_of_pure(
    model: PureModel, inputs: JaxInputs, setup: Setup, method: Callable[..., Any]
) -> JaxSubject:
    """It compiles once, so of the user's batches it keeps those with the first one's shapes."""
    require_known()
    device = None if setup.device is None else _read_device(setup.device)

    def placed(batch: JaxInputs) -> JaxInputs:
        return batch.holding(jax.device_put(batch.arrays, device))

    if device:
        moved = jax.device_put((dict(model.parameters), dict(model.state)), device)
        model = replace(model, parameters=moved[0], state=moved[1])
    inputs, shapes = placed(inputs), [x.shape for x in inputs.arrays]
    read = (read_inputs(batch, setup, method) for batch in setup.step.batches or ())
    others = (placed(x) if [array.shape for array in x.arrays] == shapes else None for x in read)
    scoring = inputs.loss if len(inputs.targets) == 1 else None
    return JaxSubject(Program(model, inputs), Feed(inputs, others), scoring=scoring)


def _read_device(given: object) -> Any:
    if isinstance(given, jax.Device):
        return given
    platform, _, number = str(given).lower().partition(":")
    try:
        return jax.devices(platform or "none")[int(number or 0)]
    except (RuntimeError, ValueError, IndexError):
        raise InputError(
            f"the device {quoted(given)} is not available to this JAX; use cpu, gpu, gpu:1 or tpu"
        ) from None
