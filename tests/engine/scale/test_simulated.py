import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import initx
from initx.engine.scale.trends import slope

SMALL = {"widths": (32, 64, 128)}


def blamed(result):
    return [(finding.name, finding.rule, finding.power) for finding in result.findings]


@given(st.floats(-3, 3), st.floats(1e-9, 1e9))
def test_the_slope_of_a_power_is_its_exponent_and_skips_what_has_no_logarithm(power, factor):
    widths = 3, 10, 64, 100, 1000
    values = [factor * width**power for width in widths[:3]]
    assert slope(widths, [*values, 0, math.inf]) == pytest.approx(power, abs=1e-9)


@pytest.mark.parametrize("seed", range(1, 6))
def test_the_standard_parametrization_fails_at_the_first_hidden_matrix_and_mup_passes(seed):
    assert initx.scale(parametrization="mup", seed=seed, **SMALL).ok
    standard = initx.scale(seed=seed, **SMALL)
    assert blamed(standard) == [("layer.2", "hidden_rate", 1), ("head", "head_multiplier", 1)]


@pytest.mark.parametrize(
    "options",
    [
        {"arch": "transformer", "depth": 1, "tokens": 8},
        {"optimizer": "sgd", "trials": 3},
        {"init": "normal:std=0.1", "residual": "zero", "norm": "layer"},
        {"kernel": "3x2x8", "spatial": 4, "batch": 8},
        {"sizes": "20,64,32"},
    ],
    ids=str,
)
def test_mup_mends_each_kind_of_network_and_changes_nothing_at_the_narrowest_width(options):
    standard, mup = (initx.scale(parametrization=p, **SMALL, **options) for p in ("standard", "µP"))
    assert (standard.ok, mup.ok) == (False, True), mup
    for one, other in zip(standard.layers, mup.layers, strict=True):
        assert one.figures["update"][0] == other.figures["update"][0]


def test_logits_keep_their_size_under_root_d_and_shrink_as_its_root_under_d():
    options = {"arch": "transformer", "depth": 1, "tokens": 8, **SMALL}
    for name, size, fault in (("standard", 0, "attention_scale"), ("mup", -0.5, None)):
        layers = initx.scale(parametrization=name, **options).layers
        (logits,) = (layer for layer in layers if layer.kind == "attention")
        assert (logits.slopes["size"], logits.fault) == (pytest.approx(size, abs=0.1), fault)


def test_a_fixed_std_is_blamed_at_each_layer_for_its_own_share_only():
    result = initx.scale(init="normal:std=0.1", depth=3, **SMALL)
    assert blamed(result)[:2] == [("layer.2", "std_too_large", 0.5), ("layer.2", "hidden_rate", 1)]
    assert result.layers[2].slopes["size"] == pytest.approx(1, abs=0.2)


def test_under_sgd_no_finding_gives_adams_rule():
    findings = initx.scale(optimizer="sgd", norm="layer", **SMALL).findings
    assert "hidden_rate" in [finding.rule for finding in findings]
    assert not any("Adam" in finding.message for finding in findings)


def test_a_first_step_of_adam_moves_an_input_layer_by_the_rate_times_the_inputs_sum(tmp_path):
    """Each weight moves by ±lr, and with all rows alike those moves add up in every unit."""
    np.save(path := tmp_path / "x.npy", np.full((20, 5), 2.0))
    options = {"input": path, "labels": [0, 1] * 10, "activation": "tanh", "init": "normal:std=0.1"}
    first = initx.scale(lr=0.01, **options, **SMALL).layers[0]
    assert first.figures["own_update"] == pytest.approx([0.01 * 5 * 2.0] * 3, rel=0.01)


def test_a_document_comes_back_whole_and_a_damaged_one_is_refused(tmp_path):
    result, path = initx.scale(**SMALL), tmp_path / "scale.json"
    path.write_text(json.dumps(document := result.to_dict() | {"later": 1}))
    loaded = initx.load(path)
    assert (loaded.to_dict(), loaded.ok, repr(loaded)) == (document, False, repr(result))
    assert (loaded.rows(), loaded.folds) == (result.rows(), result.folds)
    path.write_text(json.dumps(document | {"widths": [32, 64]}))
    with pytest.raises(initx.InputError, match="damaged"):
        initx.load(path)


def test_a_picture_has_each_layers_growth_with_the_culprit_named():
    result = initx.scale(depth=2, **SMALL)
    line = next(x for x in result.picture().panels[1].lines if x.label == "hidden rate, at layer.2")
    updates = result.layers[1].figures["update"]
    assert line.y == pytest.approx([update / updates[0] for update in updates])
