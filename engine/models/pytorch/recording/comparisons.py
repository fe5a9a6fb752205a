"""Watches where a pass holds its outputs against targets, in a named loss or one written out."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...common.comparisons import extent_of, shifts_of
from ...trace import OTHER_INPUTS, Comparison, Layer
from ...user_errors import own_line
from ..values import array_of, measurable, numbers_of
from .flow import Invocation

_LOSSES = {
    **dict.fromkeys(("cross_entropy", "binary_cross_entropy_with_logits"), "logits"),
    **dict.fromkeys(("nll_loss", "kl_div"), "log-probabilities"),
    **dict.fromkeys(("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"), "values"),
    "binary_cross_entropy": "probabilities",
}
_TAKE_LOGITS = {"softmax", "log_softmax", "logsumexp", "sigmoid", "log_sigmoid"}
_DIFFERENCES, _PRODUCTS = {"sub", "rsub"}, {"mul", "rmul"}
_ROWS = 256
_MOST = 64


class Comparisons:
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self.found: list[Comparison] = []
        self._inputs = inputs

    def see(self, call: Invocation, layers: Sequence[Layer]) -> None:
        name, origins = call.name, call.origins
        if len(self.found) == _MOST:
            return
        if name in _TAKE_LOGITS:
            source = layers[origins[0].last]
            if source.softmax or (source.activation and source.activation.offset):
                extent = extent_of(array_of(call.operands[0]))
                self.found.append(
                    Comparison(call.label, own_line(), source.index, "logits", extent)
                )
        elif len(origins) > 1 and (name in _LOSSES or name in _DIFFERENCES or name in _PRODUCTS):
            # The outputs come from the later layer, whichever side they are written on.
            side = int(name not in _LOSSES and origins[1].last > origins[0].last)
            outputs, targets = call.operands[side], call.operands[1 - side]
            theirs = origins[1 - side]
            given = theirs.signal and theirs.layers <= {0, OTHER_INPUTS}
            if origins[side].last and measurable(outputs) and theirs.layers != origins[side].layers:
                crossed = _is_crossed(name, outputs, targets)
                paired = name in _DIFFERENCES and given and outputs.shape == targets.shape
                if name in _LOSSES or crossed or paired:
                    self._add(call, origins[side].last, outputs, targets, crossed)

    @torch.no_grad()
    def _add(
        self, call: Invocation, layer: int, outputs: Tensor, targets: Tensor, crossed: bool
    ) -> None:
        expects, wanted = _LOSSES.get(call.name, "values"), numbers_of(targets)
        inputs = [numbers_of(x) for x in self._inputs]
        numbered = expects != "values" and not targets.is_floating_point()
        some = outputs[:: 1 + len(outputs) // _ROWS] if numbered else outputs
        comparison = Comparison(
            call.label,
            own_line(),
            layer,
            expects,
            replace(extent_of(array_of(some)), shape=tuple(outputs.shape)),
            None if numbered or call.kwargs.get("log_target") else extent_of(array_of(targets)),
            crossed,
            shifts_of(wanted, inputs, call.kwargs.get("ignore_index", -100)),
            call.name == "nll_loss" and _is_astray(outputs),
        )
        self.found.append(comparison)


def _is_crossed(name: str, outputs: Tensor, targets: Tensor) -> bool:
    """A column against a row makes a square. Code that means to do that gives both two axes."""
    if outputs.shape == targets.shape or not targets.ndim:
        return False
    if _LOSSES.get(name) == "values":
        return torch.broadcast_shapes(outputs.shape, targets.shape).numel() > outputs.numel()  # type: ignore[no-untyped-call,no-any-return]
    shapes, count = {tuple(outputs.shape), tuple(targets.shape)}, outputs.numel()
    squared = name in _DIFFERENCES and targets.shape == (count, count) and not targets.requires_grad
    return name not in _LOSSES and count > 1 and (squared or shapes == {(count,), (count, 1)})


def _is_astray(outputs: Tensor) -> bool:
    normalized = [bool(outputs.logsumexp(n).abs().max() < 0.05) for n in range(outputs.ndim)]
    return any(normalized) and not normalized[min(1, outputs.ndim - 1)]
