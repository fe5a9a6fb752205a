"""Does information flow as meant? Some of this takes more passes, on a changed batch."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...diagnosis.symptoms import COLLAPSED
from ...errors import InputError, printable
from ...models.adapter import Subject
from ...models.trace import Layer, Shift, Trace
from ...models.wiring import Wiring
from ...names import named, some
from ...numbers import percent
from .fault import Fault

_STEADY = 0.02
"""The share of its size by which an input must vary between examples."""

_ROUNDING = {"float16": 0.02, "bfloat16": 0.1}
"""By what share of their size values may differ between two passes, and be the same."""


def ignored_input(wiring: Wiring) -> Iterator[Fault]:
    """The judge watches the body of a model for this, so here are its two ends."""
    trace = wiring.trace
    if not (weighted := [trace.first_uses[name][0] for name in trace.at_work]):
        return
    if not (first := next((x for x in trace.layers if x.signal and x.weights), None)):
        reason = f"Nothing of the input reaches {weighted[0]}, or any other weights."
        remedy = "Look at what the forward pass gives its first layer."
        yield Fault.in_code("input_ignored", "error", weighted[0].name, reason, remedy)
        return
    for layer in sorted(wiring.trunk - wiring.body, key=lambda layer: layer.index):
        parent = wiring.main.get(layer)
        if (
            layer.normalizes
            and not layer.zero
            and parent
            and _variation(layer) < COLLAPSED < _variation(parent)
        ):
            reason = f"{layer} gives the same output whatever the input."
            remedy = "Leave it out: a norm over a single value erases that value."
            yield Fault.in_code("input_ignored", "error", layer.name, reason, remedy)
    # The model may scale its input itself, which shows behind the first weights.
    bias = max((trace.values(use.name).rms for use in first.using("shift")), default=0)
    telling = [first] if bias < first.figures["activation_rms"] / 2 else []
    for layer in (trace.layers[0], *telling) if trace.real else ():
        if (variation := _variation(layer)) < _STEADY:
            yield Fault.in_code(
                "constant_input",
                "warning",
                layer.name,
                f"At {layer} the examples of the batch are all but the same.",
                "Look at how they are picked and scaled, and standardize them.",
                f"They differ by {percent(variation)} of their size.",
            )
            break


def _variation(layer: Layer) -> float:
    return layer.figures["input_variation"] if layer.figures["activation_std"] else 0.0


def wrong_modes(trace: Trace) -> Iterator[Fault]:
    """A batch norm needs train mode if it is fresh, and eval mode if it is loaded and frozen."""
    frozen = {x for x in trace.layers if x.uses and not trace.parameters[x.uses[0].name].trainable}
    if blank := [x for x in trace.layers if x.blank]:
        yield Fault.in_code(
            "wrong_mode",
            "warning" if blank[0] in frozen else "error",
            blank[0].name,
            f"{some(x.name for x in blank)} run in eval mode, with statistics that were never set.",
            "Call train() before the first step, and after each evaluation.",
            "Such a batch norm normalizes nothing.",
        )
    live = [x for x in trace.layers if x in frozen and x.norm_count < np.inf and trace.followed]
    if loaded := [
        x.name for x in live if (w := trace.parameters[x.uses[0].name].written) and w.learned
    ]:
        reason = f"{some(loaded)} are loaded and frozen, but in train mode their statistics change."
        yield Fault.in_code(
            "wrong_mode",
            "warning",
            loaded[0],
            reason,
            "Call eval() on them after train(), if they are to stay as they are.",
        )


def leaks(subject: Subject, trace: Trace) -> Iterator[Fault]:
    """A model may refuse a changed batch, and then there is no evidence."""
    # People check a model with its inputs for labels, which says nothing of their training.
    shifts = [x.shift for x in trace.comparisons if x.shift and (trace.real or x.shift.by == 1)]
    if trace.overflowed:
        return
    with suppress(InputError):
        if trace.reordered and (mixed := list(_mixed_examples(subject, trace))):
            yield from mixed
            return
    with suppress(InputError):
        if shifts:
            yield from _seen_ahead(subject, trace, min(shifts, key=lambda shift: shift.by != 1))


class _Probe:
    """Tells which values of a pass change when one input does."""

    def __init__(self, subject: Subject, trace: Trace, index: int, values: Array) -> None:
        self._subject, self._index = subject, index
        self._rounding = _ROUNDING.get(trace.dtype, 1e-4)
        before = subject.probe(index, values)
        weighted = {layer.name for layer in trace.layers if layer.uses}
        # What follows the last parameters is the loss, where examples and positions may meet.
        last = max((i for i, (name, _) in enumerate(before) if name in weighted), default=None)
        if last is None:
            raise InputError("no module has the weights")
        self._before = before[: last + 1]
        self.last, self.output = before[last]

    def differ(self, one: Array, other: Array) -> Array:
        return np.asarray(abs(one - other) > self._rounding * np.sqrt(np.square(one).mean()))

    def change(self, values: Array) -> "_Change":
        after = self._subject.probe(self._index, values)[: len(self._before)]
        if [x.shape for _, x in after[-1:]] != [self.output.shape]:
            raise InputError("the pass has changed")
        shares = [
            (name, float(self.differ(old, new).mean()))
            for (name, old), (_, new) in zip(self._before, after, strict=False)
            if old.shape == new.shape and old.ndim > 1
        ]
        at_end = [share for name, share in shares if name == self.last]
        return _Change(shares, sum(at_end) / max(1, len(at_end)), after[-1][1])


class _Change(NamedTuple):
    shares: list[tuple[str, float]]
    """The share of each module's values that changed."""
    at_end: float
    output: Array

    def source(self, limit: float) -> str:
        """The first module at which more changed than the input alone explains."""
        return next(name for name, share in self.shares if name and share > limit)


