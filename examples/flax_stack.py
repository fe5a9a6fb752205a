"""Sixteen scanned layers with Flax's default initializer, which is too small for a ReLU:

initx check examples/flax_stack.py:Stack --input-shape 32x64
"""

import jax
from flax import linen as nn


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        return nn.relu(nn.Dense(64, name="dense")(x)), None


class Stack(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        blocks = nn.scan(Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=16)
        x, _ = blocks(name="blocks")(x, None)
        return nn.Dense(10, name="head")(x)
