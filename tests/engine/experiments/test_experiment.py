import json
import shlex
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import initx
from initx.engine import machine
from initx.engine.experiments.examples import experiment_from
from initx.engine.experiments.experiment import Experiment
from initx.engine.experiments.options import OPTIONS
from initx.engine.notation.syntax import spell
from initx.engine.results.formats import as_csv, as_json
from initx.engine.schemes.catalogue import FRAMEWORKS
from initx.engine.schemes.scheme import starting_points

NAMES = [scheme for framework in FRAMEWORKS for scheme in starting_points(framework)]
EXTREMES = st.sampled_from([0, 1, -1, 0.3, 7, 1e-300, 1e300, -1e308, 5e-324, 1e19, 1e-25])


@st.composite
def schemes(draw):
    scheme = draw(st.sampled_from(NAMES))
    keys = st.sampled_from(sorted(scheme.parameters))
    return spell(
        scheme.name, dict(scheme.given) | draw(st.dictionaries(keys, EXTREMES, max_size=2))
    )


small = st.integers(1, 4)
networks = st.one_of(
    st.fixed_dictionaries({"kernel": st.tuples(small, small)}),
    st.fixed_dictionaries({"kernel": st.lists(small, min_size=3, max_size=4), "spatial": small}),
    st.fixed_dictionaries(
        {
            "arch": st.just("transformer"),
            "width": small,
            "heads": st.integers(1, 2),
            "tokens": small,
        }
    ),
)
choices = {
    name: st.sampled_from(OPTIONS[name].choices)
    for name in ("layout", "activation", "norm", "norm_position", "residual", "dtype", "loss")
}
numbers = {"dropout": st.sampled_from([0, 0.5, 0.999]), "input_scale": EXTREMES, "trials": small}
options = st.builds(
    lambda *parts: {key: value for part in parts for key, value in part.items()},
    networks,
    st.fixed_dictionaries({"depth": st.integers(1, 6), "batch": small}, optional=choices | numbers),
)


@settings(max_examples=600)
@given(schemes(), options)
def test_any_scheme_on_any_network_gives_strict_json_or_an_input_error(scheme, options):
    try:
        report = initx.propagate(scheme, **options)
    except initx.InputError as error:
        assert str(error).isprintable()
        return
    (run,) = json.loads(as_json(report.to_dict()))["runs"]
    assert run["ok"] == (run["verdict"] in ("stable", "drifting"))
    assert all(0 <= finding["layer"] <= options["depth"] for finding in run["findings"])
    assert len(as_csv(report.rows()).splitlines()) == options["depth"] + 2


@settings(max_examples=150)
@given(schemes(), options, st.sampled_from(["activation", "preactivation", "gradient", "weight"]))
def test_any_histogram_is_strict_json_or_an_input_error(scheme, options, of):
    try:
        result = initx.histogram(scheme, of=of, **options)
    except initx.InputError:
        return
    assert len(json.loads(as_json(result.to_dict()))["histograms"][0]["counts"]) == 64


@settings(max_examples=40)
@given(options)
def test_any_tuning_is_strict_json_or_an_input_error(options):
    try:
        result = initx.tune("he", **options)
    except initx.InputError:
        return
    document = json.loads(as_json(result.to_dict()))
    assert document["ok"] == bool(document["arguments"])


@settings(max_examples=500)
@given(
    st.sampled_from(["init", "example", *OPTIONS]),
    st.text(max_size=12) | st.floats() | st.integers(),
)
def test_any_value_of_any_option_is_read_or_refused_in_one_line(name, value):

    try:
        assert experiment_from(**{name: value}).summary.isprintable()
    except initx.InputError as error:
        assert str(error).isprintable()


@given(st.lists(schemes(), max_size=2), options)
def test_the_printed_command_gives_the_same_experiment(init, options):
    try:
        experiment = Experiment.parse(init, **options)
    except initx.InputError:
        return
    words = shlex.split(experiment.command())[2:]
    pairs = [
        (flag[2:].replace("-", "_"), text)
        for flag, text in zip(words[::2], words[1::2], strict=True)
    ]
    inits = [text for name, text in pairs if name == "init"]
    assert Experiment.parse(inits, **{k: v for k, v in pairs if k != "init"}) == experiment


def test_the_default_command_has_no_options():
    assert Experiment.parse().command() == "initx propagate"


@pytest.mark.parametrize("dtype", ["torch.float32", "FP32", np.float32, np.dtype("f4")], ids=str)
def test_a_dtype_may_be_given_as_in_code(dtype):
    assert Experiment.parse(dtype=dtype, activation="nn.ReLU(inplace=True)").dtype == "float32"


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"kernel": "64x3x7x7"}, "use --layout torch"),
        ({"kernel": "3x3x3x8", "input": np.ones((2, 3, 16, 16))}, "use --layout torch"),
        ({"norm_position": "post"}, "no effect without --norm"),
    ],
)
def test_what_is_probably_not_meant_gets_a_note(options, note):
    assert note in Experiment.parse(**options).notes[-1]


def test_defaults_follow_the_kind_of_network():
    assert Experiment.parse(kernel="5x5x3x6").network.depth == 10
    transformer = Experiment.parse(arch="transformer").to_dict()
    assert [transformer[key] for key in ("depth", "norm", "residual")] == [12, "layer", "plain"]
    assert Experiment.parse(kernel="torch.Size([6, 3, 5, 5])").to_dict()["layout"] == "torch"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "transformer", "heads": 5}, "5 heads do not divide the width of 64"),
        ({"norm": "batch", "batch": 1}, "batch of 2 or more"),
        ({"heads": 2}, "add --arch transformer"),
        ({"spatial": "8x8"}, "needs a convolution"),
        ({"kernel": "3x3x4x4", "spatial": "4x4x4"}, "2 window axes"),
        ({"kernel": "8x4", "width": 4}, "give the kernel or the width"),
        ({"dropout": 1}, "below 1"),
        ({"depth": 0}, "at least 1"),
        ({"depth": -3}, "at least 1"),
        ({"input_scale": "nan"}, "finite number"),
        ({"dept": 3}, "did you mean depth"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_with_the_cause(options, message):
    with pytest.raises(initx.InputError, match=message):
        initx.propagate(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 10**9}, "limit of 100,000"),
        ({"trials": 10**6}, "limit of 10,000"),
        ({"batch": 10**9}, "limit of 1,000,000"),
        ({"width": 10**6}, "GB of memory.*reduce the width"),
        ({"width": 4096, "batch": 10**6}, "reduce the batch"),
        ({"kernel": "3x3x8x8", "spatial": "99999x99999"}, "the spatial size"),
        ({"arch": "transformer", "tokens": 10**6}, "the tokens"),
        ({"depth": 10**5, "trials": 10**4}, "the trials or the depth"),
    ],
)
def test_past_a_limit_nothing_is_allocated(options, message):
    tracemalloc.start()
    with pytest.raises(initx.InputError, match=message):
        initx.propagate(**options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize("cores", [1, 2, 64])
@pytest.mark.parametrize("options", [{"depth": 10_000}, {"depth": 100, "width": 4096}])
def test_deep_and_wide_networks_are_planned_within_2_gb(monkeypatch, cores, options):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    assert Experiment.parse(**options).budget().bytes < 2e9
