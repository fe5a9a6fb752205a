"""The scripts that a user would write in place of initx: He weights, ReLU and an mse loss.

Each takes the sizes and returns a function that runs some trials and gives each trial's
per-layer figures. `floor` does only the weight draws and the three matrix products.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

DEPTH, BATCH = 50, 256

Trials = Callable[[int], list[Any]]


def _data(width: int, dtype: str) -> Any:
    return np.random.default_rng(0).standard_normal((2, BATCH, width)).astype(dtype)


def _forward_figures(xp: Any, w: Any, z: Any, h: Any, **population: int) -> list[Any]:
    rms = xp.sqrt((h * h).mean())
    dead = (h == 0).all(0).sum() / h.shape[1]
    variation = xp.sqrt(h.var(0, **population).mean()) / rms
    stds = [tensor.std(**population) for tensor in (h, z, w)]
    return [h.mean(), rms, dead, variation, *stds]


def with_numpy(width: int, dtype: str) -> Trials:
    x, target = _data(width, dtype)

    def trial(seed: int) -> Any:
        rng, h, tape, figures = np.random.default_rng(seed), x, [], []
        for _ in range(DEPTH):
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


def with_torch(width: int, dtype: str) -> Trials:
    import torch

    x, target = torch.from_numpy(_data(width, dtype))

    def trial(seed: int) -> Any:
        torch.manual_seed(seed)
        h, tape, figures = x.clone().requires_grad_(), [], []
        for _ in range(DEPTH):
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


def with_jax(width: int, dtype: str) -> Trials:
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
        keys = jax.random.split(jax.random.key(seed), DEPTH)
        h, (tape, figures) = jax.lax.scan(forward, x, keys)
        return figures + jax.lax.scan(backward, (h - target) / BATCH, tape, reverse=True)[1]

    return lambda trials: jax.block_until_ready([trial(1 + t, x, target) for t in range(trials)])


def floor(width: int, dtype: str) -> Trials:
    x, _ = _data(width, dtype)

    def trial(seed: int) -> None:
        rng = np.random.default_rng(seed)
        for _ in range(DEPTH):
            w = rng.standard_normal((width, width)).astype(dtype, copy=False)
            x @ w, x @ w.T, x.T @ x

    def run(trials: int) -> list[Any]:
        with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
            return list(pool.map(trial, range(trials)))

    return run


PEERS = {"numpy": with_numpy, "PyTorch": with_torch, "JAX": with_jax}
