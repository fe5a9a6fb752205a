import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import initx
from initx.engine.results.histogram import Histogram


@given(st.lists(st.floats(), min_size=1, max_size=40), st.integers(1, 70))
def test_every_value_is_counted_once_between_finite_ordered_edges(values, bins):
    histogram = Histogram.of(np.array(values), bins)
    assert histogram.zeros == values.count(0)
    assert histogram.not_finite == sum(not math.isfinite(value) for value in values)
    assert histogram.total == len(values)
    edges = histogram.edges
    assert len(edges) == bins + 1
    assert all(math.isfinite(a) and a <= b for a, b in pairwise(edges))
    assert all(edges[0] <= value <= edges[-1] for value in values if math.isfinite(value))


@pytest.mark.parametrize("scale", [1, 2.0**-1000, 2.0**1020])
def test_counts_are_numpys_at_any_scale(scale):
    values = np.random.default_rng(0).standard_normal(300_000)
    counts, edges = np.histogram(values, 64)
    histogram = Histogram.of(values * scale)
    np.testing.assert_array_equal(histogram.counts, counts)
    np.testing.assert_allclose(np.divide(histogram.edges, scale), edges, atol=1e-14)


@given(st.integers(1, 200))
def test_resampling_keeps_the_total(columns):
    histogram = Histogram.of(np.random.default_rng(0).standard_normal(1000))
    assert histogram.resampled(columns).sum() == pytest.approx(1000)


@pytest.mark.parametrize("of", ["activation", "preactivation", "gradient", "weight"])
def test_a_layers_histogram_is_of_the_tensor_that_was_asked_for(of):
    data = np.random.default_rng(0)
    x, target = data.standard_normal((2, 256, 64))
    w = np.random.default_rng(1).standard_normal((64, 64)) * math.sqrt(2 / 64)
    h = np.maximum(x @ w, 0)
    tensor = {"activation": h, "preactivation": x @ w, "gradient": (h - target) / 256, "weight": w}
    (found,) = initx.histogram("he", depth=1, layer=1, of=of).to_dict()["histograms"]
    values = tensor[of]
    assert found["zeros"] == (values == 0).sum()
    assert (
        found["counts"]
        == np.histogram(values[values != 0], 64, (values.min(), values.max()))[0].tolist()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 51}, "layers are 0 to 50"),
        ({"layer": 0, "of": "weight"}, "layer 0 is the input"),
        ({"of": "wieght"}, "did you mean weight"),
    ],
)
def test_a_histogram_that_does_not_exist_is_refused(options, message):
    with pytest.raises(initx.InputError, match=message):
        initx.histogram(**options)
