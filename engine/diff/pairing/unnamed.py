"""Names for tensors that a file only numbers, as Equinox's does, from their shapes and order."""

import re
from collections.abc import Iterator, Sequence

from ...checkpoints.readers.stored import Stored
from ...names import split

_WRAPPED = re.compile(r"(parametrizations\.weight\.original1?|weight_(v|orig))$")
"""What PyTorch calls a weight under weight norm, spectral norm or pruning."""


def working_names(tensors: Sequence[Stored]) -> Iterator[str]:
    """A name for each tensor. That is its own, unless it is a mere number or a wrapped weight's."""
    place = 0
    while place < len(tensors):
        name = tensors[place].name
        stem, run = split(name)[0], []
        for tensor in tensors[place : place + 4]:
            if not tensor.name.removeprefix(stem).isdecimal():
                break
            run.append(tensor)
        words = _words(run) if run else ()
        yield from (f"{name}/{word}" for word in words) if words else [_WRAPPED.sub("weight", name)]
        place += len(words) or 1


def _words(run: Sequence[Stored]) -> tuple[str, ...]:
    """What the tensors of the layer that this run begins with would be called."""
    first, *rest = run
    if len(first.shape) == 1:
        shifted = rest and rest[0].shape == first.shape and not _scales(rest[0])
        return ("scale", "bias") if shifted and _scales(first) else ()
    units = first.kernel.outputs
    after = [tensor.size for tensor in rest]
    if rest and len(rest[0].shape) == 2 and rest[0].kernel.outputs == units:
        state = rest[0].kernel.inputs
        if units in (3 * state, 4 * state):
            gru = ("bias_n",) if after[2:] == [state] and units == 3 * state else ()
            return "weight_ih", "weight_hh", *(("bias", *gru) if after[1:2] == [units] else ())
    biased = after[:1] == [units] and not _scales(rest[0])
    return ("weight", "bias") if biased else ()


def _scales(tensor: Stored) -> bool:
    """A norm's scale starts at 1, and a bias near 0."""
    return bool(tensor.values().mean() > 0.5)
