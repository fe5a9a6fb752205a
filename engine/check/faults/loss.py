"""The faults that show in a model's first loss."""

import math
from collections.abc import Collection, Iterator

from ...diagnosis.decades import WARNING_DECADES
from ...models.plan import Fill
from ...models.provenance import LOUD_HEAD_GAIN, Provenance
from ...models.trace import Layer, Trace
from ...models.wiring import Wiring
from ...numbers import decades, short
from ...results.findings import Cause
from .fault import Fault

_WARNING_NATS, _ERROR_NATS = 2.5, 10.0
"""How far a first cross-entropy may lie above ln(classes). Logits of std 1 add a half. Below 10,
most models make up for it in their first steps."""

_TRAINED_NATS = 25.0
"""A trained head is sure of itself, and where it is wrong that costs ten nats or so."""

_MOST_NATS_PER_STD = 30.0
"""Logits of std s cost a few times s. Far more means that the loss gets larger ones."""

_RARE = 0.02
"""A share of positive targets below which a head needs a prior."""
_LEAST_PRIOR = 0.01
"""RetinaNet's. A smaller one leaves a focal loss nothing to learn from the background."""


def not_finite(trace: Trace) -> Iterator[Fault]:
    if trace.loss is not None and not math.isfinite(trace.loss):
        cause = Cause(
            "Every layer is finite, and the loss is not.", "Look at the labels.", in_code=True
        )
        yield Fault(trace.layers[-1].finding("overflow", "error", f"It is {trace.loss}.", cause))


def confident_head(wiring: Wiring) -> Layer | None:
    """The layer behind a first cross-entropy that is too high, if it is."""
    loss = wiring.trace.cross_entropy
    if not (loss and _WARNING_NATS < loss.excess < math.inf):
        return None
    return wiring.nearest_weights(wiring.trace.layers[loss.layer])


def initial_loss(
    wiring: Wiring, provenance: Provenance, unscaled_input: Cause | None
) -> Iterator[Fault]:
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
    effect = (
        f"{'If the outputs are logits, the' if loss.guessed else 'The'} first cross-entropy is "
        f"{'about ' if loss.estimated else ''}{short(loss.value)}, where a uniform guess among "
        f"{loss.classes:,} classes gives {short(math.log(loss.classes))}."
    )
    cause = Cause(
        f"The outputs of {head} are too large, so the model starts out sure of wrong answers.",
        "Bring them to a std below 1.",
        f"They have a std of {short(std)}, from weights of std {short(tensor.values.std)} on an "
        f"input of size {short(head.seen_rms)}.",
        tensor.name,
    )
    if loss.excess > _MOST_NATS_PER_STD * std:
        reason = f"Something after {head} makes its outputs far larger."
        cause = Cause(reason, "Look for a temperature or a factor.", cause.evidence, in_code=True)
    elif unscaled_input and not loud:
        cause = unscaled_input
    sure = not trained and (loud or not loss.guessed)
    severity = "error" if sure and loss.excess > _ERROR_NATS else "warning"
    finding = head.finding("initial_loss", severity, effect, cause)
    yield Fault(finding, {} if cause.in_code else {tensor.name: None})


def missing_prior(wiring: Wiring, trained: Collection[str]) -> Iterator[Fault]:
    """A binary or focal loss whose rare positives are swamped, as the gradient's signs show."""
    for layer in wiring.trace.layers if wiring.trace.loss is not None else ():
        head = wiring.nearest_weights(layer)
        if not (0 < layer.positives < _RARE and head and head in wiring.heads):
            continue
        prior = max(layer.positives, _LEAST_PRIOR)
        logit = math.log(prior / (1 - prior))
        start = (1 + math.tanh(layer.figures["activation_mean"] / 2)) / 2
        if decades(start, prior) > WARNING_DECADES and not any(
            use.name in trained for use in head.weights
        ):
            cause = Cause(
                f"Only {layer.positives:.2%} of the targets are positive, and {head} has no bias "
                "for that.",
                f"Start its bias at {logit:.3g}, the logit of {prior:.2g}.",
            )
            effect = f"It gives each a probability of {start:.2g}, so the negatives swamp the loss."
            changes = {use.name: Fill(logit) for use in head.using("shift")}
            yield Fault(head.finding("initial_loss", "warning", effect, cause), changes)
