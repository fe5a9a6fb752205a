"""Where the backward pass starts, and what the first cross-entropy is."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from ...checkpoints.summary import MASKED
from ..trace import CrossEntropy
from .values import fields_of, measurable, tensors_in

_ROWS = 256


def outputs_of(output: object) -> list[Tensor]:
    """Each floating-point tensor once, also from an object that merely has them as attributes."""
    found = tensors_in(output) or tensors_in(getattr(output, "__dict__", None))
    return list({id(t): t for t in found if measurable(t) or t.is_complex()}.values())


def projections(outputs: Sequence[Tensor], seed: int) -> list[Tensor]:
    """Unit normal gradients. A plain sum would not do: after a LayerNorm it is a constant."""
    # A seed of its own, or they would repeat the first values that the model drew.
    generator = torch.Generator().manual_seed(seed ^ 0x5EED1055)
    return [torch.randn(x.shape, generator=generator, device="cpu").to(x) for x in outputs]


def own_losses(output: object, outputs: Sequence[Tensor], ends: Sequence[int]) -> tuple[int, ...]:
    """Which outputs add up to the model's loss. `ends` has the last layer behind each.

    That is the one called loss, else the scalars. But scalars that come before the main output,
    and are not called so, are only side penalties.
    """
    fields = fields_of(output)
    if total := [id(tensor) for tensor in tensors_in(fields.get("loss"))]:
        return tuple(index for index, tensor in enumerate(outputs) if id(tensor) in total)
    called = [
        id(tensor) for tensor in tensors_in([v for k, v in fields.items() if "loss" in str(k)])
    ]
    main = next((end for tensor, end in zip(outputs, ends, strict=True) if tensor.ndim), None)
    scalars = [i for i, x in enumerate(outputs) if not x.ndim and (x.requires_grad or main is None)]
    scalars = [i for i in scalars if id(outputs[i]) in called] or scalars
    return tuple(scalars) if any(main is None or ends[i] >= main for i in scalars) else ()


def unfused(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    linear_bias: Tensor | None = None,
    **how: Any,
) -> Tensor:
    """`linear_cross_entropy` as the two steps that it hides."""
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = linear(input, linear_weight.flatten(0, -2), bias).reshape(
        *input.shape[:-1], *linear_weight.shape[:-1]
    )
    how = {key: value for key, value in how.items() if value is not None and key != "options"}
    return cross_entropy(logits, target, **how)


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
def estimated(logits: Tensor, layer: int, guessed: bool) -> CrossEntropy:
    """Over labels drawn uniformly, the loss averages to logsumexp(logits) − mean(logits)."""
    rows = logits.reshape(-1, logits.shape[-1])
    rows = rows[:: 1 + len(rows) // _ROWS].float()
    allowed = rows.where(rows > MASKED / 2, torch.nan)
    value = float((rows.logsumexp(-1) - allowed.nanmean(-1)).nanmean())
    return CrossEntropy(value, rows.shape[-1], layer, estimated=True, guessed=guessed)
