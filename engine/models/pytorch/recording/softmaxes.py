"""Measures every softmax: called by name, fused into attention, or written out with exp and sum."""

import math

import torch
from torch import Tensor
from torch.nn.functional import linear

from ...common.nonlinearities import score_rows, softmax_of
from ...trace import Softmax
from ..functions import PRODUCTS
from ..values import array_of
from .flow import ByTensor, Invocation, Origin

_QUERIES = 32
"""A sample that is enough for a mean entropy."""

Scored = tuple[Tensor, int]
"""What a softmax takes over the last axis, and how many products add up to one score."""


class Softmaxes:
    def __init__(self) -> None:
        self._product: tuple[frozenset[int], int] = frozenset(), 0
        """The layers behind the latest product of two signals, and how many terms it summed."""
        self._exponentials: ByTensor[bool] = ByTensor()
        self._totals: ByTensor[int] = ByTensor()

    def see(self, call: Invocation) -> Softmax | None:
        found = self.scores(call)
        return _measured(*found) if found else None

    def scores(self, call: Invocation) -> Scored | None:
        name, first, origin = call.name, call.operands[0], call.origin
        if name in PRODUCTS and len(signals := call.signals) > 1:
            self._product = origin.layers, signals[-2].shape[-1]
        elif name == "exp" or (self._exponentials.get(first) and name in ("mul", "masked_fill")):
            self._exponentials[call.result] = True
        elif name == "sum" and self._exponentials.get(first):
            axis = call.argument(1, "dim", call.kwargs.get("axis"))
            self._totals[call.result] = axis if isinstance(axis, int) else None
        elif name == "scaled_dot_product_attention":
            query, key = call.operands[:2]
            mask, scale = call.argument(3, "attn_mask"), call.kwargs.get("scale")
            return _attention(query, key, mask, call.argument(5, "is_causal"), scale)
        elif name == "multi_head_attention_forward":
            return _multi_head(call)
        elif name in ("softmax", "logsumexp") and isinstance(axis := call.argument(1, "dim"), int):
            return self._of(first, axis, origin)
        elif (
            name in ("div", "truediv") and (axis := self._totals.get(call.operands[-1])) is not None
        ):
            return self._of(first.detach().log(), axis, origin)
        return None

    def _of(self, scores: Tensor, axis: int, origin: Origin) -> Scored:
        layers, terms = self._product
        return scores.detach().movedim(axis, -1), terms if layers <= origin.layers else 0


def _measured(scores: Tensor, terms: int) -> Softmax | None:
    """The softmax is over the last axis."""
    if not scores.ndim or scores.shape[-1] < 2:
        return None
    return softmax_of(array_of(score_rows(scores)), terms)


def _attention(
    query: Tensor, key: Tensor, mask: Tensor | None, causal: bool, scale: float | None
) -> Scored:
    """The scores of the first example's last queries, for `…, heads, tokens, width`."""
    queries, keys, width = query.shape[-2], key.shape[-2], query.shape[-1]

    def sampled(tensor: Tensor) -> Tensor:
        return tensor.detach()[(0,) * (tensor.ndim - 3)].cpu()

    query, key = sampled(query)[..., -_QUERIES:, :].double(), sampled(key).double()
    if query.ndim == key.ndim == 3:  # several heads may share a key
        key = key.repeat_interleave(max(1, len(query) // len(key)), 0)
    scores = query @ key.mT * (scale or width**-0.5)
    if mask is not None:
        mask = sampled(mask)[..., -_QUERIES:, :] if mask.ndim > 1 else mask.cpu()
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    if causal:
        places = torch.arange(max(queries, keys), device="cpu")
        scores = scores.where(places[:keys] <= places[:queries][-_QUERIES:, None], -math.inf)
    return scores, width


@torch.no_grad()
def _multi_head(call: Invocation) -> Scored:
    """It takes `tokens, batch, width`, and projects its queries and keys itself."""
    heads, fused = call.args[4:6]
    separate = call.kwargs.get("use_separate_proj_weight")
    weights = [call.kwargs[f"{x}_proj_weight"] for x in "qk"] if separate else fused.chunk(3)
    query, key = (
        linear(x[:, 0] if x.ndim == 3 else x, weight).reshape(len(x), heads, -1).transpose(0, 1)
        for x, weight in zip(call.args[:2], weights, strict=False)
    )
    mask = call.kwargs.get("attn_mask")
    if mask is not None:
        mask = mask[:heads] if mask.ndim == 3 else mask
        mask = ~mask if mask.dtype == torch.bool else mask  # here True means hidden
    return _attention(query, key, mask, False, None)
