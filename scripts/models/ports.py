"""A dozen networks, each built from the same weights out of five libraries' own layers.

A network is a list of steps. Each port takes a batch and its labels and returns a cross-entropy,
so that the gradients are the same too. Weights are given in Keras's layout.
"""

from dataclasses import dataclass

import numpy as np

WIDTH, CLASSES, WORDS, HEADS, BATCH, TOKENS = 16, 4, 24, 2, 16, 12


@dataclass(frozen=True, eq=False)
class Step:
    kind: str
    weights: tuple = ()
    """For a residual branch, its steps."""


def network(name):
    """Its steps, a batch and its labels."""
    rng = np.random.default_rng(0)

    def normal(*shape, gain=1.0):
        return np.float32(rng.normal(0, gain / np.prod(shape[:-1]) ** 0.5, shape))

    def dense(gain=2**0.5, inputs=WIDTH, outputs=WIDTH, fill=None):
        kernel = normal(inputs, outputs, gain=gain)
        kernel = kernel if fill is None else np.full_like(kernel, fill)
        return Step("dense", (kernel, np.zeros(outputs, np.float32)))

    def conv(gain=2**0.5, inputs=WIDTH):
        return Step("conv", (normal(3, 3, inputs, WIDTH, gain=gain), np.zeros(WIDTH, np.float32)))

    def stack(layer, activation, depth):
        return [step for _ in range(depth) for step in (layer(), Step(activation))]

    def resnet(norm, depth):
        def block():
            return [Step("residual", (conv(), *norm, relu, conv(), *norm)), relu]

        return [conv(inputs=3), *(step for _ in range(depth) for step in block()), pool]

    def transformer(gain):
        def block():
            matrices = tuple(normal(WIDTH, WIDTH, gain=g) for g in (gain, gain, 1, 1))
            yield Step("residual", (Step("layer_norm"), Step("attention", matrices)))
            yield Step("residual", (Step("layer_norm"), dense(), Step("gelu"), dense(1)))

        return [table(), *block(), *block(), Step("layer_norm"), last]

    def table():
        return Step("embedding", (normal(WORDS, WIDTH, gain=WORDS**0.5),))

    def lstm():
        bias = np.repeat(np.float32([0, 1, 0, 0]), WIDTH)
        return Step("lstm", (normal(WIDTH, 4 * WIDTH), normal(WIDTH, 4 * WIDTH, gain=0.5), bias))

    relu, pool, last = Step("relu"), Step("pool"), Step("last")
    rows, images = (
        np.float32(rng.normal(size=(BATCH, WIDTH))),
        np.float32(rng.normal(size=(BATCH, 6, 6, 3))),
    )
    ids = rng.integers(WORDS, size=(BATCH, TOKENS))
    steps, batch = {
        "sound mlp": lambda: (stack(dense, "relu", 4), rows),
        "small weights": lambda: (stack(lambda: dense(0.2), "relu", 5), rows),
        "large weights": lambda: (stack(lambda: dense(8), "relu", 5), rows),
        "saturated tanh": lambda: (stack(lambda: dense(12), "tanh", 4), rows),
        "zero layer": lambda: ([dense(), relu, dense(fill=0), relu, dense(), relu], rows),
        "constant layer": lambda: ([dense(), relu, dense(fill=0.1), relu, dense(), relu], rows),
        "loud head": lambda: (stack(dense, "gelu", 2), rows),
        "sound resnet": lambda: (resnet([Step("batch_norm")], 2), images),
        "resnet without norms": lambda: (resnet([], 14), images),
        "sound transformer": lambda: (transformer(1), ids),
        "saturated attention": lambda: (transformer(6), ids),
        "sound lstm": lambda: ([table(), lstm(), last], ids),
    }[name]()
    head = dense(40 if name == "loud head" else 0.5, outputs=CLASSES)
    return [*steps, head], batch, np.arange(BATCH) % CLASSES


NETWORKS = {
    "sound mlp": None,
    "small weights": "vanishing",
    "large weights": "exploding",
    "saturated tanh": "saturated",
    "zero layer": "dead",
    "constant layer": "symmetric",
    "loud head": "initial_loss",
    "sound resnet": None,
    "resnet without norms": "exploding",
    "sound transformer": None,
    "saturated attention": "attention_saturated",
    "sound lstm": None,
}
"""Each with the finding that it was built to have."""


