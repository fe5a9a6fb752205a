"""Repeated units, and whether a matrix looks trained."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx.engine.kernel import Kernel
from initx.engine.weights.summary import blocks_of
from initx.engine.weights.tensors import Tensor


def audited(values, layout="torch"):
    return Tensor.of("w", Kernel(values.shape, layout), values.dtype.name, blocks_of(values))


@given(st.lists(st.integers(0, 4), min_size=2, max_size=9), st.integers(1, 70), st.booleans())
def test_copies_are_counted_wherever_the_blocks_end(picks, block, torch):
    pool = np.random.default_rng(0).standard_normal((5, 3, 2)).astype(np.float16)
    pool[0] = 0
    values = pool[picks].astype(np.float32) if torch else pool[picks].T.astype(np.float64)
    blocks = np.split(values.reshape(-1), range(block, values.size, block))
    tensor = Tensor.of("w", Kernel(values.shape, "torch" if torch else "keras"), "float32", blocks)
    assert tensor.units.copies == np.count_nonzero(picks) - len(set(picks) - {0})
    assert tensor.repeats == (len(set(picks)) == 1 and picks[0] != 0)


@pytest.mark.parametrize("layout", ["torch", "keras"])
def test_units_with_the_same_values_in_another_order_are_no_copies(layout):
    for values in (
        np.eye(256),
        (-1.0) ** np.bitwise_count(np.arange(256)[:, None] & np.arange(256)),
    ):
        assert audited(values, layout).units.copies == 0


def test_no_draw_looks_trained():
    rng = np.random.default_rng(0)
    for _ in range(30):
        shape = tuple(rng.integers(32, 100, 2))
        normal = rng.standard_normal(shape)
        spiked = normal.copy()
        spiked[3, 4] = 500
        fused = np.concatenate([normal, 5 * rng.standard_normal(shape)])
        sparse = normal * (rng.random(shape) < 0.4)
        for values in (normal, rng.uniform(-1, 1, shape), spiked, fused, sparse):
            assert not audited(values).trained


def test_gradient_descent_makes_a_matrix_look_trained():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((256, 64))
    targets = inputs @ rng.standard_normal((64, 2)) @ rng.standard_normal((2, 96)) / 8
    weights = rng.standard_normal((64, 96)) / 8
    assert not audited(weights, "keras").trained
    for _ in range(20):
        weights -= 0.1 * inputs.T @ (inputs @ weights - targets) / 256
    assert audited(weights, "keras").trained
