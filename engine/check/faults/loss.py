"""The faults that show in a model's first loss."""

import math
from collections.abc import Collection, Iterator

from ...diagnosis.decades import WARNING_DECADES
from ...models.plan import Fill, Scale
from ...models.provenance import LOUD_HEAD_GAIN, Provenance
from ...models.trace import Layer, Trace
from ...models.wiring import Wiring
from ...names import named
from ...numbers import decades, short
from ...results.findings import Cause
from .fault import Changes, Fault

_WARNING_NATS, _ERROR_NATS = 2.5, 10.0
"""How far a first cross-entropy may lie above ln(classes). Logits of std 1 add a half. Below 10,
most models make up for it in their first steps."""

_TRAINED_NATS = 25.0
"""A trained head is sure of itself, and where it is wrong that costs ten nats or so."""

_MOST_NATS_PER_STD = 30.0
"""Logits of std s cost a few times s. Far more means that the loss gets larger ones."""

_KNOWING, _LUCK = 0.6, 0.2
"""The share of the best blind guess's loss below which a model knows something, and the nats by
which one batch may be lucky."""

_LOUD_EXPONENT = 9.0
"""Its exponential is about 10,000."""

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
    if not (loss and head and weight) or any(loud_exponents(wiring, provenance.trained)):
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


def known_answers(wiring: Wiring, provenance: Provenance) -> Iterator[Fault]:
    """A first loss that only a trained model could have, in one that the ledger shows fresh."""
    trace, loss = wiring.trace, wiring.trace.cross_entropy
    fresh = all(p.written and not p.written.learned for p in trace.parameters.values())
    # Similarities between two views of an example are high from the start.
    scored = loss and trace.layers[loss.layer].width == loss.classes
    if (
        loss
        and scored
        and fresh
        and not provenance.trained
        and loss.value < _KNOWING * loss.blind - _LUCK
    ):
        cause = Cause(
            "The model knows the answers before it has learned anything.",
            "Look for a way by which the targets reach its input.",
            in_code=True,
        )
        effect = (
            f"The first cross-entropy is {short(loss.value)}, where no guess that ignores the "
            f"input gets below {short(loss.blind)}."
        )
        yield Fault(trace.layers[loss.layer].finding("initial_loss", "warning", effect, cause))


def loud_exponents(wiring: Wiring, trained: Collection[str]) -> Iterator[Fault]:
    """A variance or a temperature that is kept as its logarithm, and starts far too large."""
    trace, layers = wiring.trace, {layer.name: layer for layer in wiring.trace.layers}
    for name, peak in trace.exponents.items():
        source = wiring.nearest_weights(layers[name]) if name in layers else None
        weight = trace.weight(source) if source else trace.parameters.get(name)
        if not (weight and _LOUD_EXPONENT < peak < math.inf) or weight.tensor.name in trained:
            continue
        blamed, remedy, change = weight.tensor.name, "Start it near zero.", Scale(1 / peak)
        changes: Changes = {blamed: change}
        if not source and weight.tensor.values.constant:
            remedy = f"If {short(peak)} is the value that you want, start it at the logarithm."
            changes = {blamed: Fill(math.log(peak))}
        cause = Cause(
            f"{named(name)} goes into an exponential, and is too large.", remedy, blamed=blamed
        )
        effect = f"It reaches {short(peak)}, which becomes {short(math.exp(min(peak, 700)))}."
        sure = trace.cross_entropy and trace.cross_entropy.excess > _ERROR_NATS
        yield Fault.of("loud_exponent", "error" if sure else "warning", effect, cause, changes)
