"""The microscope's arithmetic against closed forms, and against what a wide layer really does."""

import math

import numpy as np
import pytest

import initx
from initx.engine.experiments.experiment import Experiment
from initx.engine.simulation.closeups import closeups, total


def seen(scheme, **options):
    return list(closeups(Experiment.parse(scheme, **options)))


def test_hes_layer_is_fan_times_variance_times_a_half():
    fan, variance, share = seen("he", sizes=(200, 50))[1].terms
    assert (fan[1:3], variance[1:3]) == ((200, 50), pytest.approx((0.01, 0.01)))
    assert share[1:3] == pytest.approx((0.5, 0.5), abs=0.02)


def test_the_share_going_back_is_the_mean_squared_slope():
    z = np.random.default_rng(0).standard_normal(10**6)
    share = seen("lecun_normal", activation="tanh", width=256, depth=1)[1].terms[-1]
    assert share[1:3] == pytest.approx(
        ((np.tanh(z) ** 2).mean(), (np.cosh(z) ** -4).mean()), rel=0.02
    )


@pytest.mark.parametrize(
    "options",
    [
        {"width": 256, "activation": "sigmoid"},
        {"width": 256, "norm": "batch", "dropout": 0.3},
        {"width": 256, "norm": "layer", "norm_position": "post", "residual": "plain"},
        {"width": 256, "residual": "scaled", "norm": "rms"},
        {"sizes": (100, 300, 150)},
        {"kernel": "3x3x32x64", "spatial": 4},
        {"arch": "transformer", "width": 128, "activation": "gelu"},
    ],
    ids=str,
)
def test_the_terms_add_up_to_what_the_simulation_measures(options):
    options = options | {"depth": 2, "loss": "random"}
    (run,) = initx.propagate("he:bias_std=0.5", **options).runs
    forward, backward = total(seen("he:bias_std=0.5", **options)[2].terms)
    sizes, gradients = run.figures["activation_rms"], run.figures["gradient_rms"]
    assert forward == pytest.approx((sizes[2] / sizes[1]) ** 2, rel=0.1)
    assert backward == pytest.approx((gradients[1] / gradients[2]) ** 2, rel=0.1)


def test_they_are_the_very_values_of_the_simulation():
    options = {"depth": 9, "dtype": "float16", "seed": 5}
    (run,) = initx.propagate("he:seed_offset=2", **options).runs
    found = seen("he:seed_offset=2", **options)
    assert [closeup.rms for closeup in found] == pytest.approx(
        run.figures["activation_rms"], rel=1e-6
    )
    for closeup, dead in zip(found, run.figures["dead_fraction"], strict=True):
        assert closeup.dead == dead <= (closeup.shades == 0).all(0).mean()


def test_equal_weights_make_equal_columns_and_a_sigmoid_equal_rows():
    copies = seen("constant:value=0.1", depth=3)[3]
    assert copies.copies and (copies.shades == copies.shades[:, :1]).all()
    assert math.isnan(total(copies.terms)[1])  # no formula holds, so none is shown
    alike = seen("lecun_normal", activation="sigmoid", depth=20)[20]
    assert (alike.shades == alike.shades[0]).all() and len(set(alike.shades[0])) == 4
    assert not alike.copies
