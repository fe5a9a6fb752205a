"""Does information flow as meant? What one pass shows of that; `leaks.py` takes more."""

from collections.abc import Iterator

import numpy as np

from ...diagnosis.symptoms import COLLAPSED
from ...models.trace import Layer, Trace
from ...models.wiring import Wiring
from ...names import some
from .fault import Fault

_STEADY = 0.02
"""The share of its size by which an input must vary between examples."""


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
    if trace.real:
        yield from _constant_input(trace, first)


def _constant_input(trace: Trace, first: Layer) -> Iterator[Fault]:
    # Zeros may be a buffer to fill, and are an underflow if not. The model may also scale its
    # input itself, which shows behind the first weights unless their bias hides it.
    telling = [trace.layers[0]] if trace.layers[0].figures["activation_rms"] else []
    bias = max((trace.values(use.name).rms for use in first.using("shift")), default=0)
    if bias < first.figures["activation_rms"] / 2:
        telling.append(first)
    if steady := [x for x in telling if x.size > x.width and _variation(x) < _STEADY]:
        yield Fault.in_code(
            "constant_input",
            "warning",
            steady[0].name,
            f"At {steady[0]} the examples of the batch are all but the same.",
            "Look at how they are picked and scaled, and standardize them.",
            f"They differ by {_variation(steady[0]):.2%} of their size.",
        )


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
