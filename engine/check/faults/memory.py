"""How far back in time a recurrent model's gradient reaches."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ...diagnosis.decades import ERROR_DECADES, RESIZED_DECADES
from ...models.plan import Orthogonalize
from ...models.trace import Recurrence, Trace
from ...names import named
from ...numbers import factor, short
from ...results.findings import Cause
from .fault import Fault

_FORGOTTEN_DECADES = 3
"""A step is out of reach once its gradient is this far below the last step's."""

_FORGETFUL_RATE = 0.7
"""The most decades that a step may lose. PyTorch's defaults lose 0.2 to 0.3, and they train."""


@dataclass(frozen=True)
class Memory:
    name: str
    """The recurrent matrix; the most telling one, if the layer has several."""
    steps: int
    reach: int
    decades_per_step: float
    alike: tuple[str, ...]
    """The layer's other recurrent matrices of about its gain, as a stacked LSTM has."""

    @classmethod
    def of(cls, trace: Trace, recurrence: Recurrence) -> "Memory":
        decades = recurrence.decades
        last = int(np.flatnonzero(np.isfinite(decades)).max(initial=0))
        rate = float(decades[last] / last) if last else 0.0
        gains = {name: trace.parameters[name].gain for name in recurrence.matrices}
        gain = gains.pop(name := (max if rate > 0 else min)(gains, key=gains.__getitem__))
        alike = tuple(other for other in gains if gain / 2 <= gains[other] <= 2 * gain)
        reach = int(np.flatnonzero(decades > -_FORGOTTEN_DECADES).max(initial=0)) + 1
        return cls(name, len(decades), reach, rate, alike)

    def __str__(self) -> str:
        reach = "all" if self.reach == self.steps else f"{self.reach} of"
        return f"Through {named(self.name)} the gradient reaches back {reach} {self.steps} steps."

    def to_dict(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in ("name", "steps", "reach", "decades_per_step")}

    def faults(self, trace: Trace, trained: Collection[str]) -> Iterator[Fault]:
        name, rate, gain = self.name, self.decades_per_step, trace.parameters[self.name].gain
        if rate * self.steps > ERROR_DECADES:
            code, what = "gradient_exploding", f"gains {rate * (self.steps - 1):.1f} decades over"
        elif -rate > _FORGETFUL_RATE and gain < 10**-RESIZED_DECADES and name not in trained:
            code, what = "gradient_vanishing", f"is lost after {self.reach} of"
        else:
            return
        reason = f"The recurrent matrix {named(name)} has a gain of {short(gain)}, and needs 1."
        cause = Cause(reason, "Start it orthogonal.", blamed=name)
        effect = (
            f"Back through time the gradient {what} {self.steps} steps, at {factor(rate)} a step."
        )
        changes = dict.fromkeys((name, *self.alike), Orthogonalize())
        yield Fault.of(code, "error", effect, cause, changes)
