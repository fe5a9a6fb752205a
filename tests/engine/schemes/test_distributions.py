import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx.engine.frameworks.description import sample
from initx.engine.schemes.distributions import CUT_STD, TruncatedNormal, Uniform

CUTS = [(-2, 2), (-1, 3), (1, 3), (-0.01, 0.02), (-100, 100), (-100, 0), (8, 9), (-40, -30)]


@pytest.mark.parametrize(("lower", "upper"), CUTS)
def test_a_truncated_normal_has_scipys_moments_and_distribution(lower, upper):
    stats = pytest.importorskip("scipy.stats")
    ours, theirs = TruncatedNormal(0.5, 3.0, lower, upper), stats.truncnorm(lower, upper, 0.5, 3.0)
    assert (ours.mean, ours.std) == pytest.approx((theirs.mean(), theirs.std()), rel=1e-7)
    assert stats.kstest(ours.draw(np.random.default_rng(0), (20_000,)), theirs.cdf).pvalue > 1e-3


def test_the_std_of_a_cut_at_two_follows_from_the_closed_form():
    density = math.exp(-2) / math.sqrt(2 * math.pi)
    assert pytest.approx(math.sqrt(1 - 4 * density / math.erf(2**0.5)), rel=1e-14) == CUT_STD


@given(st.floats(-50, 50), st.floats(1e-6, 100), st.floats(-3, 3).filter(lambda g: abs(g) > 0.1))
def test_a_truncated_normal_draws_what_it_states(lower, width, gain):
    distribution = TruncatedNormal(1.0, 2.0, lower, lower + width).scaled(gain)
    values = distribution.draw(np.random.default_rng(0), (4000,))
    low, high = distribution.bounds
    assert low <= values.min() <= values.max() <= high
    assert values.mean() == pytest.approx(distribution.mean, abs=5 * distribution.std / 63)
    assert values.std() == pytest.approx(distribution.std, rel=0.12)  # 5 errors of an exponential


def test_a_uniform_can_span_all_of_float64():
    distribution = Uniform(-1.7e308, 1.7e308)
    assert distribution.std == pytest.approx(1.7e308 / 3**0.5)
    assert np.isfinite(distribution.draw(np.random.default_rng(0), (100,))).all()


@pytest.mark.parametrize("shape", [(8, 20), (20, 8), (3, 2, 4, 5), (2, 2, 9), (1, 1)])
def test_orthogonal_rows_or_columns_are_orthonormal(shape):
    matrix = sample("orthogonal:gain=3", shape).reshape(-1, shape[-1])
    assert np.linalg.svd(matrix, compute_uv=False) == pytest.approx(3)


def test_orthogonal_matrices_favour_no_sign():
    # Without the sign fix after QR, the mean diagonal entry is −0.07 here.
    diagonals = [np.diagonal(sample("orthogonal", (64, 64), seed=seed)) for seed in range(20)]
    assert abs(np.mean(diagonals)) < 4 * (1 / 8) / math.sqrt(20 * 64)


def test_on_an_even_window_dirac_and_delta_orthogonal_pick_different_centres():
    dirac = sample("torch.dirac", (4, 4, 2, 2), layout="keras")
    delta = sample("jax.delta_orthogonal", (4, 4, 2, 2))
    assert np.argwhere(dirac.any((2, 3))).tolist() == [[2, 2]]
    assert np.argwhere(delta.any((2, 3))).tolist() == [[1, 1]]


def test_sparse_zeroes_the_same_number_of_each_inputs_weights_in_different_places():
    zeros = sample("torch.sparse:sparsity=0.21", (50, 30)) == 0
    assert zeros.sum(0).tolist() == [11] * 30
    assert len({column.tobytes() for column in zeros.T}) == 30
