"""Where the backward pass starts, and what the first cross-entropy is."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...checkpoints.summary import MASKED
from ..trace import CrossEntropy
from .values import fields_of, measurable, tensors_in

_ROWS = 256


def named_output(output: object, name: str) -> Tensor | None:
    value = fields_of(output).get(name)
    return value if isinstance(value, Tensor) and measurable(value) else None


def outputs_of(output: object) -> list[Tensor]:
    """Each floating-point tensor once, also from an object that merely has them as attributes."""
    found = list(tensors_in(output)) or list(tensors_in(getattr(output, "__dict__", None)))
    return list({id(t): t for t in found if measurable(t) or t.is_complex()}.values())


def projections(outputs: Sequence[Tensor], seed: int) -> list[Tensor]:
    """Unit normal gradients. A plain sum would not do: after a LayerNorm it is a constant."""
    # A seed of its own, or they would repeat the first values that the model drew.
    generator = torch.Generator().manual_seed(seed ^ 0x5EED1055)
    return [torch.randn(output.shape, generator=generator).to(output) for output in outputs]


@torch.no_grad()
def computed(
    name: str, operands: Sequence[Tensor], kwargs: Mapping[str, Any], result: Tensor, layer: int
) -> CrossEntropy | None:
    """The mean of a cross-entropy that the model computes, whatever its reduction."""
    logits, target = operands[:2]
    classes = logits.shape[min(1, logits.ndim - 1)]
    if not (name == "cross_entropy" and kwargs.get("reduction") == "mean"):
        target = target.float() if target.is_floating_point() else target
        result = cross_entropy(
            logits.float(), target, ignore_index=kwargs.get("ignore_index", -100)
        )
    return CrossEntropy(float(result), classes, layer) if classes > 1 else None


@torch.no_grad()
def estimated(logits: Tensor, layer: int) -> CrossEntropy | None:
    """Over labels drawn uniformly, the loss averages to logsumexp(logits) − mean(logits)."""
    if logits.ndim > 3:  # a map of classes for each pixel
        logits = logits.movedim(1, -1)
    if logits.ndim < 2 or logits.shape[-1] < 2:
        return None
    rows = logits.reshape(-1, logits.shape[-1])
    rows = rows[:: 1 + len(rows) // _ROWS].float()
    allowed = rows.where(rows > MASKED / 2, torch.nan)
    value = float((rows.logsumexp(-1) - allowed.nanmean(-1)).nanmean())
    return CrossEntropy(value, rows.shape[-1], layer, estimated=True)
