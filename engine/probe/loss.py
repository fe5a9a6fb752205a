"""The findings that come from a model's first loss."""

import math
from collections.abc import Iterator

from ..numbers import short
from ..results.findings import Finding
from .trace import Layer
from .wiring import Wiring

_LOSS_WARNING, _LOSS_ERROR = 2.5, 5.0
"""Nats above ln(classes). Logits of std 1 add a half; at 5 the right class gets under 1% of an
even share."""


def confident_head(wiring: Wiring) -> Layer | None:
    """The layer behind a first cross-entropy that is too high, if it is."""
    loss = wiring.trace.cross_entropy
    if not (loss and _LOSS_WARNING < loss.excess < math.inf):
        return None
    logits = wiring.trace.layers[loss.layer]
    return next((each for each in (logits, *wiring.behind(logits)) if each.using("matrix")), logits)


def findings(wiring: Wiring, broken: bool) -> Iterator[Finding]:
    """`broken` says that the passes have an error, which explains a loss that is not finite."""
    trace = wiring.trace
    if not (broken or trace.loss is None or math.isfinite(trace.loss)):
        message = f"The loss is {trace.loss}, though every layer is finite. Look at the labels."
        yield trace.layers[-1].finding("overflow", "error", message)
    loss, head = wiring.trace.cross_entropy, confident_head(wiring)
    if not (loss and head):
        return
    message = (
        f"The first cross-entropy is {'about ' if loss.estimated else ''}{short(loss.value)}, "
        f"where a uniform guess among {loss.classes:,} classes gives "
        f"{short(math.log(loss.classes))}: the logits of {head} have std "
        f"{short(head.figures['activation_std'])}"
    )
    if weight := wiring.trace.weight(head):
        message += (
            f", from weights of std {short(weight.tensor.values.std)} on an input of size "
            f"{short(head.seen_rms)}"
        )
    severity = "error" if loss.excess > _LOSS_ERROR else "warning"
    yield head.finding("initial_loss", severity, f"{message}. Bring the logits' std below 1.")
