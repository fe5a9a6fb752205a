"""Takes a layer's figures from its tensors while they exist."""

from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor

from ...common.figures import Gauge
from ...common.lapses import Lapses
from ...trace import Layer
from ..functions import CHANNELS_LAST, CHANNELS_SECOND, PERMUTATIONS, PRODUCTS
from ..values import array_of, measurable, storage_of
from .flow import ByTensor, Invocation


class Meter:
    def __init__(self, batch: int, histograms: bool, hooks: ExitStack, lapses: Lapses) -> None:
        self.gauge, self._hooks, self._lapses = Gauge(batch, histograms), hooks, lapses
        self._ranks: dict[int, int] = {}
        self._second: ByTensor[bool] = ByTensor()
        """Whether a tensor has its channels second, as a convolution does, and not last."""
        self.precision = 0.0
        """The epsilon of the narrowest format of any layer. Autocast's is not the weights'."""
        self.listening = False
        """Whether gradients are measured. In the forward pass a model may take some of its own."""

    def follow_channels(self, call: Invocation) -> None:
        name, result = call.name, call.result
        if result.ndim < 3 or not call.operands:
            return
        second = any(map(self._second.get, call.operands))
        if name.startswith(CHANNELS_SECOND):
            second = True
        elif name in PRODUCTS or name.startswith(CHANNELS_LAST):
            second = False
        elif name in PERMUTATIONS and storage_of(source := call.operands[0]):
            # An axis keeps its size and its stride wherever it goes.
            channels = _axis(source, 1 if second else -1)
            second = _axis(result, -1) != channels and (second or _axis(result, 1) == channels)
        for tensor in call.results:
            self._second[tensor] = second

    def activation(self, layer: Layer, tensor: Tensor) -> None:
        if tensor.is_floating_point():
            self.precision = max(self.precision, torch.finfo(tensor.dtype).eps)
        second = tensor.ndim > 2 and self._second.get(tensor)
        self.gauge.activation(layer, array_of(tensor), 1 if second else -1)

    def preactivation(self, layer: Layer, tensor: Tensor, source: Layer | None) -> None:
        """`source` is the layer whose output the tensor is, if any: then it is already measured."""
        if source or measurable(tensor):
            self.gauge.preactivation(layer, source or array_of(tensor))

    def seen(self, layer: Layer, tensor: Tensor, source: Layer | None) -> None:
        if source or measurable(tensor):
            self.gauge.seen(layer, source or array_of(tensor))

    def await_gradient(self, layer: Layer, tensors: list[Tensor]) -> None:
        """The first of these that gets a gradient stands for the layer.

        Tensor hooks survive a later write in place, where module hooks crash. On a view they do
        not, so its base is the next choice; then come other outputs, such as an LSTM's last state.
        """
        base = tensors[0]._base
        whole = [base] if base is not None and base.numel() == tensors[0].numel() else []
        for rank, tensor in enumerate([tensors[0], *whole, *tensors[1:]]):
            if tensor.requires_grad:
                hook = partial(self._gradient, layer, rank)
                self._hooks.enter_context(tensor.register_hook(hook))  # type: ignore[no-untyped-call]

    def _gradient(self, layer: Layer, rank: int, gradient: Tensor | None) -> None:
        if self.listening and gradient is not None and rank <= self._ranks.get(layer.index, rank):
            self._ranks[layer.index] = rank
            self._lapses.attempt(
                "a gradient", layer.name, lambda: self.gauge.gradient(layer, array_of(gradient))
            )


def _axis(tensor: Tensor, axis: int) -> tuple[int, int]:
    return tensor.shape[axis], tensor.stride(axis)
