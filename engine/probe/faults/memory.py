"""How far back in time a recurrent model's gradient reaches."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ...checkpoints.tensors import named
from ...diagnosis.drift import ERROR_DECADES
from ...numbers import factor, short
from ...results.findings import Finding
from ..plan import Fault, Orthogonalize
from ..trace import Recurrence, Trace

_FORGOTTEN_DECADES = 3
"""A step is out of reach once its gradient is this far below the last step's."""

_FORGETFUL_RATE = 0.7
"""Decades a step. PyTorch's defaults lose 0.2 to 0.3, and people train them every day."""
_SMALL_GAIN = 0.3


@dataclass(frozen=True)
class Memory:
    name: str
    """Of the recurrent matrix; of the most telling one, if the layer has several."""
    steps: int
    reach: int
    decades_per_step: float

    @classmethod
    def of(cls, trace: Trace, recurrence: Recurrence) -> "Memory":
        decades = recurrence.decades
        last = int(np.flatnonzero(np.isfinite(decades)).max(initial=0))
        rate = float(decades[last] / last) if last else 0.0
        pick = max if rate > 0 else min
        name = pick(recurrence.matrices, key=lambda name: _gain(trace, name))
        reach = int(np.flatnonzero(decades > -_FORGOTTEN_DECADES).max(initial=0)) + 1
        return cls(name, len(decades), reach, rate)

    def __str__(self) -> str:
        reach = "all" if self.reach == self.steps else f"{self.reach} of"
        return f"Through {named(self.name)} the gradient reaches back {reach} {self.steps} steps."


def _gain(trace: Trace, name: str) -> float:
    tensor = trace.parameters[name].tensor
    return tensor.values.rms * math.sqrt(tensor.kernel.fan_in)


def faults(trace: Trace, trained: Collection[str]) -> Iterator[Fault]:
    for recurrence in trace.recurrences:
        memory = Memory.of(trace, recurrence)
        name, rate, gain = memory.name, memory.decades_per_step, _gain(trace, memory.name)
        if rate * memory.steps > ERROR_DECADES:
            code, what = "gradient_exploding", f"gains {rate * (memory.steps - 1):.1f} decades over"
        elif -rate > _FORGETFUL_RATE and gain < _SMALL_GAIN and name not in trained:
            code, what = "gradient_vanishing", f"is lost after {memory.reach} of"
        else:
            continue
        message = (
            f"Back through time the gradient {what} {memory.steps} steps ({factor(rate)} a step). "
            f"The recurrent matrix {named(name)} has a gain of {short(gain)}, where 1 keeps the "
            "state's size. Start it orthogonal."
        )
        yield Fault(Finding(code, "error", None, message, name), {name: Orthogonalize()})
