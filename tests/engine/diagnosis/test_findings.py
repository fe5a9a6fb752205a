import numpy as np
import pytest

import initx

ERROR, WARNING, NOTE = "error", "warning", "note"


def diagnosed(scheme, **options):
    (run,) = initx.propagate(scheme, **options).runs
    return run, {finding.code: finding for finding in reversed(run.findings)}


@pytest.mark.parametrize(
    ("scheme", "options", "verdict", "expected"),
    [
        ("glorot_uniform", {}, "vanishing", {"vanishing": ERROR, "gradient_vanishing": ERROR}),
        ("glorot_uniform", {"activation": "sigmoid"}, "vanishing", {"gradient_vanishing": ERROR}),
        (
            "normal:std=1",
            {"activation": "tanh"},
            "exploding",
            {"saturated": WARNING, "gradient_exploding": ERROR},
        ),
        ("he", {"activation": "gelu", "depth": 100}, "vanishing", {"vanishing": ERROR}),
        ("naive-large", {}, "exploding", {"exploding": ERROR, "double_penalty": NOTE}),
        ("zeros", {}, "dead", {"dead": ERROR, "symmetric": ERROR}),
        ("constant:value=-0.1", {}, "dead", {"dead": ERROR}),
        ("ones", {}, "symmetric", {"symmetric": ERROR, "exploding": ERROR}),
        ("normal:std=1e300", {}, "exploding", {"overflow": ERROR}),
        ("normal:std=1e-300", {}, "vanishing", {"underflow": ERROR}),
        ("he:bias_std=-0", {"batch": 1, "depth": 5}, "stable", {}),
        (
            "normal:std=1",
            {"arch": "transformer", "depth": 2},
            None,
            {"attention_saturated": WARNING},
        ),
        ("he", {"arch": "transformer", "residual": "none"}, None, {"token_collapse": WARNING}),
        (
            "he",
            {"arch": "transformer", "residual": "none", "depth": 25},
            "collapsed",
            {"token_collapse": ERROR},
        ),
    ],
    ids=str,
)
def test_a_known_fault_gets_its_findings(scheme, options, verdict, expected):
    run, found = diagnosed(scheme, **options)
    assert verdict in (None, run.verdict)
    assert {code: found[code].severity for code in expected} == expected


def test_a_finding_says_what_from_where_why_and_what_to_change():
    run, found = diagnosed("glorot_uniform")
    finding, stds = found["vanishing"], run.figures["activation_std"]
    assert finding.layer == np.argmax(stds < stds[0] / 100)
    assert finding.message.startswith("The weights are too small for relu. Use he_normal. ")
    assert "is 0.125, where relu needs √(2/64) = 0.177" in finding.cause.evidence
    # Half the variance costs each of 50 layers a factor of √2.
    assert finding.cause.explains == pytest.approx(50 * np.log10(2) / 2)


def test_the_default_findings_count_the_decades():
    small, large, he = initx.propagate().runs
    assert ["loses 61 decades" in str(small), "loses 62 decades" in str(small)] == [True, True]
    assert ["gains 45 decades" in str(large), "gains 47 decades" in str(large)] == [True, True]
    assert "double_penalty" not in str(small)
    assert not he.findings


def test_only_an_mse_loss_has_the_double_penalty():
    assert "double_penalty" not in diagnosed("naive-large", loss="random")[1]


def test_underflow_is_not_death_and_death_is_not_underflow():
    assert "dead" not in diagnosed("naive-small", depth=300, batch=16)[1]
    assert "underflow" not in diagnosed("zeros")[1]


def test_tanh_at_pytorchs_gain_looks_steady_while_its_gradient_explodes():
    run, found = diagnosed("lecun_normal:gain=1.667", activation="tanh", depth=100)
    np.testing.assert_allclose(run.figures["activation_std"][5:], 0.65, atol=0.05)
    assert list(found) == ["gradient_exploding"]
    assert "bound hides it" in found["gradient_exploding"].message


