import math
import threading
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

import initx
from initx.engine import machine
from initx.engine.experiments.experiment import Experiment
from initx.engine.simulation.crew import Crew
from initx.engine.simulation.propagate import propagate
from initx.engine.simulation.simulate import Trial, TrialData, simulate
from initx.engine.simulation.trials import quantile


def digits(value):
    return float(f"{value:.2e}")


def layers_of(run):
    return {finding.code: finding.layer for finding in run.findings}


@pytest.mark.parametrize(
    ("index", "scheme", "figures", "verdict", "decades"),
    [
        (0, "naive-small", [0.0463, 2.67e-63, 3.90e-03, 1.40e-65], "vanishing", [-61, -62]),
        (1, "naive-large", [7.09, 2.00e46, 7.83e43, 1.34e91], "exploding", [45, 47]),
        (2, "he", [0.820, 0.260, 0.00401, 0.00364], "stable", [0, 0]),
    ],
)
def test_the_default_experiment_has_its_known_figures(index, scheme, figures, verdict, decades):
    run = initx.propagate().to_dict()["runs"][index]
    ends = [("activation", 1), ("activation", 50), ("gradient", 50), ("gradient", 0)]
    assert [digits(run["layers"][n][f"{tensor}_std"]) for tensor, n in ends] == figures
    assert (run["scheme"], run["seed"], run["verdict"]) == (scheme, index + 1, verdict)
    assert [round(run["activation_decades"]), round(run["gradient_decades"])] == decades
    assert digits(run["layers"][0]["activation_std"]) == 0.996


def test_he_spans_its_known_range():
    figures = initx.propagate().runs[2].figures
    stds, gradients = figures["activation_std"][1:], figures["gradient_std"]
    assert [round(v, 3) for v in (stds.min(), stds.max(), stds[29])] == [0.235, 1.019, 0.396]
    assert [digits(gradients.min()), digits(gradients.max())] == [0.00315, 0.00674]


def test_at_depth_400_the_squares_overflow_long_before_the_values():
    small, large, _ = initx.propagate(depth=400).runs
    assert layers_of(small)["underflow"] == 259
    assert (layers_of(large)["variance_overflow"], layers_of(large)["overflow"]) == (165, 335)
    # ReLU has no scale, so the same draws at an eighth of the std give every std over 8ⁿ.
    (tame,) = initx.propagate("normal:std=0.1875", seed=2, depth=334).runs
    expected = np.ldexp(tame.figures["activation_std"], 3 * np.arange(335))
    np.testing.assert_allclose(large.figures["activation_std"][:335], expected, rtol=1e-9)


def test_ten_lines_of_numpy_reproduce_every_figure():
    data, rng = np.random.default_rng(5), np.random.default_rng(9 + 2)
    hs, target = [data.standard_normal((32, 20)) * 3], data.standard_normal((32, 12))
    ws = [rng.standard_normal((n, 12)) * 0.5 for n in (20, 12, 12)]
    for w in ws:
        hs.append(np.tanh(hs[-1] @ w))
    options = {"kernel": "20x12", "depth": 3, "batch": 32, "activation": "tanh", "input_scale": 3}
    report = initx.propagate("normal:std=0.5,seed_offset=2", seed=9, data_seed=5, **options)
    g = (hs[-1] - target) / 32
    for layer in (3, 2, 1):
        h, x, w = hs[layer], hs[layer - 1], ws[layer - 1]
        dz, rms = g * (1 - h**2), math.sqrt(np.mean(h**2))
        expected = {
            "activation_mean": h.mean(),
            "activation_std": h.std(),
            "activation_rms": rms,
            "preactivation_std": (x @ w).std(),
            "gradient_std": g.std(),
            "weight_std": w.std(),
            "weight_gradient_std": (x.T @ dz).std(),
            "dead_fraction": 0,
            "saturated_fraction": np.mean(abs(h) > 0.99),
            "input_variation": math.sqrt(h.var(0).mean()) / rms,
        }
        row = report.to_dict()["runs"][0]["layers"][layer]
        assert {key: row[key] for key in expected} == pytest.approx(expected, rel=1e-10)
        g = dz @ w.T