def _by_heads(matrices):
    *given, out = matrices
    return [*(w.reshape(WIDTH, HEADS, -1) for w in given), out.reshape(HEADS, -1, WIDTH)]


def _cross_entropy(logits, labels):
    import jax

    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, CLASSES)).sum(-1).mean()


def _plain(kind):
    """The steps without weights, for the libraries on JAX."""
    import jax

    return {
        "gelu": lambda x: jax.nn.gelu(x, approximate=False),
        "pool": lambda x: x.mean((1, 2)),
        "last": lambda x: x[:, -1],
    }.get(kind) or getattr(jax.nn, kind)


def in_torch(steps, batch, labels):
    import torch
    from torch import nn
    from torch.nn import functional

    def load(layer, *values):
        for parameter, value in zip(layer.parameters(), values, strict=True):
            parameter.data = torch.tensor(np.ascontiguousarray(value))
        return layer

    class Lambda(nn.Module):
        def __init__(self, function, *parts):
            super().__init__()
            self.function, self.parts = function, nn.ModuleList(parts)

        def forward(self, *given):
            return self.function(*given, *self.parts)

    def attend(x, *layers):
        qkv = (layer(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for layer in layers[:3])
        return layers[3](functional.scaled_dot_product_attention(*qkv).transpose(1, 2).flatten(2))

    def layer(step):
        w = step.weights
        return {
            "dense": lambda: load(nn.Linear(*w[0].shape), w[0].T, w[1]),
            "conv": lambda: load(
                nn.Conv2d(*w[0].shape[2:], 3, padding=1), w[0].transpose(3, 2, 0, 1), w[1]
            ),
            "embedding": lambda: load(nn.Embedding(WORDS, WIDTH), *w),
            "attention": lambda: Lambda(
                attend, *(load(nn.Linear(WIDTH, WIDTH, False), m.T) for m in w)
            ),
            "lstm": lambda: Lambda(
                lambda x, lstm: lstm(x)[0],
                load(nn.LSTM(WIDTH, WIDTH, batch_first=True), w[0].T, w[1].T, w[2], 0 * w[2]),
            ),
            "residual": lambda: Lambda(
                lambda x, branch: x + branch(x), nn.Sequential(*map(layer, w))
            ),
            "layer_norm": lambda: nn.LayerNorm(WIDTH),
            "batch_norm": lambda: nn.BatchNorm2d(WIDTH),
            "pool": lambda: Lambda(lambda x: x.mean((2, 3))),
            "last": lambda: Lambda(lambda x: x[:, -1]),
            "relu": nn.ReLU,
            "tanh": nn.Tanh,
            "gelu": nn.GELU,
        }[step.kind]()

    body = nn.Sequential(*map(layer, steps))
    model = Lambda(lambda x, y, body: {"loss": functional.cross_entropy(body(x), y)}, body)
    batch = batch.transpose(0, 3, 1, 2) if batch.ndim == 4 else batch
    return model, (torch.tensor(batch).contiguous(), torch.tensor(labels))


def in_keras(steps, batch, labels):
    import keras
    from keras import layers

    # Zeros, which need no random numbers compiled, stand in until the weights are set.
    blank = {"kernel_initializer": "zeros"}

    def layer(step):
        return {
            "dense": lambda: layers.Dense(len(step.weights[1]), **blank),
            "conv": lambda: layers.Conv2D(WIDTH, 3, padding="same", **blank),
            "embedding": lambda: layers.Embedding(WORDS, WIDTH, "zeros"),
            "attention": lambda: layers.MultiHeadAttention(
                HEADS, WIDTH // HEADS, use_bias=False, **blank
            ),
            "lstm": lambda: layers.LSTM(
                WIDTH, return_sequences=True, recurrent_initializer="zeros", **blank
            ),
            "layer_norm": lambda: layers.LayerNormalization(epsilon=1e-5),
            "batch_norm": lambda: layers.BatchNormalization(epsilon=1e-5),
            "pool": layers.GlobalAveragePooling2D,
            "last": lambda: layers.Lambda(lambda x: x[:, -1], (WIDTH,)),
        }.get(step.kind, lambda: layers.Activation(step.kind))()

    def apply(steps, x):
        for step in steps:
            if step.kind == "residual":
                x = layers.Add()([x, apply(step.weights, x)])
            elif step.kind == "attention":
                x = (made := layer(step))(x, x)
                made.set_weights(_by_heads(step.weights))
            else:
                x = (made := layer(step))(x)
                made.set_weights(step.weights or made.get_weights())
        return x

    given = keras.Input(batch.shape[1:], dtype="int32" if batch.dtype.kind == "i" else None)
    wanted = keras.Input((), dtype="int32")
    losses = keras.ops.sparse_categorical_crossentropy(
        wanted, apply(steps, given), from_logits=True
    )
    return keras.Model([given, wanted], {"loss": keras.ops.mean(losses)}), (batch, labels)


def in_linen(steps, batch, labels):
    from flax import linen as nn

    variables = {"params": {}, "batch_stats": {}}
    ones, zeros = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)

    def params(step):
        w = step.weights
        if step.kind == "attention":
            return {
                n: {"kernel": m}
                for n, m in zip(("query", "key", "value", "out"), _by_heads(w), strict=True)
            }
        if step.kind == "lstm":
            gates = list(zip("ifgo", *(np.split(x, 4, -1) for x in w), strict=True))
            fresh = {f"i{gate}": {"kernel": kernel} for gate, kernel, _, _ in gates}
            return fresh | {
                f"h{gate}": {"kernel": kernel, "bias": b} for gate, _, kernel, b in gates
            }
        if step.kind.endswith("norm"):
            return {"scale": ones, "bias": zeros}
        return dict(
            zip(["embedding"] if step.kind == "embedding" else ["kernel", "bias"], w, strict=False)
        )

    def numbered(steps, prefix):
        return [(f"{prefix}_{number}", step) for number, step in enumerate(steps)]

    def load(steps, prefix):
        for name, step in numbered(steps, prefix):
            if step.kind == "residual":
                load(step.weights, name)
            elif found := params(step):
                variables["params"][name] = found
            if step.kind == "batch_norm":
                variables["batch_stats"][name] = {"mean": zeros, "var": ones}

    def layer(step, name):
        return {
            "dense": lambda: nn.Dense(len(step.weights[1]), name=name),
            "conv": lambda: nn.Conv(WIDTH, (3, 3), name=name),
            "embedding": lambda: nn.Embed(WORDS, WIDTH, name=name),
            "attention": lambda: nn.MultiHeadAttention(HEADS, use_bias=False, name=name),
            "lstm": lambda: nn.RNN(nn.OptimizedLSTMCell(WIDTH, name=name)),
            "layer_norm": lambda: nn.LayerNorm(1e-5, name=name),
            "batch_norm": lambda: nn.BatchNorm(False, name=name),
            "residual": lambda: lambda x: x + apply(step.weights, name, x),
        }.get(step.kind, lambda: _plain(step.kind))()

    def apply(steps, prefix, x):
        for name, step in numbered(steps, prefix):
            x = layer(step, name)(x)
        return x

    class Port(nn.Module):
        @nn.compact
        def __call__(self, x, labels):
            return {"loss": _cross_entropy(apply(steps, "step", x), labels)}

    load(steps, "step")
    return Port().bind(variables), (batch, labels)


