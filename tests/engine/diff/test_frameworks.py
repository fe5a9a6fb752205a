"""A port in each framework. Its fix is run as printed, and the port is then compared afresh."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import initx

torch, keras, jax = map(pytest.importorskip, ("torch", "keras", "jax"))
linen, nnx, eqx = map(pytest.importorskip, ("flax.linen", "flax.nnx", "equinox"))

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_example_differs_everywhere_and_agrees_after_its_fix():
    a, b = (runpy.run_path(EXAMPLES / f"{x}_lstm.py")["build"]()[0] for x in ("keras", "torch"))
    result = initx.diff(a, b, strict=True)
    assert [pair.differs for pair in result.pairs] == [True] * 6
    assert result.pairs[0].ratio == pytest.approx(3**0.5 / 0.05, rel=0.01)
    exec(result.fix.code, {"model": b})
    assert initx.diff(a, b, strict=True).ok


def zeros(*arguments, dtype=None):
    """An initializer that compiles nothing."""
    return np.zeros(next(x for x in arguments if isinstance(x, tuple)), np.float32)


def in_keras():
    model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(32, kernel_initializer=zeros)])
    return model, {"model": model}, lambda after: (after["model"], *after["model"].weights)


def in_linen():
    model = linen.Dense(32, kernel_init=zeros)
    variables = {"params": {"kernel": zeros((16, 32)), "bias": zeros((32,))}}

    def result(after):
        return model.bind(after["variables"]), *map(
            after["variables"]["params"].get, ("kernel", "bias")
        )

    return (model, np.eye(16)), {"variables": variables}, result


def in_nnx():
    model = nnx.Linear(16, 32, kernel_init=zeros, bias_init=zeros, rngs=nnx.Rngs(0))
    return model, {"model": model}, lambda _: (model, model.kernel[...], model.bias[...])


class Affine(eqx.Module):
    weight: jax.Array
    bias: jax.Array

    def __call__(self, x):
        return self.weight @ x + self.bias


def in_equinox():
    model = Affine(zeros((32, 16)), zeros((32,)))
    return model, {"model": model}, lambda x: (x["model"], x["model"].weight.T, x["model"].bias)


@pytest.mark.parametrize("port", [in_keras, in_linen, in_nnx, in_equinox])
def test_the_fix_runs_in_the_framework_of_b(port):
    a = torch.nn.Linear(16, 32)
    torch.nn.init.orthogonal_(a.weight, 2)
    a.bias.data = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(8)
    b, names, result = port()
    found = initx.diff(a, b, strict=True)
    assert [pair.differs for pair in found.pairs] == [True, True] and not found.fix.remaining
    assert not initx.diff(a, b, fix=False).ok  # trying the fix left B alone
    exec(found.fix.code, names)
    b, kernel, bias = result(names)
    assert initx.diff(a, b, strict=True).ok
    kernel = np.asarray(kernel)
    assert np.allclose(kernel @ kernel.T, 4 * np.eye(16), atol=1e-4)
    assert np.array_equal(bias, a.bias.data)


def test_an_nnx_model_without_inputs_is_in_the_order_of_its_definition():
    class Stack(nnx.Module):
        def __init__(self):
            self.stem, self.head = in_nnx()[0], in_nnx()[0]

        def __call__(self, x):
            return self.stem(x) + self.head(x)

    a = torch.nn.ModuleList([torch.nn.Linear(16, 32), torch.nn.Linear(16, 32)])
    first = initx.diff(a, Stack(), fix=False).pairs[0]
    assert (first.a, first.b, first.paired_by) == ("0.weight", "stem.kernel", "order")
