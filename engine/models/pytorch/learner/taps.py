"""A pass as `scale` follows it: the calls that apply parameters, and attention."""

import math
import re
from collections import Counter
from collections.abc import Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...common.lapses import Lapses
from ...common.nonlinearities import centred, score_rows
from ...trace import Use
from ...updates import Movement, Scaled, UpdateLog, followed
from .. import functions
from ..recording.flow import ByTensor, Invocation, Origin
from ..recording.follower import Follower, Frame
from ..recording.softmaxes import Softmaxes
from ..recording.uses import uses_of
from ..values import array_of, measurable, storage_of, tensors_in

_FACTORS = {"mul": 1, "rmul": 1, "imul": 1, "multiply": 1, "div": -1, "truediv": -1, "itruediv": -1}
_LINEAR = {
    *functions.COPIES,
    *functions.ADDITIONS,
    *("mul", "sub", "neg", "reshape", "flatten", "getitem", "cat", "stack", "repeat_interleave"),
    *("mean", "dropout", "masked_fill", "where"),
}
"""The functions that hand on a constant factor, as views do."""
_ATTENTION = "scaled_dot_product_attention"
_FUSED = ("multi_head", *functions.RECURRENT)
"""The functions that apply several matrices in one call, and may drop values out as they do."""

Given = list[Tensor | None]
"""A call's operands before the first step. None stands for one that is made of parameters."""


def rms(tensor: Tensor) -> float:
    value = float(torch.linalg.vector_norm(tensor)) / math.sqrt(tensor.numel())
    return value if math.isfinite(value) else math.inf


def _wide(tensor: Tensor, copy: bool = False) -> Tensor:
    return tensor.detach().to(torch.promote_types(tensor.dtype, torch.float32), copy=copy)


