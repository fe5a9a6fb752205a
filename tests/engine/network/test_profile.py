import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx.engine.network.activations import Activation
from initx.engine.network.profile import PROBE, Profile


@given(st.floats(-3, 3))
def test_a_leaky_relu_needs_the_gain_of_he_et_al(slope):
    profile = Activation("leaky_relu", (slope,)).profile
    assert profile.gain == pytest.approx(math.sqrt(2 / (1 + slope**2)), rel=1e-7)
    assert profile.holds and profile.homogeneous and not profile.limits


def test_a_squared_relu_needs_a_variance_of_two_thirds_and_does_not_hold():
    profile = Profile.of("squared", np.maximum(PROBE, 0) ** 2)  # E[relu(z)⁴] = 3/2
    assert profile.gain == pytest.approx(math.sqrt(2 / 3), rel=1e-7)
    assert not (profile.holds or profile.homogeneous)


@given(st.floats(0.1, 30), st.floats(0.5, 5))
def test_an_s_curve_is_run_at_the_same_share_of_its_range_whatever_its_scale(steepness, height):
    profile = Profile.of("s", height * np.tanh(steepness * PROBE))
    assert profile.gain * steepness * height == pytest.approx(1.108, abs=0.002)
    assert profile.limits == pytest.approx((-height, height))


@pytest.mark.parametrize(
    ("name", "holds"),
    [("selu", True), ("elu", True), ("tanh", True), ("gelu", False), ("silu", False)],
)
def test_a_gain_holds_only_where_the_fixed_point_attracts(name, holds):
    assert Activation.parse(name).profile.holds == holds
