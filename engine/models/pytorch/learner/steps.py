"""A few steps of the user's own optimizer, with a log of each layer that has parameters."""

import random
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.optim import SGD, Adam, Optimizer

from ....errors import InputError, quoted
from ...adapter import Setup
from ...common import seeds
from ...trace import Objective
from ...updates import Lesson, Movement, UpdateLog
from ...user_errors import as_input_error
from ..losses import outputs_of, own_losses
from ..practice import loss_of
from ..restore import restored, seeded
from ..subject import TorchSubject, subject
from .taps import Given, Taps, rms


@dataclass(frozen=True, eq=False)
class TorchLearner:
    subject: TorchSubject
    settings: dict[str, Any]
    updates: Sequence[Callable[[], object]] = ()
    """The user's optimizers' steps, which take the gradients from the parameters."""
    held: Sequence[torch.Tensor] = ()
    """What those optimizers hold, which need not all be the model's."""

    @property
    def notes(self) -> tuple[str, ...]:
        return self.subject.notes

    @property
    def bytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.subject.model.parameters())

    @np.errstate(all="ignore")  # overflow is a result here, not an accident
    def read(self, seed: int, lesson: Lesson) -> list[Movement]:
        model, place = self.subject.model, self.subject.place
        inputs = self.subject.inputs.mapped(lambda tensor: tensor.detach().to(place))
        log, objective = UpdateLog(lesson.steps, rms), Objective()
        memory: dict[Hashable, Given] = {}
        learning: set[str] = set()
        # `build` may share weights between widths, or with the caller.
        trainable = [p for p in dict.fromkeys((*model.parameters(), *self.held)) if p.requires_grad]
        with (
            as_input_error(lambda: f"in training on input {inputs}"),
            torch.random.fork_rng([place] * (place.type != "cpu"), device_type=place.type),
            seeds.kept(),
            restored(model, self.subject.device, trainable) as guard,
        ):
            model.train()
            default = {"adam": Adam, "sgd": SGD}[lesson.optimizer]
            updates = self.updates or [default(model.parameters(), lesson.lr).step]
            for log.step in range(lesson.steps + 1):
                _reseed(seed, place)  # the same dropout in every pass
                torch.clear_autocast_cache()
                given, taps = inputs.mapped(torch.clone), Taps(model, log, memory, learning)
                with guard, ExitStack() as modes:
                    if log.watching:
                        modes.enter_context(taps.recording(given.first, given.arrays))
                    output = model(*given.args, **given.kwargs)
                if not (outputs := outputs_of(output)):
                    raise InputError("the model returns no floating-point tensor to train on")
                if not log.step:
                    ends = [taps.flow[tensor].last for tensor in outputs]
                    objective = Objective(own_losses(output, outputs, ends))
                taps.finish(outputs[0])
                if log.step == lesson.steps or not (loss := loss_of(outputs, objective)[0]).grad_fn:
                    break
                loss.backward(inputs=trainable or None)  # type: ignore[no-untyped-call]
                for name, parameter in model.named_parameters():
                    if name not in learning and _has_gradient(parameter):
                        learning.add(name)
                with torch.no_grad():
                    for update in updates:
                        update()
                for tensor in trainable:
                    tensor.grad = None
        return list(log.movements.values())


def learner(model: nn.Module, inputs: object, optimizer: object, setup: Setup) -> TorchLearner:
    """`optimizer` may be several that share the parameters out."""
    several = isinstance(optimizer, list | tuple)
    optimizers: Any = optimizer if several else [] if optimizer is None else [optimizer]
    for one in optimizers:
        if not isinstance(one, Optimizer):
            raise InputError(
                f"the optimizer must be a torch.optim.Optimizer, not {quoted(type(one).__name__)}"
            )
    found = subject(model, inputs, setup)
    if any(map(is_lazy, model.parameters())):
        with seeded(setup.seed), as_input_error(lambda: "in the forward pass"), torch.no_grad():
            model(*found.inputs.args, **found.inputs.kwargs)
    names = " and ".join(type(one).__name__ for one in optimizers)
    settings = found.settings | ({"optimizer": names, "lr": None} if names else {})
    held = [p for one in optimizers for group in one.param_groups for p in group["params"]]
    return TorchLearner(found, settings, [one.step for one in optimizers], held)


def _has_gradient(parameter: nn.Parameter) -> bool:
    """The first value nearly always tells, which spares a pass over the rest."""
    if (gradient := parameter.grad) is None or not gradient.numel():
        return False
    return bool((not gradient.is_sparse and gradient[(0,) * gradient.ndim]) or gradient.any())


def _reseed(seed: int, device: torch.device) -> None:
    """Seeding every kind of device takes longer than a small model's pass."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)