def in_nnx(steps, batch, labels):
    import jax
    from flax import nnx

    rngs, zeros = nnx.Rngs(0), nnx.initializers.zeros
    blank = {"kernel_init": zeros, "rngs": rngs}

    class Residual(nnx.Module):
        def __init__(self, steps):
            self.branch = nnx.Sequential(*map(layer, steps))

        def __call__(self, x):
            return x + self.branch(x)

    class Port(Residual):
        def __call__(self, x, labels):
            return {"loss": _cross_entropy(self.branch(x), labels)}

    def layer(step):
        w = step.weights
        match step.kind:
            case "dense" | "conv":
                made = (
                    nnx.Linear(*w[0].shape, **blank)
                    if step.kind == "dense"
                    else nnx.Conv(*w[0].shape[2:], (3, 3), **blank)
                )
                held = made.kernel, made.bias
            case "embedding":
                made = nnx.Embed(WORDS, WIDTH, embedding_init=zeros, rngs=rngs)
                held = (made.embedding,)
            case "attention":
                made = nnx.MultiHeadAttention(HEADS, WIDTH, use_bias=False, decode=False, **blank)
                held, w = (
                    [x.kernel for x in (made.query, made.key, made.value, made.out)],
                    _by_heads(w),
                )
            case "lstm":
                cell = nnx.OptimizedLSTMCell(WIDTH, WIDTH, recurrent_kernel_init=zeros, **blank)
                made, held = (
                    nnx.RNN(cell),
                    (cell.dense_i.kernel, cell.dense_h.kernel, cell.dense_h.bias),
                )
            case "layer_norm" | "batch_norm":
                kind = nnx.LayerNorm if step.kind == "layer_norm" else nnx.BatchNorm
                return kind(WIDTH, epsilon=1e-5, rngs=rngs)
            case _:
                return Residual(w) if w else _plain(step.kind)
        for parameter, values in zip(held, w, strict=True):
            parameter.set_value(jax.device_put(values))
        return made

    return Port(steps), (batch, labels)


