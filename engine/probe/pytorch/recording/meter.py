"""Takes a layer's figures from its tensors while they exist."""

from contextlib import ExitStack
from functools import partial

from torch import Tensor

from ....arrays import Array
from ....results import statistics
from ....results.histogram import Histogram
from ...trace import Layer
from ..values import array_of, is_masked, measurable, moments, units


class Meter:
    def __init__(self, batch: int, histograms: bool, hooks: ExitStack) -> None:
        self._batch, self._histograms, self._hooks = batch, histograms, hooks
        self._ranks: dict[int, int] = {}
        self.channels: int | None = None
        """The width of the latest layer with a matrix, if that put its channels second."""
        self.listening = False
        """Off during the forward pass, in which a model may take gradients of its own."""

    def activation(self, layer: Layer, tensor: Tensor) -> None:
        values, figures = array_of(tensor), layer.figures
        mean, std, rms = moments(values)
        axis = 1 if values.ndim > 2 and values.shape[1] == self.channels else -1
        dead, variation = units(values, rms, self._batch, axis)
        figures |= {"activation_mean": mean, "activation_std": std, "activation_rms": rms}
        figures["dead_fraction"] = dead
        if layer.signal:
            figures["input_variation"] = variation
        if limits := layer.activation and layer.activation.limits:
            figures["saturated_fraction"] = statistics.saturated_fraction(values, *limits)
        if layer.softmax:
            figures["attention_entropy"] = layer.softmax.entropy
        layer.size, layer.width = values.size, values.shape[axis] if values.ndim else 1
        layer.masked = std > 10 and is_masked(values)
        self.count(layer, "activation", values)

    def preactivation(self, layer: Layer, tensor: Tensor, source: Layer | None) -> None:
        """`source` is the layer whose output the tensor is, if any: then it is already measured."""
        if source:
            layer.figures["preactivation_std"] = source.figures["activation_std"]
            if "activation" in source.histograms:
                layer.histograms["preactivation"] = source.histograms["activation"]
        elif measurable(tensor):
            values = array_of(tensor)
            layer.figures["preactivation_std"] = moments(values).std
            self.count(layer, "preactivation", values)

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
            values = array_of(gradient)
            _, layer.figures["gradient_std"], layer.figures["gradient_rms"] = moments(values)
            layer.gradient_size = values.size
            if layer.binary:
                layer.positives = float((values < 0).sum() / max(1, (values != 0).sum()))
            self.count(layer, "gradient", values)

    def count(self, layer: Layer, tensor: str, values: Array) -> None:
        if self._histograms:
            layer.histograms[tensor] = Histogram.of(values)
