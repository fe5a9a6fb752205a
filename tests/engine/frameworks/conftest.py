"""Running code in the real frameworks, and telling whether two draws are alike."""

import math
import warnings
from functools import lru_cache

import numpy as np
import pytest


def _keras(code, shape):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    return keras.initializers.get(eval(code, {"keras": keras}))(shape, dtype="float32")


def _jax(code, shape):
    jax = pytest.importorskip("jax")
    return eval(code, {"jax": jax})(jax.random.key(0), shape, jax.numpy.float32)


def _torch(code, shape):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    tensor = torch.nn.Parameter(torch.full(shape, math.nan))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # deprecated names, and a mean far from the bounds
        exec(code, {"torch": torch, "bias" if "(bias" in code else "weight": tensor})
    return tensor.detach()


@pytest.fixture(scope="module")
def run_in():
    """What a framework draws with this code, for a weight of this shape. Schemes share code."""

    @lru_cache(maxsize=128)
    def run(framework, code, shape):
        drawn = {"keras": _keras, "torch": _torch, "jax": _jax}[framework](code, shape)
        return np.asarray(drawn, np.float64)

    return run


def _distance(a, b):
    """Kolmogorov and Smirnov's: the widest gap between two empirical distributions."""
    points = np.concatenate([np.sort(a, None), np.sort(b, None)])
    order = points.argsort(kind="stable")  # it merges the two sorted halves
    gaps = np.cumsum(np.where(order < a.size, 1, -1))
    return np.abs(gaps[np.diff(points[order], append=np.inf) > 0]).max() / a.size


def _singular_values(values, axis):
    matrix = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
    short = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    return np.sqrt(np.abs(np.linalg.eigvalsh(short @ short.T)))[::-1]  # an SVD takes longer


@pytest.fixture
def assert_alike():
    """Asserts that a framework's draw and ours come from the distribution that we state."""

    def check(theirs, ours, weights):
        assert theirs.shape == ours.shape
        if not weights.random:
            np.testing.assert_allclose(theirs, ours, rtol=1e-6)
            return
        error = 1 / math.sqrt(np.count_nonzero(ours))
        low, high = weights.bounds
        slack = 1e-6 * weights.rms + 1e-6 * np.abs(ours).max()  # float32's rounding
        assert low - slack <= theirs.min() <= theirs.max() <= high + slack
        assert theirs.mean() == pytest.approx(weights.mean, abs=5 * weights.std * error)
        assert theirs.std() == pytest.approx(weights.std, rel=5 * error)
        assert _distance(theirs, ours) < 3.2 / math.sqrt(ours.size)  # one chance in 10,000
        if weights.name == "mirrored":
            assert np.array_equal(theirs == 0, ours == 0)
            wide = int(np.argmax(ours.shape))
            expected = _singular_values(ours, wide)[1:]  # a spare unit adds to the first by chance
            np.testing.assert_allclose(_singular_values(theirs, wide)[1:], expected, atol=1e-4)
        if weights.name == "delta_orthogonal":
            assert np.array_equal(theirs == 0, ours == 0)
        if weights.name == "sparse":
            even = [axis for axis in (0, 1) if np.ptp((ours == 0).sum(axis)) == 0]
            assert np.array_equal((theirs == 0).sum(even[0]), (ours == 0).sum(even[0]))
        if "orthogonal" in weights.name:
            flat = [a for a in range(ours.ndim) if np.ptp(_singular_values(ours, a)) < 1e-9]
            assert flat
            for axis in flat:
                expected = _singular_values(ours, axis)
                np.testing.assert_allclose(_singular_values(theirs, axis), expected, rtol=1e-4)

    return check
