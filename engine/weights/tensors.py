"""One audited tensor, and the faults that show in stored values alone."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from ..arrays import Array
from ..kernel import Kernel
from ..names import named, some
from ..numbers import finite, short
from ..results.findings import Finding
from .dtypes import is_real
from .matching import consistent_schemes
from .summary import TINY, Summary, summarize
from .units import UnitLikeness, UnitTally

HUGE = 1e12
OUTLIER_STDS = 12
"""A billion normal values reach about 6."""

TRAINED_STDS = 1000
"""How far from a matrix's other values training may take one."""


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

    @property
    def real(self) -> bool:
        """Whether it holds floating-point values, as opposed to indices, counts or flags."""
        return is_real(self.dtype) and self.values.size > 0

    @property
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


def uninitialized(tensor: Tensor, masks: bool = True) -> Iterator[Finding]:
    if evidence := garbage(tensor, masks):
        message = (
            f"{named(tensor.name)} looks like raw memory, as to_empty and torch.empty leave it, "
            f"or like the remains of an overflow: {evidence}."
        )
        yield Finding("uninitialized", "error", None, message, tensor.name)


def outliers(tensor: Tensor, stds: float = OUTLIER_STDS) -> Iterator[Finding]:
    """The extreme value is measured against the others, since it inflates the std itself."""
    values = tensor.values
    others = values.size - values.zeros - 1
    if not tensor.matrix or others < 64 or not values.std > 0 or values.finite < values.size:
        return
    extreme = max(values.low, values.high, key=lambda value: abs(value - values.mean))
    z = abs(extreme - values.mean) / values.std
    rest = math.sqrt(max(values.size - z * z, 0) / others)
    if z > stds * rest and not garbage(tensor) and not values.masked > 1:
        cause = "Training can do that; an initializer does not."
        if stds >= TRAINED_STDS:
            cause = "Even training seldom does that."
        message = (
            f"{named(tensor.name)} holds {short(extreme)}, where its other values have a std of "
            f"{short(rest * values.std)}. {cause}"
        )
        yield Finding("outliers", "warning", None, message, tensor.name)


def mostly_trained(tensors: Iterable[Tensor]) -> bool:
    """Whether most of the matrices that are large enough to tell look trained."""
    votes = [t.trained for t in tensors if t.real and t.units.trained is not None]
    return 2 * sum(votes) > len(votes)


def outliers_among(tensors: Sequence[Tensor]) -> Iterator[Finding]:
    """A warning for each tensor with outliers, but one note for all that training explains."""
    all_trained, explained = mostly_trained(tensors), []
    for tensor in tensors:
        if not (all_trained or tensor.trained):
            yield from outliers(tensor)
        elif extreme := list(outliers(tensor, TRAINED_STDS)):
            yield from extreme
        elif any(outliers(tensor)):
            explained.append(tensor.name)
    if explained:
        message = (
            f"Values over {OUTLIER_STDS} stds from the rest are usual in trained weights, "
            f"and there are some in {some(explained)}."
        )
        yield Finding("outliers", "note", None, message, explained[0])


def symmetric(tensor: Tensor, severity: str = "error") -> Finding:
    values = tensor.values
    what = f"is {short(values.low)} throughout" if values.constant else "repeats one row"
    message = (
        f"{named(tensor.name)} {what}, so its units all compute the same function of their "
        "input. Draw it at random."
    )
    return Finding("symmetric", severity, None, message, tensor.name)


def duplicates(tensors: Iterable[Tensor], advice: str) -> Iterator[Finding]:
    """Random matrices that are equal."""
    groups: dict[object, list[str]] = {}
    for tensor in tensors:
        if tensor.drawn:
            groups.setdefault((tensor.kernel.shape, tensor.values), []).append(tensor.name)
    for original, *copies in groups.values():
        if copies:
            are = "is an exact copy" if len(copies) == 1 else "are exact copies"
            message = f"{some(copies)} {are} of {named(original)}. {advice}"
            yield Finding("duplicate_weights", "warning", None, message, copies[0])
