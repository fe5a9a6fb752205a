"""Takes a layer's figures from its tensors while they exist."""

from contextlib import ExitStack
from functools import partial

from torch import Tensor

from ...common.figures import Gauge
from ...trace import Layer
from ..values import array_of, measurable, moments


class Meter:
    def __init__(self, batch: int, histograms: bool, hooks: ExitStack) -> None:
        self.gauge, self._hooks = Gauge(batch, histograms), hooks
        self._ranks: dict[int, int] = {}
        self.channels: int | None = None
        """The width of the latest layer with a matrix, if that put its channels second."""
        self.listening = False
        """Off during the forward pass, in which a model may take gradients of its own."""

    def activation(self, layer: Layer, tensor: Tensor) -> None:
        second = tensor.ndim > 2 and tensor.shape[1] == self.channels
        self.gauge.activation(layer, array_of(tensor), 1 if second else -1)

    def preactivation(self, layer: Layer, tensor: Tensor, source: Layer | None) -> None:
        """`source` is the layer whose output the tensor is, if any: then it is already measured."""
        if source or measurable(tensor):
            self.gauge.preactivation(layer, source or array_of(tensor))

    def seen(self, layer: Layer, tensor: Tensor, source: Layer | None) -> None:
        if source:
            layer.seen_rms = source.figures["activation_rms"]
        elif measurable(tensor):
            layer.seen_rms = moments(array_of(tensor)).rms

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
            self.gauge.gradient(layer, array_of(gradient))
