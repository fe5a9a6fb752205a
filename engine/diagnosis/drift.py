"""Drift: the furthest that a std gets, in decades, from where its pass began."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..kernel import Kernel
from ..results.run import Figures

WARNING_DECADES = 1
ERROR_DECADES = 2


@dataclass(frozen=True, eq=False)
class Pass:
    """The activations going forward or the gradients going back. A step is one layer of travel."""

    tensor: str
    std: Array
    rms: Array

    @classmethod
    def of(cls, tensor: str, figures: Figures, single_values: bool = False) -> "Pass":
        """With `single_values`, tensors have no spread, so their size stands in for it."""
        order = slice(None, None, 1 if tensor == "activation" else -1)
        rms = figures[f"{tensor}_rms"][order]
        return cls(tensor, rms if single_values else figures[f"{tensor}_std"][order], rms)

    @property
    def forward(self) -> bool:
        return self.tensor == "activation"

    def layer(self, step: int) -> int:
        return step if self.forward else len(self.std) - 1 - step

    @cached_property
    def decades(self) -> Array:
        """Each step's signed distance from the start, for as long as there is a std to measure."""
        lost = first(~((self.std > 0) & (self.std < math.inf)))
        logs = np.log10(self.std[:lost])
        return np.asarray(logs - logs[0]) if len(logs) else np.zeros(1)

    @cached_property
    def furthest(self) -> int:
        return int(np.abs(self.decades).argmax())

    @property
    def drift(self) -> float:
        return float(self.decades[self.furthest])

    def reshaped(self, first: Kernel) -> float:
        """The decades of the gradient's last step that come from the first kernel's shape.

        What many units send back gathers on few inputs, or the other way round.
        """
        if self.forward or len(self.decades) < len(self.std):
            return 0.0
        low, high = sorted((0, math.log10(first.outputs / first.inputs)))
        return min(max(float(self.decades[-1] - self.decades[-2]), low), high)

    @property
    def origin(self) -> int:
        """The step to quote figures from.

        The first layer sees raw input and may have a shape of its own, so it would blur the
        factor per layer. It is left out where the later layers are an error by themselves.
        """
        later = abs(self.drift - self.decades[1]) if self.forward and self.furthest else 0
        return int(later > max(ERROR_DECADES, abs(self.drift) / 2))

    @property
    def rate(self) -> float:
        """Decades per layer."""
        return float(self.drift - self.decades[self.origin]) / max(1, self.furthest - self.origin)


def first(condition: Array) -> int | None:
    """The first index at which a condition holds."""
    index = int(condition.argmax())
    return index if condition[index] else None