def test_pytorchs_default_looks_flat_though_the_input_no_longer_matters():
    run, found = diagnosed("torch.default", depth=30)
    np.testing.assert_allclose(run.figures["activation_std"][5:], 0.045, atol=0.02)
    assert {"input_collapse", "gradient_vanishing"} <= set(found)
    assert "vanishing" not in found
    assert "biases" in found["input_collapse"].message
    assert found["input_collapse"].layer == np.argmax(run.figures["input_variation"] < 1e-6)


def test_selu_with_lecun_has_no_error():
    assert diagnosed("lecun_normal", activation="selu")[0].ok


def test_dead_units_are_a_warning_from_three_quarters():
    run, found = diagnosed("he", width=8, depth=40, batch=8, seed=2)
    assert found["dead_units"].severity == WARNING
    assert found["dead_units"].layer == np.argmax(run.figures["dead_fraction"] > 0.75)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"width": 16, "trials": 15}, "network is narrow"),
        ({"kernel": "3x3x32x32", "spatial": "3x3", "depth": 25, "batch": 4}, "zero padding"),
        ({"norm": "batch"}, "norm takes out the mean"),
        ({"residual": "plain"}, "--residual scaled"),
        ({"dropout": 0.5}, "relu with dropout 0.5 needs √(1/64)"),
        ({"norm": "layer", "input_scale": 1000}, "Scale it to about 1"),
    ],
    ids=str,
)
def test_a_drift_is_put_down_to_its_real_cause(options, cause):
    run, _ = diagnosed("he", **options)
    assert cause in run.findings[0].message


def test_the_square_root_growth_of_a_normalized_stream_is_at_most_a_warning():
    run, _ = diagnosed("he", norm="layer", residual="plain", loss="random", depth=400, batch=16)
    assert "exploding" not in [finding.code for finding in run.findings]
    assert "√depth" in str(run)


def test_silent_branches_are_no_fault():
    assert not diagnosed("he", residual="zero")[0].findings
    assert not diagnosed("he", residual="zero", arch="transformer", depth=3)[0].findings


@pytest.mark.parametrize("kernel", ["2x256", "8x1024", "1x512", "3x3x1x64"])
def test_few_inputs_into_a_wide_layer_are_no_error(kernel):
    assert not diagnosed("he", kernel=kernel, depth=4, batch=16, loss="random")[0].findings


OFFSET = 1000 + np.random.default_rng(0).standard_normal((100, 64))


@pytest.mark.parametrize(
    ("scheme", "options", "said", "unsaid"),
    [
        ("he:bias_std=10", {"depth": 5, "width": 256}, "biases of size 10", "narrow"),
        (
            "torch.kaiming_normal:mode=fan_out",
            {"kernel": "4096x16", "depth": 3},
            "is 0.354, where relu needs √(2/4096)",
            "narrow",
        ),
        ("he", {"input": OFFSET, "depth": 5}, "mean is 1.00e+03", "narrow"),
        (
            "he",
            {"width": 512, "depth": 60, "batch": 16, "input_scale": 3},
            "the mse loss",
            "narrow",
        ),
        ("identity:gain=2", {}, "multiplies its input by 2", "mean of"),
        ("torch.dirac", {"kernel": "3x3x3x16"}, "only copy their input", "wider"),
        ("jax.uniform", {}, "factor of 0.320", "too small"),
        ("zeros", {"activation": "sigmoid"}, "weights are zero", "mean of 0"),
        ("he", {"width": 4}, "all units can be off", "underflow"),
        (
            "he",
            {"norm": "batch", "activation": "tanh", "depth": 100},
            "--residual scaled",
            "the mean",
        ),
        ("he", {"norm": "batch", "batch": 2}, "over only 2 values", "takes out the mean"),
        (
            "he",
            {"kernel": "3x3x32x16", "spatial": 2, "depth": 20},
            "zero padding",
            "delta_orthogonal",
        ),
        ("normal:std=12", {"activation": "sigmoid", "depth": 10}, "too large", "at most 0.25"),
        ("lecun_normal:gain=10", {"activation": "sigmoid"}, "Use tanh", "Use lecun_normal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cause_is_named_and_its_lookalike_is_not(scheme, options, said, unsaid):
    told = str(diagnosed(scheme, **options)[0])
    assert said in told
    assert unsaid not in told