def _mixed_examples(subject: Subject, trace: Trace) -> Iterator[Fault]:
    """Along one of the first two axes, the examples must be independent and interchangeable."""
    values = subject.input(0)
    sequences = values.ndim > 2 or values.dtype.kind in "iu"
    if values.ndim < 2 or len(values) < 2 or (values.ndim == 3 and values.shape[1] == 1):
        return
    probe = _Probe(subject, trace, 0, values)

    def copied(axis: int) -> tuple[_Change, float]:
        """With the second example in the first one's place too, and the most that may change."""
        changed = values.copy()
        changed.swapaxes(0, axis)[0] = values.swapaxes(0, axis)[1]
        return probe.change(changed), min(0.75, 3 / values.shape[axis])

    change, limit = copied(0)
    if change.at_end <= limit:
        return
    name, severity = change.source(limit), "error" if sequences else "warning"
    if sequences and values.shape[1] > 1 and not _examples_come_first(trace, values):
        second, most = copied(1)
        if 0 < second.at_end <= most:  # so the time may come first
            if second.output.size % (values.shape[0] * values.shape[1]):
                return
            rows = second.output.reshape(*values.shape[:2], -1)
            if not probe.differ(rows[:, 0], rows[:, 1]).any():
                return
            severity = "warning"
    yield Fault.in_code(
        "examples_mixed",
        severity,
        name,
        f"In {named(name)}, one example of the batch depends on the others.",
        "Look for a missing batch_first=True, a view in place of a transpose, or a wrong dim.",
        f"A change to 1 of {len(values)} examples changes {percent(change.at_end)} of the outputs.",
    )


def _examples_come_first(trace: Trace, values: Array) -> bool:
    """The targets tell, if each row has one, or if they continue the rows."""
    rows, columns = values.shape[:2]
    # Windows that slide over one text continue each other along both axes.
    slides = np.array_equal(values[1:, :-1], values[:-1, 1:])
    return any(
        (x.shift.axis == 1 and not slides)
        if x.shift
        else x.outputs.shape[0] == rows != columns and x.outputs.shape[1:2] != (columns,)
        for x in trace.comparisons
        if x.outputs.shape
    )


def _seen_ahead(subject: Subject, trace: Trace, shift: Shift) -> Iterator[Fault]:
    """The targets repeat the input, so no output may depend on the input that holds its target."""
    values = subject.input(shift.input)
    try:  # one example is enough, where the model takes it
        probe = _Probe(subject, trace, shift.input, few := values[:1] if shift.axis else values)
    except InputError:
        probe = _Probe(subject, trace, shift.input, few := values)
    changed, length, first = few.copy(), few.shape[shift.axis], shift.position + 1
    later = np.roll(few, 1, shift.axis).swapaxes(0, shift.axis)[first:]
    changed.swapaxes(0, shift.axis)[first:] = later
    change, limit = probe.change(changed), (length - first + 0.5) / length
    causal = change.at_end <= limit
    if shift.by == 1 and not causal and not probe.output.size % (few.shape[0] * few.shape[1]):
        name = change.source(limit)
        yield Fault.in_code(
            "sees_ahead",
            "error" if trace.real else "warning",
            name,
            f"The targets are the next inputs, and in {named(name)} a position sees later ones.",
            "Make it causal: look at its mask, its padding and its direction.",
            "The loss will fall, and the model will only have learned to copy.",
        )
    elif shift.by == 0 or (shift.by != 1 and causal and change.at_end):
        name, site = next((x.name, x.site) for x in trace.comparisons if x.shift is shift)
        what = {0: "the very input that it is given", 2: "the input after the next"}
        yield Fault.in_code(
            "loss_mismatch",
            "error" if causal and shift.by >= 0 else "warning",
            name,
            f"Each position's target is {what.get(shift.by, 'the input before it')}.",
            "To predict the next one, shift the targets by one, once. Some models do that inside.",
            f"The call is at {printable(site)}." if site else "",
        )
