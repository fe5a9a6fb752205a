"""One tensor: its shape, the figures of its values, and what they show."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from ..arrays import Array
from ..kernel import Kernel
from ..numbers import finite, short
from .dtypes import is_real
from .known import consistent_schemes
from .summary import TINY, Summary, summarize
from .units import UnitLikeness, UnitTally

HUGE = 1e12


@dataclass(frozen=True)
class Tensor:
    name: str
    kernel: Kernel
    dtype: str
    values: Summary
    units: UnitLikeness = field(default_factory=UnitLikeness)
    sample: Array | None = field(default=None, compare=False, repr=False)
    """A corner of its values, for those who ask whether it has been trained."""

    @classmethod
    def of(cls, name: str, kernel: Kernel, dtype: str, blocks: Iterable[Array]) -> Self:
        """Audits flat blocks of float32 or float64, which run through the shape in C order."""
        if len(kernel.shape) < 2 or min(kernel.inputs, kernel.outputs) < 2:
            # A depthwise filter has one input, and may well be the same for every channel.
            return cls(name, kernel, dtype, summarize(blocks))
        tally = UnitTally(kernel)
        return cls(name, kernel, dtype, summarize(tally.watch(blocks)), tally.result())

    @cached_property
    def real(self) -> bool:
        """Whether it holds floating-point values, as opposed to indices, counts or flags."""
        return is_real(self.dtype) and self.values.size > 0

    @cached_property
    def matrix(self) -> bool:
        """Scales and biases often have extra axes of size 1, to broadcast."""
        return self.real and sum(size > 1 for size in self.kernel.shape) > 1

    @property
    def repeats(self) -> bool:
        """Whether all its units have the same weights, and those are not zeros."""
        return self.units.alike and not self.values.zero

    @property
    def trained(self) -> bool:
        """Whether its units differ in size as training leaves them, and no initializer does."""
        return self.real and bool(self.units.trained) and not garbage(self)

    @property
    def drawn(self) -> bool:
        """Whether it is a random matrix. Constants, masks and ramps are meant to repeat."""
        values = self.values
        dense = 3 * values.zeros < values.size
        return self.matrix and values.std > abs(values.mean) and dense and not garbage(self)

    @cached_property
    def schemes(self) -> tuple[str, ...]:
        return consistent_schemes(self.values, self.kernel, self.dtype) if self.real else ()

    def to_dict(self) -> dict[str, Any]:
        values, has_fans = self.values, len(self.kernel.shape) > 1
        return {
            "name": self.name,
            "shape": list(self.kernel.shape),
            "dtype": self.dtype,
            "fan_in": self.kernel.fan_in if has_fans else None,
            "fan_out": self.kernel.fan_out if has_fans else None,
            "mean": finite(values.mean),
            "std": finite(values.std),
            "low": finite(values.low),
            "high": finite(values.high),
            "zeros": values.zeros,
            "not_finite": values.size - values.finite,
            "consistent_with": list(self.schemes),
        }


def garbage(tensor: Tensor, masks: bool = True) -> str | None:
    """What shows that nothing was ever written to this tensor, if anything does.

    With `masks`, it may be a buffer that holds an attention mask or a lone sentinel.
    """
    values = tensor.values
    if not tensor.real:
        return None
    if values.nans:
        return f"{values.nans:,} of its {values.size:,} values are nan"
    is_mask = values.masked > max(1, values.size / 10) and not values.high > HUGE
    if masks and (is_mask or values.size == 1):
        return None
    if values.infinities:
        return f"{values.infinities:,} of its {values.size:,} values are infinite"
    if values.peak > HUGE:
        return f"its values reach {short(values.peak)}"
    if values.tiny and 4 * values.tiny >= values.size - values.zeros:
        return f"{values.zeros + values.tiny:,} of its {values.size:,} values are below {TINY:g}"
    return None


def mostly_trained(tensors: Iterable[Tensor]) -> bool:
    """Whether most of the matrices that are large enough to tell look trained."""
    votes = [t.trained for t in tensors if t.real and t.units.trained is not None]
    return 2 * sum(votes) > len(votes)
