"""The faults that show in stored values alone, which `inspect` and `check` share."""

import math
from collections.abc import Iterable, Iterator, Sequence

from ..names import named, some
from ..numbers import short
from ..results.findings import Cause, Finding
from .tensors import Tensor, garbage, mostly_trained

OUTLIER_STDS = 12
"""A billion normal values reach about 6."""

TRAINED_STDS = 1000
"""How far from a matrix's other values training may take one."""

_FEWEST_OTHERS = 64

REDRAW = "Draw it at random."


def blaming(
    tensor: Tensor, code: str, severity: str, what: str, remedy: str, effect: str = ""
) -> Finding:
    """A finding whose cause is the tensor. `what` goes on from its name."""
    cause = Cause(f"{named(tensor.name)} {what}.", remedy, blamed=tensor.name)
    return Finding(code, severity, None, effect, cause, tensor.name)


def uninitialized(tensor: Tensor, masks: bool = True) -> Iterator[Finding]:
    if evidence := garbage(tensor, masks):
        what = "looks like raw memory, as to_empty and torch.empty leave it, or like an overflow"
        remedy, effect = "Initialize it, or load it.", f"{evidence[0].upper()}{evidence[1:]}."
        yield blaming(tensor, "uninitialized", "error", what, remedy, effect)


def outliers(tensor: Tensor, stds: float = OUTLIER_STDS) -> Iterator[Finding]:
    """The extreme value is measured against the others, since it inflates the std itself."""
    values = tensor.values
    others = values.size - values.zeros - 1
    if others < _FEWEST_OTHERS or not (values.std > 0 and values.finite == values.size):
        return
    extreme = max(values.low, values.high, key=lambda value: abs(value - values.mean))
    z = abs(extreme - values.mean) / values.std
    rest = math.sqrt(max(values.size - z * z, 0) / others)
    if z > stds * rest and tensor.matrix and not garbage(tensor) and not values.masked > 1:
        effect = "Training can do that, and an initializer should not."
        if stds >= TRAINED_STDS:
            effect = "Even training seldom does that."
        what = f"holds {short(extreme)}, where its other values have a std of "
        what += short(rest * values.std)
        yield blaming(tensor, "outliers", "warning", what, "Replace that value.", effect)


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
        effect = (
            f"Values over {OUTLIER_STDS} stds from the rest are usual in trained weights, "
            f"and there are some in {some(explained)}."
        )
        yield Finding("outliers", "note", None, effect, name=explained[0])


def symmetric(tensor: Tensor) -> Finding:
    values = tensor.values
    what = f"is {short(values.low)} throughout" if values.constant else "repeats one row"
    effect = "Its units all compute the same function of their input."
    return blaming(tensor, "symmetric", "error", what, REDRAW, effect)


def duplicates(
    tensors: Iterable[Tensor], remedy: str, effect: str
) -> Iterator[tuple[Finding, list[str]]]:
    """Random matrices that are equal, each finding with the names of the copies."""
    groups: dict[object, list[str]] = {}
    for tensor in tensors:
        if tensor.drawn:
            groups.setdefault((tensor.kernel.shape, tensor.values), []).append(tensor.name)
    for original, *copies in groups.values():
        if copies:
            are = "is an exact copy" if len(copies) == 1 else "are exact copies"
            cause = Cause(f"{some(copies)} {are} of {named(original)}.", remedy, blamed=copies[0])
            yield Finding("duplicate_weights", "warning", None, effect, cause, copies[0]), copies
