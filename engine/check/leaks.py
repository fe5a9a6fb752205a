"""Finds information that goes where it should not, by passes on a changed batch."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Shape
from ..errors import InputError, printable
from ..models.adapter import Subject
from ..models.trace import Comparison, Shift, Trace
from ..names import named
from ..numbers import percent
from .faults.fault import Fault

_ROUNDING = {"float16": 0.02, "bfloat16": 0.1}
"""By what share of their size values may differ between two passes, and be the same."""
_STRETCH = 39
"""Positions that show a model seeing ahead. No layer is likely to have this width, or one less."""


def leaks(subject: Subject, trace: Trace) -> Iterator[Fault]:
    """A model may refuse a changed batch, and then there is no evidence."""
    if trace.overflowed:
        return
    with suppress(InputError):
        if trace.reordered and (mixed := _mixed_examples(subject, trace)):
            yield mixed
            return
    # People check a model with its inputs for labels, which says nothing of their training.
    shifts = {s: x for x in trace.comparisons for s in x.shifts if trace.real or s.by == 1}
    with suppress(InputError):
        # Labels among the inputs repeat the targets too, but no output depends on them.
        for shift in sorted(shifts, key=lambda shift: shift.by != 1):
            read, fault = _seen_ahead(subject, trace, shifts[shift], shift)
            yield from [fault] if fault else ()
            if read:
                return


class _Change(NamedTuple):
    shares: list[tuple[str, float, Shape]]
    """For each module, the share of its values that changed, and their shape."""
    at_end: float
    output: Array

    def source(self, limit: float) -> str:
        """The first module at which more changed than the input alone explains."""
        return next((name for name, share, _ in self.shares if name and share > limit), "model")


class _Probe:
    """Tells which values of a pass change when its inputs do."""

    def __init__(self, subject: Subject, trace: Trace, values: Sequence[Array]) -> None:
        self._subject, self.values = subject, values
        self._rounding = _ROUNDING.get(trace.dtype, 1e-4)
        before = subject.probe(values)
        weighted = {layer.name for layer in trace.layers if layer.uses}
        # What follows the last parameters is the loss, where examples and positions may meet.
        last = max((i for i, (name, _) in enumerate(before) if name in weighted), default=None)
        if last is None:
            raise InputError("no module has the weights")
        self._before = before[: last + 1]
        self._last, self.output = before[last]

    @np.errstate(all="ignore")
    def differ(self, one: Array, other: Array) -> Array:
        return np.asarray(abs(one - other) > self._rounding * np.sqrt(np.square(one).mean()))

    def change(self, changed: dict[int, Array]) -> _Change:
        values = [changed.get(index, old) for index, old in enumerate(self.values)]
        after = self._subject.probe(values)[: len(self._before)]
        if [x.shape for _, x in after[-1:]] != [self.output.shape]:
            raise InputError("the pass has changed")
        shares = [
            (name, float(self.differ(old, new).mean()), old.shape)
            for (name, old), (_, new) in zip(self._before, after, strict=False)
            if old.shape == new.shape and old.ndim > 1
        ]
        at_end = [share for name, share, _ in shares if name == self._last]
        return _Change(shares, sum(at_end) / max(1, len(at_end)), after[-1][1])


def _doubled(values: Array, axis: int) -> Array:
    """With the second example in the first one's place too."""
    changed = values.copy()
    changed.swapaxes(0, axis)[0] = values.swapaxes(0, axis)[1]
    return changed


def _own_share(examples: int) -> float:
    """The most of the outputs that one example accounts for, even if it is the longest."""
    return min(0.75, 3 / examples)


