import ast
import json
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from initx.engine.errors import InputError
from initx.engine.frameworks.description import KINDS, describe, sample
from initx.engine.frameworks.overview import catalogue
from initx.engine.kernel import Kernel


def test_facts_show_the_arithmetic():
    assert describe("he_normal", "5x5x3x6").facts() == [
        ("receptive field", "5·5 = 25"),
        ("fan_in", "25·3 = 75"),
        ("fan_out", "25·6 = 150"),
        ("true fans", "75 / 150"),
        ("std", "√(2/75) = 0.1633"),
        ("limit", "±0.3713"),
    ]


def test_facts_show_a_mean_a_range_and_a_bias():
    facts = dict(describe("torch.uniform:bias_std=0.1", "4x4").facts())
    assert (facts["mean"], facts["limit"], facts["bias"]) == ("0.5", "0 to 1", "normal, std 0.1")


def test_the_layout_is_the_schemes_unless_given():
    assert describe("kaiming_normal", "6x3x5x5").fan_in == 75
    assert describe("kaiming_normal", "5x5x3x6", layout="keras").fan_in == 75
    assert describe("kaiming_normal", Kernel((5, 5, 3, 6))).fan_in == 75
    assert describe("he_normal", "torch.Size([6, 3, 5, 5])").fan_in == 75


def test_pytorch_fills_a_vector_but_has_no_fans_for_it():
    document = describe("torch.normal", "7").to_dict()
    assert (document["std"], document["fan_in"]) == (1, None)


def test_an_empty_axis_needs_a_named_framework():
    assert sample("torch.dirac", "4x4x0").shape == (4, 4, 0)
    with pytest.raises(InputError, match="at least 1"):
        describe("he_normal", "0x4")


@pytest.mark.parametrize("shape", ["64x3x7x7", "6x3x5x5", "256x64x1x1", "32x1x3x3", "32x16x3"])
def test_a_shape_in_the_other_layout_gets_a_note_and_is_not_reinterpreted(shape):
    sizes = [int(size) for size in shape.split("x")]
    as_keras = describe("he", sizes)
    assert "--layout torch" in as_keras.notes[0]
    assert as_keras.fan_in == math.prod(sizes[:-1])
    assert describe("he", sizes, layout="torch").notes == ()
    assert "--layout keras" in describe("kaiming_normal", [*sizes[2:], *sizes[1::-1]]).notes[0]


@pytest.mark.parametrize(
    "shape", ["3x3x3x3", "1x7x64x128", "16x16x3x768", "1x1x8x8", "31x512x1", "3x7x7x3x64", "4x4x16"]
)
def test_an_ordinary_shape_gets_no_note(shape):
    assert describe("he", shape).notes == ()


def test_a_shape_split_into_heads_points_to_attention():
    assert "--kind attention" in describe("he", "512x8x64").notes[0]


def test_keras_ignoring_a_lone_list_of_axes_is_noted():
    assert "both" in describe("he_normal:input_axes=[0]", "3x8x64").notes[0]


def test_a_sample_is_the_documented_numpy_recipe():
    expected = np.random.default_rng(5).standard_normal((8, 3)) * math.sqrt(2 / 8)
    assert np.array_equal(sample("he:seed_offset=2", (8, 3), seed=3), expected)
    assert np.array_equal(sample("he", (3, 8), seed=5, layout="torch"), expected.T)


@pytest.mark.parametrize(("shape", "seed"), [("100000x100000", 1), ("4x4", -1), ("4x4", "one")])
def test_an_oversized_sample_or_a_bad_seed_is_refused(shape, seed):
    with pytest.raises(InputError, match=r"reduce it|seed must"):
        sample("he", shape, seed=seed)


def test_a_small_kernels_measured_std_is_that_of_its_sample():
    assert describe("he", "5x5x3x6").measured_std() == pytest.approx(sample("he", "5x5x3x6").std())


@pytest.mark.parametrize("scheme", catalogue().schemes, ids=str)
def test_a_huge_kernel_is_described_and_measured_in_little_memory(scheme):
    matrix = scheme.entry.name in ("identity", "eye", "sparse")
    kernel = Kernel((10**9, 10**9) if matrix else (3, 3, 10**9, 10**9))
    np.random.default_rng()  # its import is not what is measured
    tracemalloc.start()
    try:
        description = describe(scheme, kernel)
        measured, stated = description.measured_std(), description.to_dict()["std"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert measured == pytest.approx(stated, rel=0.03)  # five standard errors of 16,384 values
    assert peak < 2e6


NUMBERS = st.sampled_from([0, 1, -1, 2, 1e300, -1e300, 1.7e308, 1e-300]) | st.floats()
WORDS = {
    "mode": ["fan_in", "fan_out", "fan_avg", "fan_geo_avg"],
    "distribution": ["normal", "uniform", "truncated_normal"],
    "nonlinearity": ["leaky_relu", "tanh"],
    "groups": [1, 2],
    "seed_offset": [0, 2**64],
    "column_axis": [0, 1, -1, -2, 3],
}


STARTS = st.sampled_from(catalogue().schemes)


@st.composite
def schemes(draw):
    start = draw(STARTS)
    arguments = dict(start.given)
    for key in draw(st.lists(st.sampled_from(list(start.parameters)), max_size=4)):
        axes = st.lists(st.integers(-2, 2), max_size=3)
        words = st.sampled_from(WORDS[key]) if key in WORDS else None
        arguments[key] = draw(words if words is not None else axes if "_ax" in key else NUMBERS)
    return f"{start.entry.full_name}({', '.join(f'{k}={v}' for k, v in arguments.items())})"


LAYERS = st.just({}) | st.fixed_dictionaries(
    {},
    optional={
        "layout": st.sampled_from(["keras", "torch"]),
        "kind": st.sampled_from(KINDS),
        "groups": st.integers(1, 3),
        "stride": st.sampled_from([1, 2, "2x3", 10**9]),
    },
)


@settings(max_examples=500)
@given(schemes(), st.lists(st.sampled_from([4, 12, 3, 1, 0, 10**9]), max_size=5), LAYERS)
def test_anything_gives_strict_json_and_valid_code_or_an_input_error(scheme, shape, layer):
    try:
        description = describe(scheme, shape, **layer)
    except InputError as error:
        assert str(error).isprintable()
        return
    document = json.loads(json.dumps(description.to_dict(), allow_nan=False))
    assert document["std"] >= 0
    assert "nan" not in str(description)
    assert description.measured_std() >= 0 or 0 in shape
    for code in filter(None, document["code"].values()):
        ast.parse(code)
    if not description.kernel.size and 10**9 in shape:
        with pytest.raises(InputError, match="past the limit"):
            sample(scheme, description.kernel)
    elif description.kernel.size < 1000:
        values = sample(scheme, description.kernel)
        assert list(values.shape) == shape
        assert not np.isnan(values).any()
