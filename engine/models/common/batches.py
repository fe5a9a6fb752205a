"""The batches that initx makes itself: drawn for --input-shape, or read for --input."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Shape
from ...errors import InputError
from ...notation import syntax
from ...notation.data import Data
from ...numbers import dimensions, megabytes
from ..adapter import Setup

MAX_VALUES = 2**27
ROWS = 32
"""How many of a file's rows are used, unless the user says."""

_read_vocabulary = syntax.whole(1, 2**31)
_read_batch = syntax.whole(1, 10**6)


@dataclass(frozen=True, eq=False)
class Batch:
    values: Array
    ids: bool = False
    """Whether the values are to be given as whole numbers."""
    notes: tuple[str, ...] = ()


def asked_for(setup: Setup, given: object, looks_up: bool) -> Batch | None:
    """The batch that the flags ask for, or None if the `given` inputs are to be used."""
    shape, vocabulary, file, batch = setup.input_shape, setup.vocabulary, setup.data, setup.batch
    if shape is not None and file is not None:
        raise InputError("give an input shape or an input file, not both")
    if (setup.step.loss or setup.step.batches) and not (shape is None and file is None):
        raise InputError("an input shape or file goes with neither data nor a loss")
    if vocabulary is not None and shape is None and file is None:
        raise InputError("a vocabulary goes with an input shape, as in --input-shape 4x128")
    if batch is not None and file is None:
        raise InputError("batch says how many rows of an input file to use, and there is none")
    words = None if vocabulary is None else _read_vocabulary(vocabulary, "vocabulary")
    if shape is not None:
        return Batch(_drawn(syntax.shape(shape, "input shape"), words, setup.seed), bool(words))
    if file is not None:
        rows = ROWS if batch is None else _read_batch(batch, "batch")
        return from_data(Data.read(file), rows, words, looks_up)
    if given is None:
        raise InputError(
            "the model needs inputs: return (model, inputs), or give --input-shape 8x3x32x32 "
            "(with --vocabulary N for token ids) or --input FILE.npy"
        )
    return None


def from_data(data: Data, batch: int, vocabulary: int | None, looks_up: bool) -> Batch:
    """Rows of whole numbers are token ids if the model `looks_up` its input in a table."""
    shape = (min(batch, len(data.rows)), *data.rows.shape[1:])
    _check_size(shape)
    values, whole = data.batch(shape), data.rows.dtype.kind in "iu"
    if vocabulary and not (whole and 0 <= values.min() <= values.max() < vocabulary):
        raise InputError(f"{data.name} does not hold whole numbers from 0 to {vocabulary - 1:,}")
    rows = f"the first {shape[0]:,} of the {len(data.rows):,} rows of {data.name}"
    notes = (f"Used {rows}; --batch changes that.",) if shape[0] < len(data.rows) else ()
    return Batch(
        values, bool(vocabulary) or (whole and len(shape) == 2 and looks_up), (*data.notes, *notes)
    )


def in_place_of(values: Array, setup: Setup) -> Batch | None:
    """A batch for one of zeros or ones, which would make a sound model look dead."""
    if setup.step.batches:  # real data is judged as it is
        return None
    if not np.isfinite(values).all():
        raise InputError("the input holds a nan or an inf")
    if values.ndim < 2 or values.size == 1 or values.min() < values.max():
        return None
    note = "The input had one value throughout, so a normal batch of its shape took its place."
    return Batch(_drawn(values.shape, None, setup.seed), notes=(note,))


def _drawn(shape: Shape, vocabulary: int | None, seed: int) -> Array:
    """A batch drawn by numpy, since the framework's stream may be what the weights came from."""
    if not shape:
        raise InputError("the input shape needs at least one axis, as in 8x3x32x32")
    _check_size(shape)
    rng = np.random.default_rng(seed)
    if vocabulary:
        return rng.integers(vocabulary, size=shape)
    return rng.standard_normal(shape, np.float32)


def _check_size(shape: Shape) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"the input {dimensions(shape)} has {math.prod(shape):,} values "
            f"({megabytes(4 * math.prod(shape))}), past the limit of {MAX_VALUES:,}; reduce it"
        )
