import math
import statistics as exact

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx.engine.results import statistics

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the simulation silences them

finite = st.floats(allow_nan=False, allow_infinity=False)
seeds = st.integers(0, 1000)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


@given(st.lists(finite, min_size=1, max_size=30))
def test_the_std_is_that_of_exact_arithmetic_for_any_finite_values(values):
    found = statistics.moments(np.array(values))
    slack = 1e-15 * max(map(abs, values)) + 1e-323
    assert found.std == pytest.approx(exact.pstdev(values), rel=1e-9, abs=slack)
    assert found.mean == pytest.approx(exact.mean(values), rel=1e-9, abs=10 * slack)


@given(seeds, st.integers(-300, 300), st.sampled_from([0, 1e3, 1e9]))
def test_the_std_survives_any_scale_and_a_mean_that_dominates(seed, exponent, mean):
    values = (normal(seed, 50) + mean) / (1 + mean) * 10.0**exponent
    assert statistics.moments(values).std == pytest.approx(exact.pstdev(values), rel=1e-6, abs=0)


def test_a_long_float32_tensor_keeps_its_digits():
    values = (normal(0, 3_000_000) + 3).astype(np.float32)
    assert statistics.moments(values).std == pytest.approx(values.std(dtype=np.float64), rel=1e-4)


@pytest.mark.parametrize("bad", [math.inf, -math.inf, math.nan])
def test_a_tensor_that_overflowed_has_an_infinite_std(bad):
    assert statistics.moments(np.array([1, bad])).std == math.inf


def test_equal_values_have_no_spread_at_all():
    assert statistics.moments(np.full(1000, 0.1)) == (0.1, 0, 0.1)


@given(seeds, st.integers(-300, 300), st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_pooling_gives_the_moments_of_the_whole(seed, exponent, sizes):
    parts = [(normal(seed + n, size) + n) * 10.0**exponent for n, size in enumerate(sizes)]
    found = statistics.pooled([(part.size, statistics.moments(part)) for part in parts])
    assert found.std == pytest.approx(exact.pstdev(np.concatenate(parts)), rel=1e-9, abs=0)


@given(seeds, st.sampled_from(["f4", "f8"]), st.integers(-30, 30), st.sampled_from([0, 1, 1e4]))
def test_a_products_moments_are_right_or_withheld(seed, dtype, exponent, offset):
    """With a large offset in one and centred rows in the other, the terms nearly cancel."""
    a, b = (normal(seed, 4, 30) + offset) * 10.0**exponent, normal(seed + 1, 4, 20)
    a, b = a.astype(dtype), (b - b.mean(0)).astype(dtype)
    found = statistics.product_moments(a, b)
    assert found or offset > 1 or abs(exponent) > 5
    if found:
        product = a.T.astype("f8") @ b
        assert found.std == pytest.approx(product.std(), rel=1e-4 if dtype == "f4" else 1e-9, abs=0)


@given(seeds, st.integers(-250, 250), st.sampled_from([1, 1e-4, 1e-10]))
def test_input_variation_follows_its_definition_at_any_scale(seed, exponent, spread):
    values = normal(seed, 5) + spread * normal(seed + 1, 8, 3, 5)
    expected = np.sqrt(values.var(0).mean() / np.mean(values**2))
    scaled = values * 10.0**exponent
    found = statistics.units(scaled, statistics.moments(scaled).rms)
    assert found.input_variation == pytest.approx(expected, rel=1e-4)


def test_a_unit_is_dead_only_if_it_is_zero_on_the_whole_batch():
    values = np.array([[0, 1.0, 0, 1], [0, -1, 2, 1]])
    assert statistics.units(values, 1).dead_fraction == 0.25


def test_saturation_is_within_a_hundredth_of_a_limit():
    assert statistics.saturated_fraction(np.array([-0.995, -0.98, 0, 0.991]), -1, 1) == 0.5


@given(seeds)
def test_token_cosine_is_the_mean_over_pairs_of_different_tokens(seed):
    values = normal(seed, 2, 4, 5) + 0.5
    unit = values / np.linalg.norm(values, axis=-1, keepdims=True)
    expected = (unit @ unit.mT)[:, ~np.eye(4, dtype=bool)].mean()
    assert statistics.token_cosine(values * 1e200) == pytest.approx(expected)
