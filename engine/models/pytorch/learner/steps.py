"""A few steps of the user's own optimizer, with a log of each layer that has parameters."""

import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.optim import SGD, Adam

from ....errors import InputError
from ...adapter import Setup
from ...common import seeds
from ...common.lapses import Lapses
from ...common.practice import Schedule
from ...trace import Objective
from ...updates import Movement, UpdateLog
from ...user_errors import as_input_error
from ..inputs import TorchInputs
from ..losses import outputs_of, own_losses
from ..optimizers import read_optimizers
from ..practice import loss_of
from ..restore import restored, seeded
from ..subject import TorchSubject, subject
from ..training import Observer, train
from .taps import Taps, rms


@dataclass(frozen=True, eq=False)
class TorchLearner:
    subject: TorchSubject
    settings: dict[str, Any]
    updates: Sequence[Callable[[], object]] = ()
    """The user's optimizers' steps, which take the gradients from the parameters."""
    held: Sequence[torch.Tensor] = ()
    """What those optimizers hold, which need not all be the model's."""
    lapses: Lapses = field(default_factory=Lapses)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.subject.notes, *self.lapses.notes)

    @property
    def bytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.subject.model.parameters())

    @np.errstate(all="ignore")  # overflow is a result here, not an accident
    def read(self, seed: int, schedule: Schedule) -> list[Movement]:
        model, place = self.subject.model, self.subject.place
        inputs = self.subject.inputs.mapped(lambda tensor: tensor.detach().to(place))
        observer = _Logger(model, self.lapses, schedule.steps, lambda: _reseed(seed, place))
        # `build` may share weights between widths, or with the caller.
        trainable = [p for p in dict.fromkeys((*model.parameters(), *self.held)) if p.requires_grad]
        devices = [] if place.type == "cpu" else [place]
        with (
            as_input_error(lambda: f"in training on input {inputs}"),
            torch.random.fork_rng(devices, device_type=place.type),
            seeds.kept(),
            restored(model, self.subject.device, trainable) as guard,
        ):
            model.train()
            default = {"adam": Adam, "sgd": SGD}[schedule.optimizer]
            updates = self.updates or [default(model.parameters(), schedule.lr).step]
            train(model, [inputs], place, guard, trainable, updates, schedule.steps + 1, observer)
        return list(observer.log.movements.values())


class _Logger(Observer):
    """Shows each pass to the log. The one after the last step is only to be looked at."""

    def __init__(
        self, model: nn.Module, lapses: Lapses, steps: int, reseed: Callable[[], None]
    ) -> None:
        self.log, self._objective = UpdateLog(steps, rms), Objective()
        self._model, self._steps, self._reseed = model, steps, reseed
        self._learning: set[str] = set()
        self._new_taps = partial(Taps, model, lapses, self.log, {}, self._learning)

    def watching(self, step: int, inputs: TorchInputs) -> AbstractContextManager[object]:
        self._reseed()  # the same dropout in every pass
        self.log.step, self._taps = step, self._new_taps()
        return self._taps.following(inputs.arrays) if self.log.watching else nullcontext()

    def loss(self, output: object) -> torch.Tensor | None:
        if not (outputs := outputs_of(output)):
            raise InputError("the model returns no floating-point tensor to train on")
        if not self.log.step:
            ends = [self._taps.flow[tensor].last for tensor in outputs]
            self._objective = Objective(own_losses(output, outputs, ends))
        self._taps.finish(outputs[0])
        return None if self.log.step == self._steps else loss_of(outputs, self._objective)[0]

    def differentiated(self) -> None:
        for name, parameter in self._model.named_parameters():
            if name not in self._learning and _has_gradient(parameter):
                self._learning.add(name)


def learner(model: nn.Module, inputs: object, optimizer: object, setup: Setup) -> TorchLearner:
    optimizers = read_optimizers(optimizer)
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
