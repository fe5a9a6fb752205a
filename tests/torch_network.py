"""The networks that initx simulates, written with PyTorch's own operations."""

from itertools import pairwise

from torch.nn import functional


def layer_outputs(o, h, parameters, dropout=lambda x: x, gate=lambda: 0):
    """Yields each layer's output for the settings `o`.

    `parameters` takes a shape in Keras's order, and returns the next weight and its bias.
    """
    *window, inputs, width = o["kernel"]
    widths = o["sizes"] or [inputs] + [width] * o["depth"]
    skips = sum(a == b for a, b in pairwise(widths)) * (2 if o["tokens"] else 1)

    def f(x):
        return dropout(getattr(functional, o["activation"].partition(":")[0])(x))

    def linear(x, outputs):
        w, bias = parameters((*window, x.shape[-1], outputs))
        if not window:
            return x @ w + bias
        convolve = getattr(functional, f"conv{len(window)}d")
        y = convolve(x.movedim(-1, 1), w.movedim((-1, -2), (0, 1)), padding="same")
        return y.movedim(1, -1) + bias

    def norm(x, position):
        if o["norm"] == "none" or o["norm_position"] != position:
            return x
        if o["norm"] == "batch":
            return functional.batch_norm(x.movedim(-1, 1), None, None, training=True).movedim(1, -1)
        return getattr(functional, f"{o['norm']}_norm")(x, x.shape[-1:], eps=1e-5)

    def block(x, branch, outputs):
        y = branch(norm(x, "pre"), outputs)
        if y.shape == x.shape:
            y = x + y * (gate() if o["residual"] == "zero" else 1) / skips**power
        return norm(y, "post")

    def attention(x, outputs):
        heads = [linear(x, width).unflatten(-1, (o["heads"], -1)).transpose(1, 2) for _ in "qkv"]
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return linear(mixed.transpose(1, 2).flatten(2), outputs)

    def feed_forward(x, outputs):
        return linear(f(linear(x, 4 * width)), outputs)

    power = 0.5 * (o["residual"] == "scaled")
    for layer, outputs in enumerate(widths[1:]):
        if o["tokens"]:
            h = block(block(h, attention, outputs), feed_forward, outputs)
        elif o["residual"] == "none":
            h = norm(f(norm(linear(h, outputs), "pre")), "post")
        elif layer == 0 and inputs != width:
            h = linear(h, outputs)
        else:
            h = block(h, lambda x, outputs: linear(f(x), outputs), outputs)
        yield h
