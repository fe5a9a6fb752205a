import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx import InputError
from initx.engine.network import gaussian
from initx.engine.network.activations import FUNCTIONS, Activation


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_slopes_are_pytorchs(name):
    torch = pytest.importorskip("torch")
    z = torch.linspace(-19, 19, 1001, dtype=torch.float64, requires_grad=True)
    written = {"linear": z * 1, "relu2": z.relu() ** 2, "sine": (30 * z).sin()}
    theirs = written[name] if name in written else getattr(torch.nn.functional, name)(z)
    theirs.sum().backward()
    value, slope = Activation.parse(name)(z.detach().numpy())
    np.testing.assert_allclose(value, theirs.detach(), atol=1e-13)
    np.testing.assert_allclose(slope * np.ones(1001), z.grad, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_activation_keeps_its_type_and_stays_finite_over_the_whole_range(name, dtype):
    info = np.finfo(dtype)
    z = np.array([-info.max / 4, -1e3, -info.tiny, 0, info.tiny, 1e3, info.max / 4], dtype)
    z[[0, -1]] = z[[0, -1]] if name not in ("relu2", "sine") else [-1e12, 1e12]  # they enlarge z
    with np.errstate(all="ignore"):
        value, slope = Activation.parse(name)(z)
    assert (value * slope).dtype == dtype
    assert np.isfinite(value).all()
    assert np.isfinite(slope).all()


@given(st.floats(-45, 45))
def test_the_normal_distribution_function_is_that_of_erfc(z):
    expected = math.erfc(-z / math.sqrt(2)) / 2
    assert gaussian.cdf(np.array([z]))[0] == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize(
    "text",
    [
        "leaky_relu:slope=0.2",
        "LeakyReLU(0.2)",
        "nn.LeakyReLU(negative_slope=0.2)",
        "leaky-relu:0.2",
    ],
)
def test_an_activation_may_be_written_as_in_code(text):
    assert Activation.parse(text) == Activation("leaky_relu", (0.2,))


def test_an_unknown_activation_gets_the_nearest_names():
    with pytest.raises(InputError, match=r"did you mean .*relu"):
        Activation.parse("rellu")
