"""Where the backward pass starts, and what the first cross-entropy is."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from ..common import outputs as common
from ..common.comparisons import blind_entropy
from ..trace import CrossEntropy
from .values import fields_of, measurable, tensors_in


def outputs_of(output: object) -> list[Tensor]:
    """Each floating-point tensor once, also from an object that merely has them as attributes."""
    found = tensors_in(output) or tensors_in(getattr(output, "__dict__", None))
    return list({id(t): t for t in found if measurable(t) or t.is_complex()}.values())


def projections(outputs: Sequence[Tensor], seed: int) -> list[Tensor]:
    """Unit normal gradients, as `common.projections` draws them for the other frameworks."""
    generator = torch.Generator().manual_seed(seed ^ common.PROJECTION_SALT)
    return [torch.randn(x.shape, generator=generator, device="cpu").to(x) for x in outputs]


def own_losses(output: object, outputs: Sequence[Tensor], ends: Sequence[int]) -> tuple[int, ...]:
    """Which outputs add up to the model's loss. `ends` has the last layer behind each."""
    fields = sorted(fields_of(output).items(), key=lambda field: field[0] == "loss")
    keys = {id(t): str(key) for key, part in fields if "loss" in str(key) for t in tensors_in(part)}
    return common.own_losses(
        [
            common.Output(keys.get(id(x), ""), tuple(x.shape), end, x.requires_grad)
            for x, end in zip(outputs, ends, strict=True)
        ]
    )


def summed_loss(losses: Sequence[Tensor]) -> Tensor:
    return torch.stack([loss.mean() for loss in losses]).sum()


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
    labels = target[target != kwargs.get("ignore_index", -100)]
    blind = 0.0 if target.is_floating_point() else blind_entropy(labels.numpy(force=True))
    return CrossEntropy(float(result), classes, layer, blind=blind) if classes > 1 else None
