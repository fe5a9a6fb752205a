"""A few steps of training, with the user's optimizer or with Adam.

Adam is written out, since importing torch.optim takes longer than most of these runs do.
"""

import math
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.overrides import TorchFunctionMode

from ...training.optimizers import Adam
from ...weights.summary import MASKED
from ..common.practice import SMOOTHING, Practice, Schedule, blind_loss
from ..motion import update_ratio
from ..step import Feed
from ..trace import Objective
from .inputs import TorchInputs
from .losses import outputs_of, summed_loss
from .training import Observer, train

if TYPE_CHECKING:
    from .optimizers import OwnUpdates


def practise(
    model: nn.Module,
    feed: Feed[TorchInputs],
    own: "OwnUpdates | None",
    place: torch.device,
    guard: TorchFunctionMode,
    schedule: Schedule,
    objective: Objective,
) -> Practice:
    """Changes the model's weights. Adam updates narrow formats in float32, as people train them."""
    parameters, losses = trained_by(schedule, model), _Losses(objective, schedule)
    changes: dict[str, _Change] = {}

    def update() -> None:
        step = len(losses.values) - 1
        rate = schedule.rate(step)
        for name, parameter in parameters.items() if not (own and schedule.heat) else ():
            if parameter.grad is not None and parameter.is_floating_point():
                if not own or (name in own.motions and own.motions[name].held):
                    changes[name] = changes.get(name) or _Change(parameter, not schedule.heat)
                if not own:
                    changes[name].step(parameter.grad.to_dense(), rate)
        if own:
            own(schedule.warmth(step))

    trained, batches = list(parameters.values()), feed.training(schedule.shuffle)
    train(model, batches, place, guard, trained, [update], schedule.steps, losses)
    held_out = _Losses(objective, replace(schedule, heat=None))
    for batch in feed.held_out(schedule.steps) if math.isfinite(losses.values[-1]) else ():
        train(model, [batch], place, guard, [], [], 1, held_out)  # which only takes the loss
    return Practice(
        tuple(losses.values),
        {name: change.ratio for name, change in changes.items() if not schedule.heat},
        losses.blind,
        own.title if own else (schedule.optimizer, schedule.lr),
        fmean(held_out.values) if held_out.values and losses.blind is None else None,
        own.motions if own else {},
    )


class _Losses(Observer):
    def __init__(self, objective: Objective, schedule: Schedule) -> None:
        self._objective, self._schedule = objective, schedule
        self.values: list[float] = []
        self.blind: float | None = None

    def loss(self, output: object) -> Tensor | None:
        loss, self.blind = loss_of(outputs_of(output), self._objective)
        self.values.append(float(loss.detach()))
        return loss if self._schedule.goes_on(self.values) else None

    def differentiated(self) -> None:
        self._schedule.on_step()


def trained_by(schedule: Schedule, model: nn.Module) -> dict[str, nn.Parameter]:
    return {n: p for n, p in model.named_parameters() if p.requires_grad and schedule.trains(n)}


class _Change:
    """What training has done to one parameter. `step` takes one of Adam."""

    def __init__(self, parameter: Tensor, measured: bool) -> None:
        """Only one that is `measured` keeps its start, and has a `ratio`."""
        self._parameter = parameter
        self._start = parameter.data.to(
            torch.promote_types(parameter.dtype, torch.float32), copy=measured
        )
        self._wide = self._start
        self._steps = 0

    def step(self, gradient: Tensor, rate: float) -> None:
        if not self._steps:
            self._mean, self._square = torch.zeros_like(self._start), torch.zeros_like(self._start)
        self._steps += 1
        # Weights like these make the running means unbiased from the first step.
        recent, lasting = ((1 - beta) / (1 - beta**self._steps) for beta in Adam.BETAS)
        gradient = gradient.to(self._wide.dtype)
        self._mean.lerp_(gradient, recent)
        self._square.lerp_(gradient.square(), lasting)
        # The forward pass may have changed the weights, or put others in their place.
        data = self._parameter.data
        if data.dtype == self._wide.dtype:
            self._wide = data
        else:
            self._wide = self._wide.where(self._wide.to(data.dtype) == data, data)
        self._wide.addcdiv_(self._mean, self._square.sqrt().add_(Adam.EPSILON), value=-rate)
        if self._wide is not data:
            data.copy_(self._wide)

    @property
    def ratio(self) -> float:
        now = self._wide if self._steps else self._parameter.data
        return update_ratio(float((now - self._start).norm()), float(self._start.norm()))


def loss_of(outputs: list[Tensor], objective: Objective) -> tuple[Tensor, float | None]:
    """The model's own loss, else each output's cross-entropy against a label for each example.

    With it comes the least that a model which ignores its input could get.
    """
    if objective.losses:
        return summed_loss([outputs[index] for index in objective.losses]), None
    total, blind = outputs[0].new_zeros((), dtype=torch.float32), 0.0
    known_axes = dict([objective.logits] if objective.logits else [])
    for index, output in enumerate(outputs):
        if output.ndim and not output.is_complex() and (output.requires_grad or not index):
            logits = _as_logits(output, known_axes.get(index, 1 if output.ndim > 3 else -1))
            examples, classes, *positions = logits.shape
            labels = torch.arange(examples, device=logits.device) % classes
            spread = labels.reshape(-1, *[1] * len(positions)).expand(-1, *positions)
            total = total + cross_entropy(logits, spread, label_smoothing=SMOOTHING)
            blind += blind_loss(examples, classes)
    return total, blind


def _as_logits(output: Tensor, axis: int) -> Tensor:
    """An output with its classes second. That of a softmax gives way to its logarithm."""
    logits = (output[:, None] if output.ndim == 1 else output).movedim(axis, 1).float()
    if logits.shape[1] == 1:  # one output is the logit of a yes against a no
        return torch.cat([logits, torch.zeros_like(logits)], 1).clamp(min=MASKED)
    rounding = max(1e-4, 2 * torch.finfo(output.dtype).eps)
    if logits.min() >= 0 and (logits.sum(1) - 1).abs().max() < rounding:
        return logits.clamp(min=torch.finfo(logits.dtype).tiny).log()
    return logits.clamp(min=MASKED)
