import numpy as np
import pytest

from initx.engine.experiments.experiment import Experiment
from initx.engine.kernel import Kernel
from initx.engine.network import operations as ops
from initx.engine.network import windows
from initx.engine.network.activations import FUNCTIONS, Activation


class Replay:
    """A scope that hands out the same parameters and masks on every pass."""

    copies, product, each = (), staticmethod(np.matmul), staticmethod(map)

    def __init__(self):
        self.weights, self.products = [], []

    def start(self):
        self._rng, self._count = np.random.default_rng(3), 0
        return self

    def parameters(self, kernel):
        drawn = self._rng.standard_normal(kernel.keras_shape) / np.sqrt(kernel.fan_in)
        if self._count == len(self.weights):
            self.weights.append(drawn)
        self._count += 1
        bias = self._rng.standard_normal(kernel.outputs)
        return self.weights[self._count - 1], bias, self.weight_gradient

    def keep(self, shape, probability):
        return self._rng.random(shape) < probability

    def store(self, values):
        return values

    def show(self, name, values):
        pass

    def weight_gradient(self, x, dy, dw):
        self.products.extend([x.T @ dy] if dw is None else dw.reshape(-1, *dw.shape[-2:]))


def slopes(loss, values):
    """Central differences, by changing `values` in place."""
    result = np.empty_like(values)
    for index in np.ndindex(values.shape):
        kept = values[index]
        values[index] = kept + 1e-6
        above = loss()
        values[index] = kept - 1e-6
        result[index] = (above - loss()) / 2e-6
        values[index] = kept
    return result


def assert_gradients(operation, shape):
    rng, scope = np.random.default_rng(0), Replay()
    x = rng.standard_normal(shape)
    y, backward = operation(x, scope.start())
    dy = rng.standard_normal(y.shape)

    def loss():
        return (operation(x, scope.start())[0] * dy).sum()

    np.testing.assert_allclose(backward(dy), slopes(loss, x), atol=1e-6)
    expected = [
        tap
        for weights in scope.weights
        for tap in slopes(loss, weights).reshape(-1, *weights.shape[-2:])
    ]
    assert len(scope.products) == len(expected)
    for tap in expected:
        assert any(p.shape == tap.shape and np.abs(p - tap).max() < 1e-6 for p in scope.products)


@pytest.mark.parametrize(
    "name", [*FUNCTIONS, "sine:omega=2", "leaky_relu:slope=-0.3", "elu:alpha=2"]
)
def test_an_activation_has_the_slope_of_finite_differences(name):
    assert_gradients(ops.Activate(Activation.parse(name)), (6, 7))


@pytest.mark.parametrize(
    ("operation", "shape"),
    [
        (ops.Dense(Kernel((4, 3))), (5, 4)),
        (ops.Dense(Kernel((3, 4), "torch")), (2, 5, 4)),
        (ops.Convolution(Kernel((3, 2, 3))), (2, 5, 2)),
        (ops.Convolution(Kernel((2, 3, 2, 3))), (2, 4, 3, 2)),
        (ops.Convolution(Kernel((5, 4, 1, 2))), (2, 2, 1, 1)),
        (ops.Convolution(Kernel((2, 1, 3, 2, 2), "torch")), (1, 3, 2, 3, 1)),
        *((ops.Norm(kind), s) for kind in ("batch", "layer", "rms") for s in [(4, 5), (3, 2, 4)]),
        (ops.Dropout(0.4), (5, 4)),
        (ops.Attention(ops.Dense(Kernel((6, 6))), 2), (2, 4, 6)),
        (ops.Residual(ops.Dense(Kernel((4, 4))), 0.3), (3, 4)),
    ],
    ids=str,
)
def test_an_operation_has_the_gradients_of_finite_differences(operation, shape):
    assert_gradients(operation, shape)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "3x4", "norm": "batch", "dropout": 0.2},
        {"kernel": "3x4", "norm": "rms", "norm_position": "post", "residual": "scaled"},
        {"kernel": "3x2x3", "spatial": 3, "norm": "layer", "residual": "plain"},
        {"arch": "transformer", "width": 4, "heads": 2, "tokens": 3, "depth": 1},
    ],
    ids=str,
)
def test_a_whole_network_has_the_gradients_of_finite_differences(options):
    experiment = Experiment.parse("he", **{"depth": 3, "batch": 3, "activation": "gelu"} | options)
    assert_gradients(ops.Chain(tuple(experiment.network.layers)), experiment.input_shape)


@pytest.mark.parametrize("values", [1, 150, 500])
def test_a_convolution_in_pieces_has_the_same_gradients(monkeypatch, values):
    monkeypatch.setattr(windows, "PIECE_VALUES", values)
    assert_gradients(ops.Convolution(Kernel((2, 3, 2, 2))), (3, 5, 3, 2))


def test_a_convolution_is_the_sum_over_its_window_with_zeros_beyond_the_border():
    x, scope = np.random.default_rng(1).standard_normal((2, 4, 5, 2)), Replay()
    y, _ = ops.Convolution(Kernel((3, 2, 2, 3)))(x, scope.start())
    w, bias, _ = scope.start().parameters(Kernel((3, 2, 2, 3)))
    padded = np.pad(x, [(0, 0), (1, 1), (0, 1), (0, 0)])
    for i, j in np.ndindex(4, 5):
        expected = np.einsum("bhwc,hwcd->bd", padded[:, i : i + 3, j : j + 2], w) + bias
        np.testing.assert_allclose(y[:, i, j], expected)


@pytest.mark.parametrize("kind", ["batch", "layer", "rms"])
def test_a_norm_copes_with_values_whose_squares_overflow(kind):
    x = np.random.default_rng(0).standard_normal((8, 8))
    with np.errstate(over="ignore"):
        huge, _ = ops.Norm(kind)(x * 1e200, Replay())
    np.testing.assert_allclose(huge, ops.Norm(kind)(x * 1e8, Replay())[0])