def in_equinox(steps, batch, labels):
    import equinox as eqx
    import jax

    key = jax.random.key(0)

    def load(make, *values):
        made = eqx.filter_eval_shape(make)
        new = iter(values)
        return jax.tree.map(lambda x: jax.device_put(next(new)) if hasattr(x, "shape") else x, made)

    def recur(cell, xs):
        def step(state, x):
            state = cell(x, state)
            return state, state[0]

        return jax.lax.scan(step, (jax.numpy.zeros(WIDTH),) * 2, xs)[1]

    def layer(step):
        w = step.weights
        return {
            "dense": lambda: load(lambda: eqx.nn.Linear(*w[0].shape, key=key), w[0].T, w[1]),
            "conv": lambda: load(
                lambda: eqx.nn.Conv2d(*w[0].shape[2:], 3, padding=1, key=key),
                *(w[0].transpose(3, 2, 0, 1), w[1][:, None, None]),
            ),
            "embedding": lambda: eqx.nn.Embedding(weight=jax.device_put(w[0])),
            "attention": lambda: load(
                lambda: eqx.nn.MultiheadAttention(HEADS, WIDTH, key=key), *(m.T for m in w)
            ),
            "lstm": lambda: load(
                lambda: eqx.nn.LSTMCell(WIDTH, WIDTH, key=key), w[0].T, w[1].T, w[2]
            ),
            "layer_norm": lambda: eqx.nn.LayerNorm(WIDTH),
            "batch_norm": lambda: eqx.nn.BatchNorm(WIDTH, "batch", mode="batch"),
            "residual": lambda: list(map(layer, w)),
        }.get(step.kind, lambda: None)()

    def apply(steps, layers, x, state):
        for step, made in zip(steps, layers, strict=True):
            match step.kind:
                case "residual":
                    branch, state = apply(step.weights, made, x, state)
                    x = x + branch
                case "batch_norm":
                    x, state = made(x, state)
                case "attention":
                    x = made(x, x, x)
                case "lstm":
                    x = recur(made, x)
                case "last":
                    x = x[-1]
                case _ if made is None:
                    x = _plain(step.kind)(x)
                case _:
                    x = jax.vmap(made)(x) if x.ndim == 2 or step.kind == "embedding" else made(x)
        return x, state

    class Port(eqx.Module):
        layers: list

        def __call__(self, x, label, state=None):
            return {"loss": _cross_entropy(apply(steps, self.layers, x, state)[0], label)}

    batch = batch.transpose(0, 3, 1, 2) if batch.ndim == 4 else batch
    return Port(list(map(layer, steps))), (batch, labels)


PORTS = {"keras": in_keras, "linen": in_linen, "nnx": in_nnx, "equinox": in_equinox}


def figures(report):
    """The stds of the output and of the gradient, at each layer with parameters."""
    document = report.to_dict()
    layers = sorted({parameter["layer"] for parameter in document["parameters"]} - {None})
    rows = document["runs"][0]["layers"]
    return np.array([[rows[n][f"{of}_std"] for of in ("activation", "gradient")] for n in layers])


def alarms(report):
    return sorted({(f.code, f.severity) for f in report.runs[0].findings if f.severity != "note"})
