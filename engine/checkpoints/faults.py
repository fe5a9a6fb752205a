"""The findings of `inspect`. Without a forward pass, a tensor's role decides what is a fault."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from ..names import named
from ..results.findings import Finding
from ..weights.tensors import Tensor, duplicates, garbage, outliers_among, symmetric, uninitialized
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
        yield from uninitialized(tensor)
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
    yield from outliers_among(weights)
    yield from duplicates(weights, "Unless they are tied, they were cloned or share a seed.")


def _broken_scale(tensor: Tensor) -> Iterator[Finding]:
    """The scales of a quantized weight may be equal, tiny or far apart, but not nan."""
    values = tensor.values
    if broken := values.size - values.finite:
        message = (
            f"{named(tensor.name)} scales a quantized weight, and {broken:,} of its "
            f"{values.size:,} values are nan or infinite."
        )
        yield Finding("uninitialized", "error", None, message, tensor.name)


def _zero(tensor: Tensor, blank: bool, partner: Tensor | None) -> Iterator[Finding]:
    name = named(tensor.name)
    if blank:
        message = f"{name} is all zeros, like every other tensor in this checkpoint."
        yield Finding("uninitialized", "error", None, message, tensor.name)
    elif not partner:
        message = (
            f"{name} is all zeros. That is sound at the end of a residual branch or in a head, "
            "and fatal before a ReLU; `initx check` can tell which."
        )
        yield Finding("dead", "warning", None, message, tensor.name)
    elif partner.values.zero and tensor.name < partner.name:
        message = (
            f"{name} and {named(partner.name)} are both all zeros, so neither factor of this "
            "LoRA gets a gradient. Draw one of them at random."
        )
        yield Finding("dead", "error", None, message, tensor.name)


def _meant_random(tensor: Tensor, role: str | None) -> bool:
    """A ramp that is no layer's weight may repeat by design, as Mamba's A_log does."""
    return bool(role) or tensor.name.endswith("weight") or tensor.drawn or tensor.values.constant


def _repeated(tensor: Tensor, table: bool) -> Iterator[Finding]:
    units, name = tensor.units, named(tensor.name)
    # A table has a row for each token in either layout.
    rows_alike = units.alike if tensor.kernel.layout == "torch" else units.inputs_alike
    if table and rows_alike:
        message = f"{name} repeats one row, so every token looks the same. Draw it at random."
        yield Finding("symmetric", "error", None, message, tensor.name)
    elif tensor.values.constant or tensor.repeats:
        yield symmetric(tensor)
    elif units.inputs_alike:
        message = (
            f"Each unit of {name} has one weight for all its inputs, so the layer sees only "
            "their sum. Draw it at random."
        )
        yield Finding("symmetric", "warning", None, message, tensor.name)
    elif tensor.drawn and not table and 2 * units.copies >= tensor.kernel.outputs:
        message = (
            f"{units.copies:,} of the {tensor.kernel.outputs:,} units of {name} repeat another's "
            "weights. They stay equal unless the next layer treats them differently."
        )
        yield Finding("symmetric", "warning", None, message, tensor.name)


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
