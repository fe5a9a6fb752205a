"""The scripts that a user would write in place of initx: He weights, ReLU and an mse loss.

Each takes the sizes and returns a function that runs some trials and gives each trial's
per-layer figures. `floor` does only the weight draws and the three matrix products, with
each trial on one core.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

BATCH = 256

Trials = Callable[[int], list[Any]]


def _data(width: int, dtype: str) -> Any:
    return np.random.default_rng(0).standard_normal((2, BATCH, width)).astype(dtype)


def _forward_figures(xp: Any, w: Any, z: Any, h: Any, **population: int) -> list[Any]:
    rms = xp.sqrt((h * h).mean())
    dead = (h == 0).all(0).sum() / h.shape[1]
    variation = xp.sqrt(h.var(0, **population).mean()) / rms
    stds = [tensor.std(**population) for tensor in (h, z, w)]
    return [h.mean(), rms, dead, variation, *stds]


def with_numpy(width: int, dtype: str, depth: int) -> Trials:
    x, target = _data(width, dtype)

    def trial(seed: int) -> Any:
        rng, h, tape, figures = np.random.default_rng(seed), x, [], []
        for _ in range(depth):
            w = (rng.standard_normal((width, width)) * math.sqrt(2 / width)).astype(dtype)
            z = h @ w
            tape.append((h, w, z))
            h = np.maximum(z, 0)
            figures.append(_forward_figures(np, w, z, h))
        g = (h - target) / BATCH
        for (h, w, z), row in zip(reversed(tape), reversed(figures), strict=True):
            dz = g * (z > 0)
            row += [g.std(), (h.T @ dz).std()]
            g = dz @ w.T
        return figures

    return lambda trials: [trial(1 + t) for t in range(trials)]


def with_torch(width: int, dtype: str, depth: int) -> Trials:
    import torch

    x, target = torch.from_numpy(_data(width, dtype))

    def trial(seed: int) -> Any:
        torch.manual_seed(seed)
        h, tape, figures = x.clone().requires_grad_(), [], []
        for _ in range(depth):
            w = (torch.randn(width, width, dtype=x.dtype) * math.sqrt(2 / width)).requires_grad_()
            z = h @ w
            h = torch.relu(z)
            h.retain_grad()
            tape.append((h, w))
            with torch.no_grad():
                figures.append(_forward_figures(torch, w, z, h, correction=0))
        ((h - target).square().sum() / (2 * BATCH)).backward()
        for pair, row in zip(tape, figures, strict=True):
            row += [tensor.grad.std(correction=0) for tensor in pair]
        return [[float(value) for value in row] for row in figures]

    return lambda trials: [trial(1 + t) for t in range(trials)]


def with_jax(width: int, dtype: str, depth: int) -> Trials:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    x, target = map(jnp.asarray, _data(width, dtype))

    def forward(h: Any, key: Any) -> Any:
        w = jax.random.normal(key, (width, width), dtype) * math.sqrt(2 / width)
        z = h @ w
        out = jnp.maximum(z, 0)
        return out, ((h, w, z), _forward_figures(jnp, w, z, out))

    def backward(g: Any, saved: Any) -> Any:
        h, w, z = saved
        dz = g * (z > 0)
        return dz @ w.T, [g.std(), (h.T @ dz).std()]

    @jax.jit
    def trial(seed: int, x: Any, target: Any) -> Any:
        keys = jax.random.split(jax.random.key(seed), depth)
        h, (tape, figures) = jax.lax.scan(forward, x, keys)
        return figures + jax.lax.scan(backward, (h - target) / BATCH, tape, reverse=True)[1]

    return lambda trials: jax.block_until_ready([trial(1 + t, x, target) for t in range(trials)])


def floor(width: int, dtype: str, depth: int) -> Trials:
    x, _ = _data(width, dtype)

    def trial(seed: int) -> None:
        rng = np.random.default_rng(seed)
        for _ in range(depth):
            w = rng.standard_normal((width, width)).astype(dtype, copy=False)
            x @ w, x @ w.T, x.T @ x

    def run(trials: int) -> list[Any]:
        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(trial, range(trials)))

    return run


def race_with_torch(
    depth: int, width: int, f: Any = None, fill: Any = None
) -> Callable[[], list[float]]:
    """The five attempts of `initx train` in eager PyTorch with fused optimizers.

    The activation `f` is ReLU, and what fills each weight is He's normal, unless they are given.
    """
    import torch

    f, fill = f or torch.relu, fill or torch.nn.init.kaiming_normal_

    def run() -> list[float]:
        torch.manual_seed(0)
        centres = torch.randn(10, width)

        def examples(count: int) -> Any:
            labels = torch.randint(10, (count,))
            return (centres[labels] + torch.randn(count, width)) / math.sqrt(2), labels

        def logits(h: Any, weights: list[Any]) -> Any:
            for w in weights[:-1]:
                h = f(h @ w)
            return h @ weights[-1]

        start = [torch.empty(width, width) for _ in range(depth)]
        for w in start:
            fill(w.T)  # stored as in, out, which spares a transpose at every step
        start.append(torch.randn(width, 10) / math.sqrt(width))
        batches, held_out, accuracies = [examples(64) for _ in range(200)], examples(1000), []
        for kind, rates in (
            (torch.optim.Adam, (1e-4, 1e-3, 3e-3)),
            (torch.optim.SGD, (1e-3, 1e-2)),
        ):
            for rate in rates:
                weights = [w.clone().requires_grad_() for w in start]
                optimizer = kind(weights, lr=rate, fused=True)
                for x, labels in batches:
                    optimizer.zero_grad()
                    torch.nn.functional.cross_entropy(logits(x, weights), labels).backward()
                    optimizer.step()
                with torch.no_grad():
                    right = logits(held_out[0], weights).argmax(1) == held_out[1]
                accuracies.append(float(right.float().mean()))
        return accuracies

    return run


PEERS = {"numpy": with_numpy, "PyTorch": with_torch, "JAX": with_jax}