@pytest.mark.parametrize("extra", [{"dropout": 0.3}, {"loss": "random"}, {"init": "he:bias_std=1"}])
def test_biases_dropout_and_the_loss_leave_the_weights_alone(extra):
    plain, other = (initx.propagate(**{"init": "he", "depth": 4} | o).runs[0] for o in ({}, extra))
    np.testing.assert_array_equal(plain.figures["weight_std"], other.figures["weight_std"])
    assert plain.at("gradient_std", 0) != other.at("gradient_std", 0)


def test_results_depend_on_neither_the_order_of_schemes_nor_the_threads(monkeypatch):
    def runs(cores, *schemes):
        monkeypatch.setattr(machine, "cores", lambda: cores)
        return initx.propagate(schemes, depth=6, trials=5).to_dict()["runs"]

    assert runs(1, "he", "orthogonal") == runs(8, "orthogonal", "he")[::-1]


@pytest.mark.parametrize(("segment", "threads"), [(1, 1), (1, 2), (2, 2), (3, 1), (6, 2)])
@pytest.mark.parametrize("options", [{"kernel": "5x8"}, {"arch": "transformer", "width": 8}])
def test_recomputing_from_the_seed_changes_nothing(segment, threads, options):
    experiment = Experiment.parse("he_normal:bias_std=1", depth=7, batch=4, dropout=0.2, **options)
    trials = [Trial(experiment.schemes[0], seed) for seed in (1, 2)]
    arguments = experiment, trials, TrialData.of(experiment)
    whole = [trial.figures for trial in simulate(*arguments, 7, Crew())]
    with closing(Crew(threads)) as crew:
        parts = [trial.figures for trial in simulate(*arguments, segment, crew)]
    np.testing.assert_equal(parts, whole)


def test_trials_give_the_median_and_the_band_of_successive_seeds():
    options = {"width": 8, "depth": 30, "batch": 16}
    (run,) = initx.propagate("he", trials=21, seed=4, **options).runs
    singles = [initx.propagate("he", seed=4 + t, **options).runs[0] for t in range(21)]
    for key in ("activation_std", "gradient_std"):
        expected = np.quantile(
            [single.figures[key] for single in singles], [0.05, 0.5, 0.95], axis=0
        )
        found = [run.figures[key + suffix] for suffix in ("_p05", "", "_p95")]
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert 0 < run.failing_fraction == sum(not single.ok for single in singles) / 21 < 1


def test_a_band_reaches_infinity_where_some_seeds_overflowed():
    ordered = np.array([[1, 1], [2, math.inf], [math.inf, math.inf], [math.nan, math.inf]])
    assert [quantile(ordered, p).tolist() for p in (0.5, 0.95)] == [[2, math.inf], [math.inf] * 2]


def test_he_has_its_known_spread_and_raises_no_false_alarm(assert_reference):
    # By layer 50 all inputs give nearly the same output, so a small batch has the same spread.
    (run,) = initx.propagate("he", trials=1000, batch=16, dtype="float32").runs
    ends = [run.at(f"activation_std{suffix}", 50) for suffix in ("_p05", "", "_p95")]
    assert_reference("quantiles-relu", ends)
    assert run.failing_fraction <= 0.01


@pytest.mark.parametrize("options", [{}, {"kernel": "3x3x8x8"}, {"arch": "transformer"}])
def test_the_memory_estimate_covers_what_is_allocated(options):
    experiment = Experiment.parse("he", **options)
    propagate(experiment)
    tracemalloc.start()
    propagate(experiment)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < experiment.budget().bytes < 3 * peak


def test_the_prediction_comes_first_and_then_the_trials():
    seen = []
    propagate(Experiment.parse("he", depth=3, trials=4), partial=lambda _, run: seen.append(run))
    assert [seen[0].trials, seen[1].trials, seen[-1].trials] == [0, 1, 4]
    assert seen[0].has("predicted_activation_std")
    assert not seen[0].has("activation_std")


def test_abandoned_work_leaves_no_thread_behind():
    def progress(share):
        if share > 0:
            raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        propagate(Experiment.parse("he", trials=10_000), progress=progress)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
