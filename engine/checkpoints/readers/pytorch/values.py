"""A loaded tensor's encoding and values, as `Stored` has them."""

from collections.abc import Iterator

import torch

from ....arrays import Array
from ....weights.summary import BLOCK
from ..encodings import Encoding, by_name


def encoding_of(dtype: torch.dtype) -> Encoding:
    return by_name(str(dtype).removeprefix("torch."))


def blocks_of(tensor: torch.Tensor) -> Iterator[Array]:
    flat = tensor.reshape(-1)
    narrow = flat.is_floating_point() and flat.element_size() <= 4
    for start in range(0, len(flat), BLOCK):
        block = flat[start : start + BLOCK]
        yield block.to(torch.float32 if narrow else torch.float64, copy=True).numpy()
