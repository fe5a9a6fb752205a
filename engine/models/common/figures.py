"""A layer's figures, from the arrays that a pass leaves."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...results import statistics
from ...results.histogram import Histogram
from ...weights.summary import MASKED
from ..trace import Layer, Trace

_SAMPLE = 128


def spaced_sample(values: Array, count: int) -> Array:
    """About `count` values. The stride is odd, so that it does not stay in one column."""
    return values.flat[:: values.size // count | 1]


@dataclass(frozen=True)
class Gauge:
    """Fills in layers, from arrays of float32 or float64."""

    batch: int
    histograms: bool

    @np.errstate(all="ignore")
    def activation(self, layer: Layer, values: Array, channel_axis: int = -1) -> None:
        figures = layer.figures
        mean, std, rms = statistics.moments(values)
        dead, variation = _units(values, rms, self.batch, channel_axis)
        figures |= {"activation_mean": mean, "activation_std": std, "activation_rms": rms}
        figures["dead_fraction"] = dead
        if layer.signal:
            figures["input_variation"] = variation
        if limits := layer.activation and layer.activation.limits:
            figures["saturated_fraction"] = statistics.saturated_fraction(values, *limits)
        if layer.softmax:
            figures["attention_entropy"] = layer.softmax.entropy
        layer.size, layer.width = values.size, values.shape[channel_axis] if values.ndim else 1
        layer.shape, layer.sample = values.shape, spaced_sample(values, _SAMPLE)
        layer.masked = std > 10 and _is_masked(values)
        self._count(layer, "activation", values)

    @np.errstate(all="ignore")
    def preactivation(self, layer: Layer, source: Layer | Array) -> None:
        """Measures an activation's input, or copies the figures of the layer that made it."""
        if not isinstance(source, Layer):
            layer.figures["preactivation_std"] = statistics.moments(source).std
            self._count(layer, "preactivation", source)
            return
        layer.figures["preactivation_std"] = source.figures["activation_std"]
        if "activation" in source.histograms:
            layer.histograms["preactivation"] = source.histograms["activation"]

    @np.errstate(all="ignore")
    def seen(self, layer: Layer, source: Layer | Array) -> None:
        """Does the same for what a layer's matrix multiplies."""
        if isinstance(source, Layer):
            layer.seen_rms = source.figures["activation_rms"]
        else:
            layer.seen_rms = statistics.moments(source).rms

    @np.errstate(all="ignore")
    def gradient(self, layer: Layer, values: Array) -> None:
        _, layer.figures["gradient_std"], layer.figures["gradient_rms"] = statistics.moments(values)
        layer.gradient_size = values.size
        if layer.binary:
            layer.positives = float((values < 0).sum() / max(1, (values != 0).sum()))
        self._count(layer, "gradient", values)

    def weights(self, trace: Trace, values_of: Callable[[str], Array]) -> None:
        """Gives each layer the figures of its weight, which many layers may share."""
        counted: dict[str, Histogram] = {}
        for layer in trace.layers:
            if weight := trace.weight(layer):
                name, values = weight.tensor.name, weight.tensor.values
                layer.figures["weight_std"] = values.std if values.finite == values.size else np.inf
                if weight.gradient:
                    layer.figures["weight_gradient_std"] = weight.gradient.std
                if self.histograms and weight.tensor.real:
                    if name not in counted:
                        counted[name] = Histogram.of(values_of(name))
                    layer.histograms["weight"] = counted[name]

    def _count(self, layer: Layer, tensor: str, values: Array) -> None:
        if self.histograms:
            layer.histograms[tensor] = Histogram.of(values)


def _units(values: Array, rms: float, batch: int, channel_axis: int) -> statistics.Units:
    """Finds the batch's axis by its size: it may come second, or be merged with positions."""
    if values.ndim < 2:
        values = values.reshape((-1, 1) if values.size == batch else (1, -1))
    values = values if channel_axis == -1 else np.moveaxis(values, channel_axis, -1)
    if len(values) != batch and values.ndim > 2 and values.shape[1] == batch:
        values = values.swapaxes(0, 1)
    found = statistics.units(values, rms)
    by_example = batch > 1 and len(values) % batch == 0
    return found if by_example else found._replace(input_variation=math.nan)


def _is_masked(values: Array) -> bool:
    """Whether ordinary values lie beside a separate cluster of hugely negative ones."""
    low = max(float(values.min()), -1e30)
    if not low < MASKED / 2 or not values.max() < -low / 50:
        return False
    return bool(values.max() > low / 50) and not ((values > low / 2) & (values < low / 50)).any()
