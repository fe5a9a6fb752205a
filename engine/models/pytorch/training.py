"""The one loop that trains a PyTorch model. What is measured is up to an observer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .inputs import TorchInputs
from .values import storage_of


class Observer(ABC):
    def watching(self, step: int, inputs: TorchInputs) -> AbstractContextManager[object]:
        """What a step's forward pass runs under."""
        return nullcontext()

    @abstractmethod
    def loss(self, output: object) -> Tensor | None:
        """What the step is to lower, from what the model has returned. None ends the run."""

    @abstractmethod
    def differentiated(self) -> None:
        """Called while the parameters hold their gradients, before the update."""


def train(
    model: nn.Module,
    batches: Sequence[TorchInputs],
    place: torch.device,
    guard: TorchFunctionMode,
    parameters: Sequence[Tensor],
    updates: Sequence[Callable[[], object]],
    steps: int,
    observer: Observer,
) -> None:
    """`updates` are the optimizers' steps, which take the gradients from the parameters."""
    for step in range(steps):
        torch.clear_autocast_cache()
        given = batches[step % len(batches)].mapped(lambda x: x.to(place, copy=True))
        with guard, observer.watching(step, given):
            output = given.through(model)
        loss = observer.loss(output)
        del output
        if loss is None or not (loss.requires_grad and parameters):
            return
        _differentiate(loss, parameters)
        del loss
        observer.differentiated()
        with torch.no_grad():
            for update in updates:
                update()
        for parameter in parameters:
            parameter.grad = None


def _differentiate(loss: Tensor, parameters: Sequence[Tensor]) -> None:
    """`backward` would run any optimizer that the user has hooked to the gradients."""
    # The model may hold a tensor of a graph that still waits for the user's backward pass.
    gradients = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
    taken = {0}
    for parameter, gradient in zip(parameters, gradients, strict=True):
        # Checkpointing that is written by hand may have left a gradient in `.grad`.
        if gradient is not None:
            # An update may write to a gradient, so each needs memory of its own.
            own = storage_of(gradient) not in taken and gradient.is_contiguous()
            taken.add(storage_of(gradient))
            parameter.grad = gradient if own else gradient.clone()
