"""The scale that a real layer's weights have, and the scale that would keep its signal."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..checkpoints.tensors import Tensor
from ..numbers import decades
from .trace import Layer, Use
from .wiring import Wiring

RECTIFIER = math.sqrt(2)
FAR_DECADES = 0.7
"""No common scheme is this far from the needed scale."""

_GAINS: dict[str | None, float] = {
    None: 1.0,
    # A little above 1 keeps both passes in range; 5/3 makes a deep net's gradient explode.
    **dict.fromkeys(("tanh", "softsign"), 1.1),
    **dict.fromkeys(("selu", "hardtanh", "log_softmax"), 1.0),
    **dict.fromkeys(("elu", "celu"), 1.2),
    # tanh's gain over the slope at zero. It holds only for units whose weights sum to zero.
    "sigmoid": 4.4,
    "hardsigmoid": 6.6,
}
UNCENTRED = ("sigmoid", "hardsigmoid")
"""Their outputs lie around one half."""


@dataclass(frozen=True)
class Gain:
    """One matrix at work. A gain is a std times √fan_in."""

    layer: Layer
    use: Use
    tensor: Tensor
    activation: str | None
    """The nonlinearity whose loss it has to make up for."""

    @property
    def needed(self) -> float:
        return _GAINS.get(self.activation, RECTIFIER)

    @property
    def needed_std(self) -> float:
        return self.needed / math.sqrt(self.use.fan_in)

    @property
    def decades(self) -> float:
        """How far the weights are from what is needed; nan for zeros and overflows."""
        return decades(self.tensor.values.rms, self.needed_std)


def gains(wiring: Wiring, layers: Iterable[Layer]) -> Iterator[Gain]:
    """Leaves out computed weights, whose scale is not their parameters'."""
    for layer in layers:
        for use in layer.using("matrix"):
            if use.direct and use.fan_in > 0:
                tensor = wiring.trace.parameters[use.name].tensor
                yield Gain(layer, use, tensor, _activation(wiring, layer))


def odd_scales(wiring: Wiring, layers: Iterable[Layer]) -> Iterator[Tensor]:
    """Norms' scales that are far from one, as when a loop draws every parameter alike."""
    for layer in layers:
        for use in layer.using("scale"):
            tensor = wiring.trace.parameters[use.name].tensor
            far = abs(decades(tensor.values.rms, 1)) > FAR_DECADES
            if far and use.direct and layer.normalizes and layer not in wiring.branch_ends:
                yield tensor


def _activation(wiring: Wiring, layer: Layer) -> str | None:
    """The one before it; else a rectifier after it, since He's rule covers a first layer too."""
    for earlier in wiring.behind(layer):
        if earlier.activation:
            return earlier.activation
        if earlier.weights or earlier.merges or (earlier.normalizes and not earlier.stale):
            break
    following = (later.activation for later in (layer, *wiring.fed(layer, through_norms=True)))
    return next((name for name in following if name not in _GAINS), None)
