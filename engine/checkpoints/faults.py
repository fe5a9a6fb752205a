"""The findings of `inspect`. Without a forward pass, a tensor's role decides what is a fault."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from ..names import named
from ..results.findings import Finding
from ..weights import audit
from ..weights.audit import REDRAW, blaming
from ..weights.tensors import Tensor, garbage
from .expectations import Expected, mismatches
from .readers.stored import Stored

_WEIGHTS = ("kernel", "recurrent", "embedding", None)
"""The roles whose units must differ."""

_LORA_FACTOR = re.compile(
    r"(lora(?:_embedding|_embeddings|_kernel)?[._]?)(a|b|up|down)(?![a-z])", re.IGNORECASE
)


def faults(
    stored: Sequence[Stored], tensors: Sequence[Tensor], expected: Mapping[str, Expected]
) -> Iterator[Finding]:
    blank = not any(tensor.values.peak > 0 for tensor in tensors if tensor.real)
    factors = _lora_partners(tensors)
    norms = _unnamed_norms(tensors)
    weights = []
    for entry, tensor in zip(stored, tensors, strict=True):
        if entry.tied_to and tensor.name not in expected:
            continue
        if entry.role == "quantization":
            yield from _broken_scale(tensor)
            continue
        yield from audit.uninitialized(tensor)
        if not entry.tied_to:
            weights.append(tensor)
        if tensor.name in expected:
            yield from mismatches(tensor, expected[tensor.name])
        if not tensor.matrix or entry.role not in _WEIGHTS or "mask" in tensor.name:
            continue
        if tensor.name in norms or (tensor.values.constant and tensor.name in expected):
            continue
        if tensor.values.zero:
            yield from _zero(tensor, blank, factors.get(tensor.name))
        elif not garbage(tensor) and _meant_random(tensor, entry.role):
            yield from _repeated(tensor, table=entry.role == "embedding")
    yield from audit.outliers_among(weights)
    remedy, effect = "Draw each afresh, unless they are tied.", "They were cloned or share a seed."
    yield from (finding for finding, _ in audit.duplicates(weights, remedy, effect))


def _broken_scale(tensor: Tensor) -> Iterator[Finding]:
    """The scales of a quantized weight may be equal, tiny or far apart, but not nan."""
    values = tensor.values
    if broken := values.size - values.finite:
        what = (
            f"scales a quantized weight, and {broken:,} of its {values.size:,} values are nan or "
            "infinite"
        )
        yield blaming(tensor, "uninitialized", "error", what, "Quantize that weight again.")


def _zero(tensor: Tensor, blank: bool, partner: Tensor | None) -> Iterator[Finding]:
    if blank:
        what = "is all zeros, like every other tensor in this checkpoint"
        yield blaming(tensor, "uninitialized", "error", what, "Initialize the model, or load it.")
    elif not partner:
        remedy = "Run `initx check` to see whether it can learn."
        effect = "Zeros are sound in a head or at the end of a branch, and fatal before a ReLU."
        yield blaming(tensor, "dead", "warning", "is all zeros", remedy, effect)
    elif partner.values.zero and tensor.name < partner.name:
        what = f"and {named(partner.name)} are both all zeros"
        effect = "Neither factor of this LoRA gets a gradient."
        yield blaming(tensor, "dead", "error", what, "Draw one of them at random.", effect)


def _meant_random(tensor: Tensor, role: str | None) -> bool:
    """A ramp that is no layer's weight may repeat by design, as Mamba's A_log does."""
    return bool(role) or tensor.name.endswith("weight") or tensor.drawn or tensor.values.constant


def _repeated(tensor: Tensor, table: bool) -> Iterator[Finding]:
    units = tensor.units
    # A table has a row for each token in either layout.
    rows_alike = units.alike if tensor.kernel.layout == "torch" else units.inputs_alike
    if table and rows_alike:
        effect = "Every token looks the same."
        yield blaming(tensor, "symmetric", "error", "repeats one row", REDRAW, effect)
    elif tensor.values.constant or tensor.repeats:
        yield audit.symmetric(tensor)
    elif units.inputs_alike:
        what = "gives each unit one weight for all its inputs"
        yield blaming(
            tensor, "symmetric", "warning", what, REDRAW, "The layer sees only their sum."
        )
    elif tensor.drawn and not table and 2 * units.copies >= tensor.kernel.outputs:
        what = f"repeats itself in {units.copies:,} of its {tensor.kernel.outputs:,} units"
        effect = "They stay equal unless the next layer treats them differently."
        yield blaming(tensor, "symmetric", "warning", what, REDRAW, effect)


def _lora_partners(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    """The other factor for each factor of a LoRA. One of the two is meant to start at zero."""
    pairs: dict[str, list[Tensor]] = {}
    for tensor in tensors:
        pairs.setdefault(_LORA_FACTOR.sub(r"\1", tensor.name), []).append(tensor)
    twos = [pair for pair in pairs.values() if len(pair) == 2]
    return {one.name: other for pair in twos for one, other in (pair, pair[::-1])}


def _unnamed_norms(tensors: Sequence[Tensor]) -> set[str]:
    """Without names, a norm over several axes or layers shows as ones, then zeros of that shape."""
    return {
        tensor.name
        for scale, bias in pairwise(tensors)
        if scale.name.isdecimal()
        and scale.kernel.shape == bias.kernel.shape
        and scale.values.low == scale.values.high == 1
        and bias.values.zero
        for tensor in (scale, bias)
    }
