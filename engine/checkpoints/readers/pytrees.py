"""The names and the layout of a JAX pytree, which both msgpack and Orbax store."""

from collections.abc import Sequence
from dataclasses import replace

from .stored import Stored


def leaf_name(keys: Sequence[str]) -> str:
    """NNX keeps each array in a variable's `value`, which is no part of its name."""
    return "/".join(keys).removesuffix("/value")


def laid_out(leaves: Sequence[Stored]) -> list[Stored]:
    """Flax's `kernel` is laid out as in Keras, and Equinox's `weight` as in PyTorch."""
    words = {leaf.name.rpartition("/")[2] for leaf in leaves}
    layout = "torch" if "weight" in words and "kernel" not in words else "keras"
    return [replace(leaf, layout=layout) for leaf in leaves]
