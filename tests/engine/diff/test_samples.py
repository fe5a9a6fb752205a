"""Two draws of one distribution never differ, and draws of two do."""

import numpy as np
import pytest

from initx.engine.diff.samples import Sample, difference


def sample(values):
    return Sample(np.asarray(values, np.float32).reshape(-1, 1), 1e-5)


def cut(rng, size):
    z = rng.normal(size=2 * size + 50)
    return z[abs(z) < 2][:size] / 0.8796


DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(-(3**0.5), 3**0.5, n),
    "truncated": cut,
    "near one": lambda rng, n: rng.normal(1, 0.02, n),
    "heavy tails": lambda rng, n: rng.standard_t(3, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "eight copies": lambda rng, n: np.outer([1, -1] * 4, rng.normal(size=n + 1)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_two_seeds_never_differ_at_any_size(name):
    rng = np.random.default_rng(0)
    for size in (1, 2, 3, 5, 10, 40, 2000):
        samples = [sample(DRAWS[name](rng, size)) for _ in range(20)]
        assert not any(map(difference, samples, samples[1:])), size


@pytest.mark.parametrize(
    ("a", "b", "size", "kind"),
    [
        ("normal", lambda x: 1.03 * x, 100_000, "std"),
        ("normal", lambda x: 50 * x, 10, "std"),
        ("normal", lambda x: x + 0.5, 1000, "mean"),
        ("normal", lambda x: 0 * x, 1, "constant"),
        ("normal", lambda x: np.append(x[1:], np.nan), 10, "finite"),
        ("uniform", lambda x: 1.14 * x, 200, "std"),
        ("uniform", lambda x: 3**0.5 * x, 64, "std"),
        ("normal", lambda x: 1.003 * x, 100_000, None),
    ],
)
def test_a_difference_is_told_by_its_kind(a, b, size, kind):
    rng = np.random.default_rng(0)
    assert difference(sample(DRAWS[a](rng, size)), sample(b(DRAWS[a](rng, size)))) == kind


@pytest.mark.parametrize(("a", "b"), [("normal", "uniform"), ("normal", "truncated")])
def test_families_of_one_std_are_told_apart(a, b):
    rng = np.random.default_rng(0)
    assert difference(sample(DRAWS[a](rng, 4096)), sample(DRAWS[b](rng, 4096))) == "shape"


@pytest.mark.parametrize("shape", [(3, 3), (4, 16), (90, 70)])
def test_orthogonal_matrices_are_known_and_normal_ones_are_not(shape):
    rng = np.random.default_rng(0)
    square = np.linalg.qr(rng.normal(size=(max(shape),) * 2)).Q
    assert Sample(0.3 * square[: shape[0], : shape[1]].astype("f"), 1e-5).orthogonal
    assert not any(Sample(rng.normal(size=shape), 1e-5).orthogonal for _ in range(30))
