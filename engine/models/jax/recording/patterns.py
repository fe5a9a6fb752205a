"""The functions that a jaxpr holds only as runs of primitives: norms, softmaxes and dropout."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .graph import Node, Value
from .primitives import ADDITIONS, POINTWISE, RESHAPES, SUMS

_PASSING = {*POINTWISE, *RESHAPES, "stop_gradient", "tile"}
_NEAR = 40
"""How many operations may lie between a sum of squares and its root."""


@dataclass
class Norms:
    """A norm divides the signal by the root of a sum over it, or of a stored variance."""

    divisions: dict[Node, bool] = field(default_factory=dict)
    """Where each one is applied to the signal, and whether its statistics are stored ones."""
    statistics: set[Node] = field(default_factory=set)
    """The operations that make its factor and its offset, and are no layers themselves."""

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Norms":
        norms = cls()
        for node in nodes:
            if node.name not in ("rsqrt", "sqrt", "pow") or not node.output.shape:
                continue
            variance = node.inputs[0]
            if variance.signal:
                norms._behind(node)
            elif "state" in variance.sources and not variance.parts:
                norms._ahead(node, [], variance.size)
        return norms

    def _behind(self, root: Node) -> None:
        steps, terms = [root], []
        for step in steps:
            for maker in (x.maker for x in step.inputs if x.signal):
                if maker and maker.name in SUMS:
                    terms.append(maker.inputs[0])
                elif not maker or maker.name not in _PASSING or len(steps) > _NEAR:
                    return
                elif maker not in steps:
                    steps.append(maker)
        squares = [x.maker for x in terms if x.maker and _is_square(x.maker)]
        self._ahead(root, steps + squares, max(x.size for x in terms))

    def _ahead(self, root: Node, behind: list[Node], full: int) -> None:
        steps, divisions = [root], []
        for step in steps:
            for reader in step.output.readers:
                made = {step.output for step in steps}
                signals = [x for x in reader.inputs if x.signal and x not in made]
                if any(x.unmoved().size >= full for x in signals):
                    divisions += [reader] * (reader.name in ("mul", "div"))
                elif reader.name in _PASSING and reader not in steps and len(steps) < _NEAR:
                    steps.append(reader)
        if divisions:
            self.divisions |= dict.fromkeys(divisions, not root.output.signal)
            self.statistics.update(behind, steps)


def _is_square(node: Node) -> bool:
    same = node.name == "mul" and node.inputs[0] is node.inputs[1]
    return same or node.name in ("square", "integer_pow")


@dataclass(frozen=True, eq=False)
class Scores:
    """What a softmax, or the logarithm of one, is taken of."""

    value: Value
    axis: int


def softmax(node: Node) -> Scores | None:
    """Finds exp(x) / sum(exp(x))."""
    return _exponentials(node.inputs[1]) if node.name == "div" else None


def log_sum_exp(node: Node) -> Scores | None:
    return _exponentials(node.inputs[0]) if node.name == "log" else None


def log_softmax(node: Node) -> bool:
    """Finds x − log(sum(exp(x)))."""
    total = node.inputs[1].unmoved().maker if node.name == "sub" else None
    return bool(total and log_sum_exp(total))


def _exponentials(total: Value) -> Scores | None:
    maker = _past(total, {"abs", *ADDITIONS})  # an epsilon, and logsumexp's care for signs
    if not (maker and maker.name == "reduce_sum" and len(maker.params["axes"]) == 1):
        return None
    terms, axis = maker.inputs[0], maker.params["axes"][0]
    power = _past(terms, {"mul", "select_n"})  # a mask
    if not (power and power.name == "exp" and terms.signal and terms.shape[axis] > 1):
        return None
    scores = power.inputs[0]
    if (shift := scores.maker) and shift.name == "sub" and shift.inputs[1].size < scores.size:
        scores = shift.inputs[0]  # before their maximum was taken off
    return Scores(scores, axis) if scores.shape == terms.shape else None


def _past(value: Value, names: set[str]) -> Node | None:
    """The operation that makes a value, looking past one of these."""
    maker = value.unmoved().maker
    if maker and maker.name in names:
        return next((x.unmoved().maker for x in maker.inputs if x.signal and x.real), None)
    return maker


def dropout(node: Node) -> float:
    """The rate, if this is the choice by chance between zero and a value that was scaled up."""
    if node.name != "select_n" or "chance" not in node.inputs[0].sources:
        return 0.0
    scaling = node.inputs[-1].unmoved().maker
    if node.inputs[0].signal or not (scaling and scaling.name == "div"):
        return 0.0
    kept = scaling.inputs[1].constant
    return 1 - kept if kept and kept < 1 else 0.0
