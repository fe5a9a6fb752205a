"""A loaded tensor's values, as `Stored.blocks` gives them."""

from collections.abc import Iterator

import torch

from ....arrays import Array
from ....weights.summary import BLOCK


def blocks_of(tensor: torch.Tensor) -> Iterator[Array]:
    flat = tensor.reshape(-1)
    narrow = flat.is_floating_point() and flat.element_size() <= 4
    for start in range(0, len(flat), BLOCK):
        block = flat[start : start + BLOCK]
        yield block.to(torch.float32 if narrow else torch.float64, copy=True).numpy()