def _mixed_examples(subject: Subject, trace: Trace) -> Fault | None:
    """Along one of the first two axes, the examples must be independent and interchangeable."""
    first, *_ = values = subject.values()
    sequences = first.ndim > 2 or first.dtype.kind in "iu"
    if first.ndim < 2 or len(first) < 2 or (first.ndim == 3 and first.shape[1] == 1):
        return None
    probe, (rows, columns) = _Probe(subject, trace, values), first.shape[:2]
    change = probe.change({0: _doubled(first, 0)})
    if change.at_end <= _own_share(rows):
        return None
    name, severity = change.source(_own_share(rows)), "error" if sequences else "warning"
    if sequences and columns > 1 and not _examples_come_first(trace, first):
        alike = {n: _doubled(x, 1) for n, x in enumerate(values) if x.shape[1:2] == (columns,)}
        if 0 < (second := probe.change(alike)).at_end <= _own_share(columns):
            if second.output.size % (rows * columns):
                return None
            outputs = second.output.reshape(rows, columns, -1)
            if not probe.differ(outputs[:, 0], outputs[:, 1]).any():
                return None
            severity = "warning"
    return Fault.in_code(
        "examples_mixed",
        severity,
        name,
        f"In {named(name)}, one example of the batch depends on the others.",
        "Look for a missing batch_first=True, a view in place of a transpose, or a wrong dim.",
        f"A change to 1 of {rows} examples changes {percent(change.at_end)} of the outputs.",
    )


def _examples_come_first(trace: Trace, values: Array) -> bool:
    """The targets tell, if each row has one, or if they continue the rows."""
    rows, columns = values.shape[:2]
    if shifts := [shift for x in trace.comparisons for shift in x.shifts if shift.by]:
        # Windows that slide over one text continue each other along both axes.
        return shifts[0].axis == 1 and not np.array_equal(values[1:, :-1], values[:-1, 1:])
    shapes = (comparison.outputs.shape for comparison in trace.comparisons)
    return rows != columns and any(x[:1] == (rows,) and x[1:2] != (columns,) for x in shapes)


def _smallest_probe(subject: Subject, trace: Trace, shift: Shift) -> tuple[_Probe, int]:
    """On a stretch of one example, if the model takes that. With the first position to change."""
    values = subject.values()
    shape, start = values[shift.input].shape[:2], max(0, shift.position - _STRETCH // 2)
    stretch = slice(start, start + _STRETCH)
    if shift.axis:
        with suppress(InputError):
            cut = [x[:1, stretch] if x.shape[:2] == shape else x for x in values]
            return _Probe(subject, trace, cut), shift.position + 1 - start
    return _Probe(subject, trace, values), shift.position + 1


def _seen_ahead(
    subject: Subject, trace: Trace, comparison: Comparison, shift: Shift
) -> tuple[bool, Fault | None]:
    """The targets repeat an input, so no output may depend on the place that holds its target.

    Also says whether the outputs depend on that input at all.
    """
    probe, first = _smallest_probe(subject, trace, shift)
    given = probe.values[shift.input]
    changed, length = given.copy(), given.shape[shift.axis]
    changed.swapaxes(0, shift.axis)[first:] = given.swapaxes(0, shift.axis)[first - 1 : -1]
    change, limit = probe.change({shift.input: changed}), (length - first + 0.5) / length
    causal, places = change.at_end <= limit, given.shape[0] * given.shape[1]
    if shift.by == 1 and not causal and not probe.output.size % places:
        # An autoencoder sees ahead on purpose, through a code that has no positions.
        lengths = {length - 1, length, places}
        coded = any(
            share > limit and lengths.isdisjoint(shape) for _, share, shape in change.shares
        )
        name = change.source(limit)
        return True, Fault.in_code(
            "sees_ahead",
            "error" if trace.real and not coded else "warning",
            name,
            f"The targets are the next inputs, and in {named(name)} a position sees later ones.",
            "Make it causal: look at its mask, its padding and its direction.",
            "Unless it is an autoencoder, the loss will fall while the model only learns to copy.",
        )
    if shift.by == 0 or (shift.by != 1 and causal and change.at_end):
        name, site = comparison.name, comparison.site
        what = {0: "the very input that it is given", 2: "the input after the next"}
        return True, Fault.in_code(
            "loss_mismatch",
            "error" if causal and shift.by >= 0 else "warning",
            name,
            f"Each position's target is {what.get(shift.by, 'the input before it')}.",
            "To predict the next one, shift the targets by one, once. Some models do that inside.",
            f"The call is at {printable(site)}." if site else "",
        )
    return change.at_end > 0, None
