"""Which of a model's parameters are fresh, and which hold something that was learned.

The ledger of a build knows. For the rest there are only the values, and they answer two questions
with opposite care. It takes strong evidence of training to soften a finding, and any sign of it
keeps a fix away.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import chain

from ..errors import printable
from ..names import module_of, named
from ..weights.signs import (
    is_lost,
    shows_no_training,
    signs_in_vectors,
    signs_of_training,
    untouched,
)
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

_SKILLED, _LUCK = 0.6, 0.2
"""The share of a uniform guess's loss below which a model has learned, and the nats by which one
batch may be lucky."""

_MANY_UPDATES = 50
"""Initializers change a tensor in place a few times, and an optimizer at every step."""


class Provenance:
    """Each answer is worked out when it is first asked for, since only a fix needs them all."""

    def __init__(self, trace: Trace, declared: Collection[str] = ()) -> None:
        """`declared` are the parameters that the user says are fresh."""
        self._trace = trace
        self._rest = {
            name: parameter
            for name, parameter in trace.parameters.items()
            if name not in declared and (not parameter.written or parameter.written.learned)
        }
        self._known = {n: x for n, p in self._rest.items() if (x := p.written) and x.origin}
        self._learned = {n: x for n, x in self._known.items() if x.origin in ("loaded", "trained")}

    @cached_property
    def trained(self) -> frozenset[str]:
        """The parameters whose scale training has set, so that only a gross fault counts."""
        if not (self._learned or _may_be_evident(self._trace, self._rest)):
            return frozenset()
        trained = _evidently_trained(self._trace, self._rest, self._signs, self._as_drawn)
        # What was loaded and shows no sign may have been saved before any step.
        moved = bool(self._signs.keys() & self._learned)
        learned = (name for name, x in self._learned.items() if moved or x.origin == "trained")
        return frozenset(trained.union(name for name in learned if not _is_blank(self._rest[name])))

    @cached_property
    def protected(self) -> frozenset[str]:
        """Those that may hold something learned, or that what was learned rests on."""
        return frozenset(self._rest if self._evidence else ())

    @cached_property
    def unproven(self) -> frozenset[str]:
        """Those of a model that shows no sign of training, and might show none if it had been."""
        trainable = [parameter.tensor for parameter in self._rest.values() if parameter.trainable]
        return frozenset(() if self._evidence or shows_no_training(trainable) else self._rest)

    @cached_property
    def why(self) -> str:
        """Why a redraw of the protected or the unproven ones is a risk, as a clause; else empty."""
        unproven = (self._rest[name] for name in self.unproven)
        if any(p.tensor.matrix and p.gain > _HIDING_GAIN for p in unproven):
            return "weights this large can be trained and show no sign of it"
        return self._evidence

    @cached_property
    def _evidence(self) -> str:
        reasons = chain(
            (f"{named(n)} was {x.origin} at {printable(x.site)}" for n, x in self._learned.items()),
            (f"{named(name)} may be trained, as {sign}" for name, sign in self._signs.items()),
            (
                f"the first loss shows that {named(name)} is trained"
                for name in sorted(self.trained)
            ),
            (f"other weights were trained on top of {named(name)}" for name in self._known),
        )
        return next(reasons, "")

    @cached_property
    def _signs(self) -> dict[str, str]:
        return _signs(self._rest)

    @cached_property
    def _as_drawn(self) -> set[str]:
        return _new(self._trace, self._rest, self._signs)

    def may_be_trained(self, name: str) -> bool:
        if name not in self.protected and name not in self.unproven:
            return False
        loaded = name in self._learned and not _is_blank(self._rest[name])
        return loaded or name in self.trained or name not in self._as_drawn


def _may_be_evident(trace: Trace, parameters: Mapping[str, Parameter]) -> bool:
    """Whether `_evidently_trained` could find any, going by the tests that cost little."""
    tensors = [parameter.tensor for parameter in parameters.values()]
    vectors = {module_of(tensor.name) for tensor in tensors if not tensor.matrix}
    bare = Counter(module_of(x.name) for x in tensors if module_of(x.name) not in vectors)
    return (
        _is_skilled(trace)
        or max(bare.values(), default=0) > 1
        or any(p.tensor.trained or p.updates > _MANY_UPDATES for p in parameters.values())
        or any(signs_in_vectors(tensors).values())
    )


def _is_skilled(trace: Trace) -> bool:
    loss = trace.cross_entropy
    return bool(
        loss and not loss.estimated and loss.value < _SKILLED * math.log(loss.classes) - _LUCK
    )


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
    old = sum(name not in new for name in matrices)
    if (
        (_is_skilled(trace) and 2 * old > len(matrices))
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
