"""Which of a model's parameters are fresh, and which hold something that was learned.

The ledger of a build knows. For the rest there are only the values, and they answer two questions
with opposite care. It takes strong evidence of training to soften a finding, and any sign of it
keeps a fix away.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..errors import printable
from ..names import module_of, named
from ..weights.signs import is_lost, shows_no_training, signs_of_training, untouched
from ..weights.tensors import mostly_trained
from .trace import Layer, Parameter, Trace

LOUD_HEAD_GAIN = 2.0
"""No usual scheme draws a head this large."""

_TRAINED_HEAD_GAIN = 6.0
"""Training seldom makes one this large, and then leaves signs in it."""

_HIDING_GAIN = 1.1
"""Just above LeCun's. Weights from this size on can learn a task while they hardly change."""

_TELLING = 200
"""Fewer values than this fit some scheme by chance."""

_MANY_UPDATES = 50
"""Initializers change a tensor in place a few times, and an optimizer at every step."""


@dataclass(frozen=True)
class Provenance:
    trained: frozenset[str] = frozenset()
    """The parameters whose scale training has set, so that only a gross fault counts."""
    protected: frozenset[str] = frozenset()
    """Those that may hold something learned, or that what was learned rests on."""
    unproven: frozenset[str] = frozenset()
    """Those of a model that shows no sign of training, and might show none if it had been."""
    new: frozenset[str] = frozenset()
    """Among either of those, the layers that look as they were drawn."""
    why: str = ""
    """Why a redraw of the protected or the unproven ones is a risk, as a clause; else empty."""

    @classmethod
    def of(cls, trace: Trace, declared: Collection[str] = ()) -> "Provenance":
        """`declared` are the parameters that the user says are fresh."""
        rest = {
            name: parameter
            for name, parameter in trace.parameters.items()
            if name not in declared and (not parameter.written or parameter.written.learned)
        }
        signs = _signs(rest)
        new = _new(trace, rest, signs)
        known = {n: p.written for n, p in rest.items() if p.written and p.written.origin}
        learned = {name: x for name, x in known.items() if x.origin in ("loaded", "trained")}
        trained = _evidently_trained(trace, rest, signs, new)
        new -= {name for name in learned if not _is_blank(rest[name])}
        # What was loaded and shows no sign may have been saved before any step.
        moved = bool(signs.keys() & learned)
        trained |= {name for name, x in learned.items() if moved or x.origin == "trained"} - new
        reasons = [
            *(f"{named(n)} was {x.origin} at {printable(x.site)}" for n, x in learned.items()),
            *(f"{named(name)} may be trained, as {sign}" for name, sign in signs.items()),
            *(f"the first loss shows that {named(name)} is trained" for name in sorted(trained)),
            *(f"other weights were trained on top of {named(name)}" for name in known),
        ]
        if reasons:
            return cls(
                frozenset(trained), frozenset(rest), new=frozenset(new - trained), why=reasons[0]
            )
        if shows_no_training([p.tensor for p in rest.values() if p.trainable]):
            return cls()
        blind = any(p.tensor.matrix and p.gain > _HIDING_GAIN for p in rest.values())
        why = "weights this large can be trained and show no sign of it"
        return cls(new=frozenset(new), unproven=frozenset(rest), why=why if blind else "")

    def may_be_trained(self, name: str) -> bool:
        return name not in self.new and (name in self.protected or name in self.unproven)


def _signs(parameters: Mapping[str, Parameter]) -> dict[str, str]:
    signs = signs_of_training([parameter.tensor for parameter in parameters.values()])
    updated = {name: p.updates for name, p in parameters.items() if p.updates > _MANY_UPDATES}
    # A module that was trained and then started again keeps its count, and `sparse_` runs it up.
    again = {module_of(n) for n in updated if untouched(parameters[n].tensor)}
    again |= {module_of(n) for n in updated if parameters[n].tensor.values.zeros > updated[n]}
    counts = {n: count for n, count in updated.items() if module_of(n) not in again}
    return {n: f"it has been updated {count:,} times" for n, count in counts.items()} | signs


def _evidently_trained(
    trace: Trace, parameters: Mapping[str, Parameter], signs: Collection[str], new: set[str]
) -> set[str]:
    """In a model that is evidently trained, all but the layers that are plainly new."""
    modules = defaultdict(list)
    for name in parameters:
        modules[module_of(name)].append(name)
    # One sign may be an unusual start, but not one in both a layer's weight and its bias.
    pairs = [names for names in modules.values() if len(names) > 1]
    moved = [names for names in pairs if all(name in signs for name in names)]
    norms = [names for names in pairs if not any(parameters[n].tensor.matrix for n in names)]
    matrices = [name for name, parameter in parameters.items() if parameter.tensor.matrix]
    # A low loss is not enough: a tied head that is to give back its input has one from the start.
    loss, old = trace.cross_entropy, sum(name not in new for name in matrices)
    skilled = loss and not loss.estimated and loss.value < 0.6 * math.log(loss.classes) - 0.2
    if (
        (skilled and 2 * old > len(matrices))
        or 2 * len(moved) > len(pairs)
        or 2 * sum(names in moved for names in norms) > len(norms)
        or mostly_trained(parameter.tensor for parameter in parameters.values())
    ):
        return parameters.keys() - new
    uneven = {name for name in matrices if parameters[name].tensor.trained}
    return uneven.union(*moved) - new


def _is_blank(parameter: Parameter) -> bool:
    tensor = parameter.tensor
    return (tensor.values.constant and tensor.values.size > 1) or tensor.repeats or is_lost(tensor)


def _new(trace: Trace, parameters: Mapping[str, Parameter], signs: Collection[str]) -> set[str]:
    """Blank parameters, and the layers without a sign that have a known scheme's weights."""
    new = {name for name, parameter in parameters.items() if _is_blank(parameter)}
    for layer in trace.layers:
        weights = [trace.parameters[use.name] for use in layer.weights]
        drawn = all(_is_blank(weight) or _looks_drawn(trace, layer, weight) for weight in weights)
        if weights and drawn and not any(use.name in signs for use in layer.uses):
            new |= {use.name for use in layer.uses}
    return new & parameters.keys()


def _looks_drawn(trace: Trace, layer: Layer, weight: Parameter) -> bool:
    """Whether it fits a scheme by more than chance, or is a head too loud to have been trained."""
    biases = [trace.values(use.name) for use in layer.using("shift")]
    if weight.tensor.schemes and (biases or weight.tensor.values.size > _TELLING):
        return True
    head = trace.cross_entropy and trace.cross_entropy.layer == layer.index
    unmoved = biases and all(bias.constant for bias in biases)
    return bool(head and weight.gain > (LOUD_HEAD_GAIN if unmoved else _TRAINED_HEAD_GAIN))
