"""What a fix may change. It never costs a model what it may have learned."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...models.plan import Change, Draw, Fill, Patch, Rows, Scale
from ...names import module_of
from ...weights.signs import is_lost
from ...weights.tensors import garbage
from ..examination import Examination
from ..faults.loss import confident_head

_ROUNDING = {"float16": 0.01, "bfloat16": 0.05}
"""How far rounding alone may turn the outputs of a model that was only rescaled."""
_OF_THE_GRADIENT = {"no_gradient"} | {
    f"gradient_{what}" for what in ("vanishing", "exploding", "underflow", "overflow")
}


class Permits:
    def __init__(self, before: Examination, kept: Collection[str], wary: bool = False) -> None:
        """`kept` are the tensors that are frozen, or that the user wants kept.

        A `wary` fix also guards the weights that are fresh only for lack of a sign.
        """
        self._before, self._kept, self._trace = before, kept, before.trace
        self._guarded = before.provenance.unproven if wary else before.provenance.protected
        self._tensors = {x.name: x for x in self._trace.buffers} | {
            name: parameter.tensor for name, parameter in self._trace.parameters.items()
        }
        self.withheld: dict[str, None] = {}
        """The tensors that a fix was to change, and that may hold something learned."""

    def allowed(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """The changes that lose nothing, and in the place of others any that only rescale."""
        found: dict[str, Change] = {}
        for name, change in changes.items():
            values = self._tensors[name].values
            if name in self._kept or (values.constant and change == Fill(values.low)):
                continue
            if self._loses_nothing(name, change):
                found.setdefault(name, change)
            else:
                found |= self._rescaling(name, change)
                self.withheld[name] = None
        return found

    def keep_answers(self, changes: Mapping[str, Change], after: Examination) -> bool:
        """Whether a model that was rescaled on trust gives the same outputs, but for a factor."""
        if all(self._loses_nothing(name, change) for name, change in changes.items()):
            return True
        trace, loss = self._trace, self._trace.cross_entropy
        return len(after.trace.layers) == len(trace.layers) and all(
            _distance(trace.layers[index].sample, after.trace.layers[index].sample)
            < _ROUNDING.get(trace.dtype, 1e-3)
            for index in ([loss.layer] if loss else trace.outputs)
        )

    def trusts(self, changes: Collection[str]) -> bool:
        """Whether a plan rests on nothing but the lack of a sign."""
        return not (self._guarded or self._before.provenance.unproven.isdisjoint(changes))

    def _loses_nothing(self, name: str, change: Change) -> bool:
        tensor, parameter = self._tensors[name], self._trace.parameters.get(name)
        if is_lost(tensor) or (isinstance(change, Patch) and garbage(tensor, masks=False)):
            return True
        if not parameter:  # running statistics go with their norm's parameters
            own = [n for n in self._trace.parameters if module_of(n) == module_of(name)]
            safe = all(n not in self._guarded or is_lost(self._tensors[n]) for n in own)
            return safe if own else not self._before.provenance.protected
        if isinstance(change, Rows) and change.start >= parameter.learned_rows.stop:
            return True
        return name not in self._guarded

    def _rescaling(self, name: str, change: Change) -> dict[str, Change]:
        """A head scales its logits, and a ReLU net without biases scales as a whole."""
        tensor, head = self._tensors[name], confident_head(self._before.wiring)
        if not (isinstance(change, Draw | Scale) and tensor.drawn):
            return {}
        if head and name in [use.name for use in head.weights]:
            scale = Scale(change.std / tensor.values.std) if isinstance(change, Draw) else change
            own = [use.name for use in head.uses if not self._tensors[use.name].values.zero]
            return {} if any(n in self._kept for n in own) else dict.fromkeys(own, scale)
        if name not in self._before.provenance.unproven:
            return {}
        return {name: replace(change, rescaled=True) if isinstance(change, Draw) else change}


def passes_for_fresh(examination: Examination) -> bool:
    """Whether a model without a sign may be redrawn.

    Large weights hide training, unless there are biases and its gradient is too broken to learn by.
    """
    biased = any(not x.tensor.matrix for x in examination.trace.parameters.values())
    errors = (finding.code for finding in examination.findings if finding.severity == "error")
    return not examination.provenance.why or (biased and not _OF_THE_GRADIENT.isdisjoint(errors))


def how_to_redraw(examination: Examination) -> str:
    """How to get a fix that has been withheld."""
    declare = "name it with --fresh (in Python, fresh=; '*' is everything)"
    if any(parameter.written for parameter in examination.trace.parameters.values()):
        return f"To start a parameter afresh all the same, {declare}."
    return f"If a parameter is fresh, {declare}, or check a function that builds the PyTorch model."


@np.errstate(all="ignore")
def _distance(one: Array, other: Array) -> float:
    """Between the directions of two vectors. One that is zero or not finite holds no answer."""
    one, other = (x / np.linalg.norm(x) for x in (one.astype(float), other.astype(float)))
    return float(np.linalg.norm(one - other)) if np.isfinite(one).all() else 0.0
