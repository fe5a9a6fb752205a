"""One small model with attention in Flax, Equinox and Keras, at any width, for `initx scale`.

`broken` names the rule of µP that is left out: multiplier, rates or attention.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

BASE, HEADS, CLASSES, RATE = 64, 2, 10, 1e-3
HIDDEN = ("qkv", "out")


def batch() -> np.ndarray:
    return np.random.standard_normal((8, 8, 12)).astype(np.float32)


def attend(qkv: jax.Array, broken: str) -> jax.Array:
    q, k, v = (x.reshape(*x.shape[:-1], HEADS, -1) for x in jnp.split(qkv, 3, -1))
    d = q.shape[-1]
    scale = d**-0.5 if broken == "attention" else (BASE / HEADS) ** 0.5 / d
    mixed = jax.nn.dot_product_attention(q, k, v, scale=scale, is_causal=True)
    return mixed.reshape(*qkv.shape[:-1], -1)


def multiplier(width: int, broken: str) -> float:
    return 1.0 if broken == "multiplier" else BASE / width


def hidden_rate(width: int, broken: str) -> float:
    return RATE if broken == "rates" else RATE * BASE / width


def optimizer(width: int, broken: str) -> optax.GradientTransformation:
    def labels(params: Any) -> Any:
        def is_hidden(path: Any, leaf: jax.Array) -> str:
            name = jax.tree_util.keystr(path)
            return "hidden" if leaf.ndim > 1 and any(part in name for part in HIDDEN) else "other"

        return jax.tree.map_with_path(is_hidden, params)

    rules = {"hidden": optax.adamw(hidden_rate(width, broken)), "other": optax.adam(RATE)}
    return optax.multi_transform(rules, labels)


def linen(broken: str, width: int) -> tuple:
    from flax import linen as nn

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x: jax.Array) -> jax.Array:
            x = nn.Dense(width, name="first")(x)
            qkv = nn.Dense(3 * width, name="qkv")(nn.LayerNorm(name="norm")(x))
            x = nn.gelu(x + nn.Dense(width, name="out")(attend(qkv, broken)))
            head = nn.Dense(CLASSES, False, kernel_init=nn.initializers.normal(0.1), name="head")
            return head(x) * multiplier(width, broken)

    return Model(), batch(), optimizer(width, broken)


def nnx(broken: str, width: int) -> tuple:
    from flax import nnx

    class Model(nnx.Module):
        def __init__(self, rngs: nnx.Rngs) -> None:
            self.first, self.norm = (
                nnx.Linear(12, width, rngs=rngs),
                nnx.LayerNorm(width, rngs=rngs),
            )
            self.qkv, self.out = (nnx.Linear(width, n * width, rngs=rngs) for n in (3, 1))
            self.head = nnx.Linear(width, CLASSES, kernel_init=nnx.initializers.zeros, rngs=rngs)

        def __call__(self, x: jax.Array) -> jax.Array:
            x = self.first(x)
            x = nnx.gelu(x + self.out(attend(self.qkv(self.norm(x)), broken)))
            return self.head(x * multiplier(width, broken))

    model = Model(nnx.Rngs(np.random.randint(2**31)))
    return model, batch(), nnx.Optimizer(model, optimizer(width, broken), wrt=nnx.Param)


def equinox(broken: str, width: int) -> tuple:
    import equinox as eqx

    class Model(eqx.Module):
        first: eqx.nn.Linear
        qkv: eqx.nn.Linear
        out: eqx.nn.Linear
        head: jax.Array

        def __call__(self, x: jax.Array) -> jax.Array:
            x = jax.vmap(self.first)(x)
            x = jax.nn.gelu(x + jax.vmap(self.out)(attend(jax.vmap(self.qkv)(x), broken)))
            return x @ self.head * multiplier(width, broken)

    *keys, last = jax.random.split(jax.random.key(np.random.randint(2**31)), 4)
    shapes = (12, width), (width, 3 * width), (width, width)
    layers = (eqx.nn.Linear(*shape, key=key) for shape, key in zip(shapes, keys, strict=True))
    model = Model(*layers, 0.1 * jax.random.normal(last, (width, CLASSES)))
    return model, batch(), optimizer(width, broken)


def keras(broken: str, width: int) -> tuple:
    """Keras has no parameter groups, so a subclass scales the rate."""
    import keras
    from keras import layers, ops

    class Adam(keras.optimizers.Adam):
        def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
            hidden = variable.name == "kernel" and variable.path.split("/")[-2] in HIDDEN
            rate = hidden_rate(width, broken) if hidden else learning_rate
            super().update_step(gradient, variable, rate)

    start = {"kernel_initializer": "lecun_normal"}
    x = layers.Dense(width, **start)(inputs := keras.Input((8, 12)))
    q, k, v = ops.split(layers.Dense(3 * width, name="qkv", **start)(x), 3, -1)
    scale = width**-0.5 if broken == "attention" else BASE**0.5 / width
    mixed = ops.softmax(q @ ops.swapaxes(k, 1, 2) * scale) @ v
    x = ops.gelu(x + layers.Dense(width, name="out", **start)(mixed))
    steady = keras.initializers.RandomNormal(stddev=0.1)
    x = layers.Dense(CLASSES, name="head", kernel_initializer=steady)(x)
    model = keras.Model(inputs, layers.Rescaling(multiplier(width, broken))(x))
    return model, batch(), Adam(RATE)


BUILDERS = linen, nnx, equinox, keras
CULPRITS = {
    "multiplier": ("head", "head_multiplier"),
    "rates": ("qkv", "hidden_rate"),
    "attention": ("logits", "attention_scale"),
}