class Taps(Follower):
    """One pass. It shows the log each call that applies parameters, and attention's logits."""

    def __init__(
        self,
        model: nn.Module,
        lapses: Lapses,
        log: UpdateLog,
        memory: dict[Hashable, Given],
        learning: set[str],
    ) -> None:
        """`learning` names the parameters that have had a gradient."""
        super().__init__(model, lapses)
        self._log, self._memory, self._learning = log, memory, learning
        self._calls: Counter[Hashable] = Counter()
        self._softmaxes = Softmaxes()
        self._scaled: ByTensor[Scaled] = ByTensor()
        self._named_by: list[tuple[Movement, Frame]] = []

    def _before(self, call: Invocation) -> None:
        _fix_dropout(call.name)

    def _after(self, call: Invocation) -> None:
        if not (call.results and measurable(call.result)):
            return
        uses = list(uses_of(call, self.flow.parameters))
        if not self._log.step:
            self._follow(call, uses)
        if call.origin.signal and (found := self._softmaxes.scores(call)) and found[1]:
            self._logits(call, *found)
        if call.result.ndim and not all(map(self._is_bias, uses)):
            self._apply(call, uses)
        for other in call.results[1:]:  # the pieces of a split
            self._scaled[other] = self._scaled.get(call.result)

    def _is_bias(self, use: Use) -> bool:
        """A bias is part of the layer before it, where a table of positions is a layer."""
        table = use.direct and self.flow.parameters[use.name].ndim > 1
        return use.role == "shift" and (use.name.endswith("bias") or not table)

    def _key(self, *parts: Hashable) -> Hashable:
        self._calls[parts] += 1
        return *parts, self._calls[parts]

    def _apply(self, call: Invocation, uses: list[Use]) -> None:
        key = self._key(call.label, *(use.name for use in uses))
        if any(use.role in ("matrix", "table") for use in uses):  # a layer of the flow begins here
            self.flow.latest += 1
            for result in call.results:
                self.flow[result] = Origin(frozenset({self.flow.latest}), call.origin.signal)
        if self._log.step:
            learns = any(use.name in self._learning for use in uses)
            own = partial(_again, call, self._memory.get(key, []))
            self._log.see(key, _wide(call.result), own, learns)
            return
        use = next((use for use in uses if use.role in ("matrix", "table")), uses[0])
        operation = "table" if use.role == "shift" else use.role
        fused = call.name.startswith(_FUSED)
        movement = Movement(
            (fused and call.module) or re.sub(r"\.(weight|kernel)$", "", use.name), operation
        )
        if operation == "matrix":
            fan_out = self.flow.parameters[use.name].numel() / use.fan_in
            movement.fan_in, movement.fan_out = use.fan_in, fan_out
            movement.seen = rms(_wide(next(iter(call.signals), call.operands[0])))
        pairs = zip(call.operands, call.origins, strict=True)
        self._memory[key] = [None if o.parameters else x.detach().clone() for x, o in pairs]
        self._log.start(key, movement, _wide(call.result, copy=True))
        self._scaled[call.result] = Scaled(movement)
        if self.frame.leaf:
            self._named_by.append((movement, self.frame))

    def _logits(self, call: Invocation, scores: Tensor, terms: int) -> None:
        key, logits = self._key(call.label), torch.from_numpy(centred(array_of(score_rows(scores))))
        if self._log.step:
            self._log.see(key, logits)
            return
        known = [scaled for tensor in call.operands[:2] if (scaled := self._scaled.get(tensor))]
        found = known[0] if known else None
        if call.name == _ATTENTION:
            found = followed("product", known, 2, call.kwargs.get("scale") or terms**-0.5)
        factor = found.factor if found and not call.name.startswith(_FUSED) else terms**-0.5
        name = f"{call.module}.logits".lstrip(".")
        self._log.start(key, Movement(name, "attention", terms, multiplier=factor), logits)

    def _follow(self, call: Invocation, uses: list[Use]) -> None:
        known = [scaled for tensor in call.operands if (scaled := self._scaled.get(tensor))]
        name, signals, kind, factor = call.name, len(call.signals), "other", 1.0
        view = bool(call.operands) and storage_of(call.result) == storage_of(call.operands[0])
        by_hand = name == "exp" and any(s.movement is None for s in known)  # a softmax's first step
        if any(use.role == "matrix" for use in uses) or name == _ATTENTION:
            kind = "matrix"
        elif name in functions.PRODUCTS and signals > 1:
            kind = "product"
        elif name in _FACTORS and (constant := _constant(call)):
            kind, factor = "linear", constant ** _FACTORS[name]
        elif name in _LINEAR or by_hand or (view and name not in functions.ACTIVATIONS):
            kind = "linear"
        self._scaled[call.result] = followed(kind, known, signals, factor)

    def finish(self, output: Tensor) -> None:
        """Takes the model's first output, which is a layer of its own unless a layer made it."""
        if self._log.step:
            self._log.see("output", _wide(output))
            return
        # A module with one set of parameters gives its own name, which tells tied weights apart.
        calls = Counter(frame for _, frame in self._named_by)
        for movement, frame in self._named_by:
            movement.name = frame.name if calls[frame] == 1 else movement.name
        if (scaled := self._scaled.get(output)) and scaled.movement:
            scaled.settle()
        elif output.ndim and measurable(output):
            self._log.start("output", Movement("output", "output"), _wide(output, copy=True))


def _constant(call: Invocation) -> float | None:
    """The number that a call multiplies or divides its first operand by, if that is all it does."""
    other = call.argument(1, "other")
    if isinstance(other, Tensor) and len(call.operands) == 2:
        pairs = zip(call.operands, call.origins, strict=True)
        fixed = (x for x, origin in pairs if not (origin.signal or origin.parameters))
        other = next((float(x) for x in fixed if x.numel() == 1), None)
    return other if isinstance(other, int | float) else None


def _fix_dropout(name: str) -> None:
    """A call that is made twice must drop the same values."""
    if name.startswith(_FUSED):
        torch.manual_seed(0)


def _again(call: Invocation, given: Given) -> Tensor:
    """The call's result with the parameters of now, on the inputs from before the first step."""
    pairs = zip(call.operands, given, strict=True)
    former = {id(tensor): before.clone() for tensor, before in pairs if before is not None}

    def swapped(value: Any) -> Any:
        if isinstance(value, list | tuple) and tensors_in(value):
            return type(value)(map(swapped, value))
        return former.get(id(value), value)

    _fix_dropout(call.name)
    with torch.no_grad():
        kwargs = {key: swapped(value) for key, value in call.kwargs.items()}
        return _wide(tensors_in(call.function(*map(swapped, call.args), **kwargs))[0])
