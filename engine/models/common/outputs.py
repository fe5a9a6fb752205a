"""What a model's outputs are: its loss, its logits, or neither."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array, Shape
from ...errors import InputError, quoted
from ...weights.summary import MASKED
from ..trace import CrossEntropy, Layer

PROJECTION_SALT = 0x5EED1055
"""Gives projections a seed of their own, or they would repeat the input or the weights."""

_ROWS = 256


@dataclass(frozen=True)
class Output:
    """A real-valued tensor that a model returns."""

    key: str
    """The field that holds it, if one does."""
    shape: Shape
    layer: int
    """The last layer behind it."""
    differentiable: bool = True


def nothing_to_measure(returned: str) -> InputError:
    return InputError(
        f"the model returns {quoted(returned)} and computes no new real floating-point tensor for "
        "it, so there is nothing to measure"
    )


def projections(shapes: Sequence[Shape], seed: int) -> list[Array]:
    """Unit normal gradients. A plain sum would not do: after a LayerNorm it is a constant."""
    rng = np.random.default_rng(seed ^ PROJECTION_SALT)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def own_losses(outputs: Sequence[Output]) -> tuple[int, ...]:
    """Which outputs add up to the model's loss.

    That is the one called loss, else the scalars. But scalars that come before the main output,
    and are not called so, are only side penalties.
    """
    if total := tuple(index for index, output in enumerate(outputs) if output.key == "loss"):
        return total
    main = next((output.layer for output in outputs if output.shape), None)
    scalars = [
        i for i, x in enumerate(outputs) if not x.shape and (x.differentiable or main is None)
    ]
    scalars = [i for i in scalars if "loss" in outputs[i].key] or scalars
    return tuple(scalars) if any(main is None or outputs[i].layer >= main for i in scalars) else ()


def logits_in(
    output: Output, layers: Sequence[Layer], vocabularies: Collection[int], given: Shape
) -> tuple[int, int, bool] | None:
    """The axis of an output's classes, the layer that makes them, and whether that is a guess.

    Logits are called so, come from a log-softmax, or have an entry for each token of a table.
    Failing that, an output may hold them if a matrix makes it in a shape that was not `given`.
    """
    shape, layer, named = output.shape, layers[output.layer], output.key == "logits"
    while len(layer.parents) == 1 and not (any(layer.kind) or layer.softmax or layer.log_softmax):
        layer = layers[max([0, *layer.parents])]  # back past reshaping and pooling
    plain = bool(layer.using("matrix")) and not (layer.activation or layer.softmax or layer.merges)
    sizes = [layer.width] if plain or layer.log_softmax or named else []
    axes = [axis for axis in (-1, 1, -2) if len(shape) > 1 and shape[axis] in sizes]
    if named and len(shape) > 1:
        axes.append(1 if len(shape) > 3 else -1)
    axes.sort(key=lambda axis: len(shape) > 3 and axis != 1)  # a map has its classes second
    guessed = not (named or layer.log_softmax or layer.width in vocabularies)
    if not axes or shape[axes[0]] < 2 or (guessed and shape == given):
        return None
    return axes[0], layer.index, guessed


def some_rows(logits: Any) -> Any:
    """Enough rows for a mean, from any framework's tensor with its classes last."""
    rows = logits.reshape(-1, logits.shape[-1])
    return rows[:: 1 + len(rows) // _ROWS]


@np.errstate(all="ignore")
def estimated(rows: Array, layer: int, guessed: bool) -> CrossEntropy:
    """Over labels drawn uniformly, the loss averages to logsumexp(logits) − mean(logits)."""
    losses = log_sum_exp(rows) - unmasked_means(rows)
    known = ~np.isnan(losses)
    value = float(losses[known].sum() / known.sum())
    return CrossEntropy(value, rows.shape[-1], layer, estimated=True, guessed=guessed)


@np.errstate(all="ignore")
def unmasked_means(rows: Array) -> Array:
    allowed = rows > MASKED / 2
    return np.asarray(np.where(allowed, rows, 0).sum(-1) / allowed.sum(-1))


def log_sum_exp(rows: Array) -> Array:
    top = rows.max(-1, keepdims=True)
    top[np.isinf(top)] = 0
    return np.asarray(top[..., 0] + np.log(np.exp(rows - top).sum(-1)))
