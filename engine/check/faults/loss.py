"""The faults that show in a model's first loss."""

import math
from collections.abc import Collection, Iterator

from ...models.plan import Fault, Fill
from ...models.provenance import LOUD_HEAD_GAIN, Provenance
from ...models.trace import Layer, Trace
from ...models.wiring import Wiring
from ...numbers import short

_WARNING_NATS, _ERROR_NATS = 2.5, 5.0
"""How far a first cross-entropy may lie above ln(classes). Logits of std 1 add a half; at 5 the
right class gets under 1% of an even share."""

_TRAINED_NATS = 25.0
"""A trained head is sure of itself, and where it is wrong that costs ten nats or so."""

_RARE = 0.02
"""A share of positive targets below which a head needs a prior."""
_LEAST_PRIOR = 0.01
"""RetinaNet's. A smaller one leaves a focal loss nothing to learn from the background."""


def not_finite(trace: Trace) -> Iterator[Fault]:
    if trace.loss is not None and not math.isfinite(trace.loss):
        message = f"The loss is {trace.loss}, though every layer is finite. Look at the labels."
        yield Fault(trace.layers[-1].finding("overflow", "error", message, in_code=True))


def confident_head(wiring: Wiring) -> Layer | None:
    """The layer behind a first cross-entropy that is too high, if it is."""
    loss = wiring.trace.cross_entropy
    if not (loss and _WARNING_NATS < loss.excess < math.inf):
        return None
    return wiring.nearest_weights(wiring.trace.layers[loss.layer])


def initial_loss(wiring: Wiring, provenance: Provenance, unscaled_input: str) -> Iterator[Fault]:
    """A trained head is sure with reason, so made-up labels are no evidence against it."""
    loss, head = wiring.trace.cross_entropy, confident_head(wiring)
    weight = head and wiring.trace.weight(head)
    if not (loss and head and weight):
        return
    tensor, std = weight.tensor, head.figures["activation_std"]
    trained = tensor.name in provenance.trained
    if loss.estimated and provenance.may_be_trained(tensor.name):
        return
    if trained and loss.excess < _TRAINED_NATS:
        return
    loud = weight.gain > LOUD_HEAD_GAIN
    if loss.guessed and not (loud or unscaled_input):  # large outputs may be what is wanted
        return
    what = (
        f"{'If the outputs are logits, the' if loss.guessed else 'The'} first cross-entropy is "
        f"{'about ' if loss.estimated else ''}{short(loss.value)}, where a uniform guess among "
        f"{loss.classes:,} classes gives {short(math.log(loss.classes))}. The outputs of {head} "
        f"have std {short(std)}, from weights of std {short(tensor.values.std)} on an input of "
        f"size {short(head.seen_rms)}."
    )
    in_code = "" if loud else unscaled_input
    if loss.excess > 30 * std:
        in_code = "Something after it makes them far larger, so look for a temperature or a factor."
    sure = not trained and (loud or not loss.guessed)
    severity = "error" if sure and loss.excess > _ERROR_NATS else "warning"
    message = f"{what} {in_code or 'Bring the logits to a std below 1.'}"
    finding = head.finding("initial_loss", severity, message, bool(in_code))
    yield Fault(finding, {} if in_code else {tensor.name: None})


def missing_prior(wiring: Wiring, trained: Collection[str]) -> Iterator[Fault]:
    """A binary or focal loss whose rare positives are swamped, as the gradient's signs show."""
    for layer in wiring.trace.layers if wiring.trace.loss is not None else ():
        head = wiring.nearest_weights(layer)
        if not (0 < layer.positives < _RARE and head and head in wiring.heads):
            continue
        prior = max(layer.positives, _LEAST_PRIOR)
        logit = math.log(prior / (1 - prior))
        start = (1 + math.tanh(layer.figures["activation_mean"] / 2)) / 2
        if start > 10 * prior and not any(use.name in trained for use in head.weights):
            message = (
                f"Only {layer.positives:.2%} of the targets are positive, but {head} starts by "
                f"giving each a probability of {start:.2g}, so the negatives swamp the loss. Start "
                f"its bias at {logit:.3g}, the logit of {prior:.2g}."
            )
            changes = {use.name: Fill(logit) for use in head.using("shift")}
            yield Fault(head.finding("initial_loss", "warning", message), changes)
