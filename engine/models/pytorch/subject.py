"""A PyTorch model with its inputs, as initx asks for it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ...arrays import Array
from ...errors import InputError, quoted
from ...names import named, some
from ...weights.signs import is_lost
from ..adapter import Setup
from ..common.practice import Practice, Schedule
from ..plan import Plan, statistic_start
from ..step import Feed
from ..trace import Objective, Trace
from ..user_errors import as_input_error
from .blanks import Blanks
from .code import code_of
from .inputs import TorchInputs, read_inputs
from .ledger import Ledger
from .practice import practise, trained_by
from .recording.measure import BorrowedGradientError, Measuring, measure
from .recording.probe import outputs_by_module
from .restore import Guard, restored, seeded
from .values import numbers_of, storage_of
from .weights import Weights


@dataclass(frozen=True, eq=False)
class TorchSubject:
    model: nn.Module
    inputs: TorchInputs
    training: bool
    device: torch.device | None
    """Where the model runs; None leaves it where it is."""
    feed: Feed[TorchInputs]
    optimizers: tuple[Any, ...] = ()
    remarks: tuple[str, ...] = ()
    weights: Weights = field(default_factory=Weights)

    @property
    def place(self) -> torch.device:
        return self.device or next(self.model.parameters(), self.inputs.first).device

    @property
    def settings(self) -> dict[str, Any]:
        settings = {"framework": "torch", **self.inputs.settings, "device": str(self.place)}
        names = " and ".join(dict.fromkeys(type(one).__name__ for one in self.optimizers))
        return settings | ({"optimizer": names} if names else {})

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.weights.notes, *self.inputs.notes, *self.remarks

    def trace(self, seed: int, code: str | None = None, histograms: bool = False) -> Trace:
        def run(how: Measuring) -> Trace:
            with self._prepared(seed, code) as guard:
                return measure(self.model, self._fresh_inputs(), guard, how)

        how = Measuring(seed, histograms, self.weights)
        try:
            trace = run(how)
        except BorrowedGradientError:
            trace = run(how := replace(how, input_gradient=False))
        # A fix that leaves a nan has failed, whichever operation makes it.
        return run(replace(how, vigilant=True)) if trace.overflowed and not code else trace

    def practise(
        self, seed: int, schedule: Schedule, objective: Objective, code: str | None
    ) -> Practice:
        before = dict(self.model.named_parameters())  # others take the places of lazy ones
        with (
            self._prepared(seed, code, trained_by(schedule, self.model).values()) as guard,
            as_input_error(lambda: "in training"),
        ):
            torch.manual_seed(seed)  # the same dropout, whatever the code has drawn
            feed, own = self.feed if schedule.own else Feed(self.inputs), None
            if schedule.own and self.optimizers:
                from .optimizers import OwnUpdates

                trained = trained_by(schedule, self.model)
                own = OwnUpdates(self.optimizers, trained, before, watched=not schedule.heat)
            return practise(self.model, feed, own, self.place, guard, schedule, objective)

    def output(self, seed: int, code: str | None) -> Any:
        with self._prepared(seed, code) as guard, guard:
            return self._fresh_inputs().through(self.model)

    def values(self) -> list[Array]:
        return list(map(numbers_of, self.inputs.arrays))

    def probe(self, values: Sequence[Array]) -> list[tuple[str, Array]]:
        """It runs in eval mode, where neither dropout nor a batch norm comes between examples."""
        inputs = self._fresh_inputs()
        pairs = zip(inputs.arrays, values, strict=True)
        changed = {
            id(old): torch.from_numpy(new.copy()).to(old).requires_grad_(old.requires_grad)
            for old, new in reversed(list(pairs))  # a tensor that is given twice goes by the first
            if new.size and not old.is_complex()
        }
        with self._prepared(0, None) as guard, as_input_error(lambda: "in eval mode"):
            self.model.eval()
            return outputs_by_module(
                self.model, inputs.mapped(lambda x: changed.get(id(x), x)), guard
            )

    def altered(self, code: str) -> set[str]:
        def checksums(code: str) -> dict[str, object]:
            with self._prepared(0, code):
                held = (*self.model.named_parameters(), *self.model.named_buffers())
                return {name: self.weights.fingerprint(x) for name, x in held if storage_of(x)}

        before, after = checksums("pass" if self._lazy else ""), checksums(code)
        return {name for name, _ in before.items() ^ after.items()}

    @contextmanager
    def _prepared(
        self, seed: int, code: str | None, trained: Collection[nn.Parameter] = ()
    ) -> Iterator[Guard]:
        """The model in its mode, on copies of the weights that `code` or training may change."""
        lazy = bool(code or trained) and self._lazy
        copied = filterfalse(self.weights.is_parked, self.model.parameters() if code else trained)
        with seeded(seed, [self.place]), restored(self.model, self.device, copied) as guard:
            with as_input_error(lambda: "as it was prepared for a pass"):
                self.inputs.set_mode(self.model, self.training)
                if lazy:
                    with guard:
                        self._fresh_inputs().through(self.model)
                with self.weights.at_hand(writing=True):
                    exec(code or "", {"model": self.model})
                torch.clear_autocast_cache()
            yield guard

    def code(self, plan: Plan, trace: Trace) -> str:
        tensors = [parameter.tensor for parameter in trace.parameters.values()]
        code = code_of(plan, self.model, {x.name: x.kernel for x in (*tensors, *trace.buffers)})
        computed = [name for name, _ in self.model.named_buffers() if not statistic_start(name)]
        if computed and not trace.gaps and any(map(is_lost, tensors)):
            code += f"\n# Buffers may be raw memory too; compute them again: {some(computed)}."
        return code

    @property
    def _lazy(self) -> bool:
        return any(is_lazy(parameter) for parameter in self.model.parameters())

    def _fresh_inputs(self) -> TorchInputs:
        """Copies, since a model may write to its input."""
        return self.inputs.mapped(
            lambda x: x.detach().requires_grad_(x.requires_grad).to(self.place, copy=True)
        )


def subject(model: nn.Module, given: object, setup: Setup) -> TorchSubject:
    device = None if setup.device is None else _read_device(setup.device)
    require_measurable(model)
    inputs, training = read_inputs(model, given, setup), setup.mode == "train"
    if weights := setup.weights:
        idle = (
            ()
            if setup.step.optimizer is None
            else ("Nothing is trained, so the optimizer was not checked.",)
        )
        inputs = replace(inputs, under=weights.at_hand)
        return TorchSubject(model, inputs, training, None, Feed(inputs), (), idle, weights)
    others = (read_inputs(model, batch, setup) for batch in setup.step.batches or ())
    feed = Feed(inputs, others)
    remarks, optimizers = list(_switched(model) if training else ()), tuple[Any, ...]()
    if setup.step.optimizer is not None:
        from .optimizers import needs_closure, read_optimizers

        if any(map(needs_closure, optimizers := read_optimizers(setup.step.optimizer))):
            optimizers = ()
            remarks.append("The optimizer needs a closure, so Adam trains the copies.")
    return TorchSubject(model, inputs, training, device, feed, optimizers, tuple(remarks))


def _switched(model: nn.Module) -> Iterator[str]:
    resting = [name for name, module in model.named_modules() if not module.training]
    if resting:
        yield (
            f"{named(resting[0]) if resting[0] else 'The model'} came in eval mode, and was "
            "checked in train mode. Call train() before you train it, or pass --mode eval."
        )


@contextmanager
def building(seed: int, watched: bool = True) -> Iterator[Ledger]:
    """Seeds a build."""
    ledger = Ledger(Blanks())
    with seeded(seed), ExitStack() as watching:
        if watched:
            watching.enter_context(ledger)
            watching.enter_context(ledger.hooked())
        yield ledger


def _read_device(given: object) -> torch.device:
    try:
        device = torch.device(str(given))
    except RuntimeError:
        raise InputError(f"unknown device {quoted(given)}; use cpu, cuda, cuda:1 or mps") from None
    try:
        torch.zeros(1, device=device).item()
    except Exception:  # each missing backend fails in a way of its own
        raise InputError(f"the device {quoted(given)} is not available to this PyTorch") from None
    return device


def require_measurable(model: nn.Module) -> None:
    for prefix, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError(
                "TorchScript hides a module's layers; check the model before scripting"
            )
        if isinstance(module, torch.fx.GraphModule) and "torch.ops.aten." in module.code:
            raise InputError("an exported program hides a model's layers; check it before export")
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None and (obstacle := obstacle_in(tensor)):
                raise InputError(f"{quoted(f'{prefix}.{name}'.lstrip('.'))} {obstacle}")


def obstacle_in(tensor: torch.Tensor) -> str:
    if hasattr(tensor, "device_mesh"):
        return (
            "is a DTensor, of which each process holds only a part; check the model before "
            "fully_shard or parallelize_module"
        )
    if hasattr(tensor, "_is_flat_param") or hasattr(tensor, "_fsdp_flattened"):
        return (
            "belongs to FullyShardedDataParallel, which keeps the weights in flat shards; check "
            "the model before it is wrapped"
        )
    if tensor.is_meta:
        return (
            "is on the meta device and has no values; give it some, or for check or diff leave "
            "every matrix there"
        )
    if isinstance(tensor, nn.Parameter) and not is_lazy(tensor) and tensor.is_inference():
        return (
            "was made under torch.inference_mode and can have no gradient; build the model outside "
            "it"
        )
    return ""
