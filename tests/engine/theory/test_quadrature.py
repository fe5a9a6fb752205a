import math

import numpy as np
import pytest

from initx.engine.network.activations import FUNCTIONS, Activation
from initx.engine.theory.quadrature import expectations


def squares(name, q):
    """E[f²] and E[f′²] at variance q."""
    mean, std, slope = (v[0] for v in expectations(Activation.parse(name), np.sqrt([q])))
    return mean**2 + std**2, slope**2


def root(function, low, high):
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if (function(middle) > 0) == (function(low) > 0) else (low, middle)
        )
    return low


@pytest.mark.parametrize("id", ["tanh_V_144", "tanh_D_144", "tanh_D_10", "selu_D_1", "gelu_D_144"])
def test_known_integrals(id, assert_reference):
    name, which, q = id.split("_")
    assert_reference(f"quad-{id}", squares(name, float(q))[which == "D"])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_integrals_are_those_of_adaptive_quadrature_at_every_variance(name):
    quad = pytest.importorskip("scipy.integrate").quad_vec
    f, sigma = Activation.parse(name), np.sqrt(np.logspace(-12, 12, 25))
    if name == "sine":  # no quadrature can follow it further
        sigma = sigma[:12]
    found = expectations(f, sigma)

    def expect(g):
        def integrand(z):
            return g(*f(sigma * z)) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

        points = [sign * 4.0**-n for n in range(14) for sign in (1, -1)]
        if name == "hardswish":
            points += [kink / s for s in sigma[sigma > 0.25] for kink in (3, -3)]
        with np.errstate(over="ignore"):
            return quad(integrand, -12, 12, points=[0, *points], epsabs=1e-7)[0]

    # Each is integrated in units of our value, so that all variances get the same relative care.
    np.testing.assert_allclose(expect(lambda v, s: (v - found.mean) / found.std), 0, atol=1e-6)
    np.testing.assert_allclose(
        expect(lambda v, s: ((v - found.mean) / found.std) ** 2), 1, rtol=1e-6
    )
    np.testing.assert_allclose(expect(lambda v, s: (s / found.slope_rms) ** 2), 1, rtol=1e-6)


@pytest.mark.parametrize("name", ["gelu", "silu", "selu", "sigmoid", "tanh"])
def test_the_gain_that_keeps_a_unit_variance(name, assert_reference):
    value, slope = squares(name, 1)
    length_slope = (squares(name, 1.0001)[0] - squares(name, 0.9999)[0]) / 0.0002 / value
    assert_reference(f"unit-gain-{name}", [value**-0.5, length_slope, slope / value])


@pytest.mark.parametrize(("name", "sb2"), [("tanh", 0.05), ("tanh", 2.01e-05), ("sigmoid", 0)])
def test_the_edge_of_chaos(name, sb2, assert_reference):
    q = root(lambda q: np.divide(*squares(name, q)) + sb2 - q, 1e-3, 1e3)
    sw2 = 1 / squares(name, q)[1]
    if name == "tanh":
        assert_reference(f"tanh-critical-{sb2}", [sw2, q])
    else:
        assert_reference("sigmoid-critical", [q, sw2])


def test_the_critical_points_of_relu_and_gelu(assert_reference):
    assert_reference("relu-critical", np.multiply(squares("relu", 7), [2 / 7, 2]))
    value, slope = squares("gelu", q := (3 + math.sqrt(17)) / 2)
    assert_reference("gelu-critical-with-bias", [1 / slope, q - value / slope])
