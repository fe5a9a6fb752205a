import threading
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import initx
from initx.engine import machine
from initx.engine.errors import CancelledError
from initx.engine.experiments import memory
from initx.engine.experiments.experiment import Experiment
from initx.engine.simulation import draws
from initx.engine.simulation import propagate as running
from initx.engine.simulation.crew import Crew
from initx.engine.simulation.draws import Draws, SharedGenerator
from initx.engine.simulation.workers import Pool


@settings(max_examples=40)
@given(st.integers(0, 2**64), st.integers(2, 7), st.integers(2, 40_000))
def test_shared_draws_are_exactly_numpys_own(seed, threads, count):
    def numbers(rng):
        leftover = rng.integers(9, dtype=np.uint32)  # it uses half a word
        arrays = rng.standard_normal((count, 1)), rng.uniform(-1, 1, count)
        return leftover, *arrays, rng.standard_normal(count), rng.integers(9, None, 3, np.uint32)

    with pytest.MonkeyPatch.context() as patch, closing(Crew(threads)) as shared:
        patch.setattr(draws, "_LEAST_DRAWS", 2)
        ours = numbers(SharedGenerator(seed, shared))
    np.testing.assert_equal(ours, numbers(np.random.default_rng(seed)))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("scheme", "draw"),
    [
        ("normal:std=3", lambda rng, shape: 3 * rng.standard_normal(shape)),
        ("uniform:minval=-2,maxval=2", lambda rng, shape: 2 * rng.uniform(-1, 1, shape)),
    ],
)
def test_weights_drawn_in_pieces_are_those_of_one_draw(scheme, draw, threads):
    experiment = Experiment.parse(scheme, kernel="1501x1499", depth=1, dtype="float32")
    rng = np.random.default_rng(7)
    with closing(Crew(threads)) as crew:
        ours = Draws(experiment, experiment.schemes[0], 7, crew)
        for _ in range(2):
            weights, _ = ours.parameters(experiment.network.kernels[0])
            assert np.array_equal(weights, draw(rng, (1501, 1499)).astype(np.float32))


def test_a_closed_pool_drops_the_jobs_that_wait_and_never_holds_up_the_exit():
    pool, begun, go = Pool(1), threading.Event(), threading.Event()
    first = pool.submit(lambda: (begun.set(), go.wait(), threading.current_thread().daemon))
    second = pool.submit(pytest.fail)
    begun.wait()
    pool.close()
    go.set()
    assert first()[-1]
    with pytest.raises(CancelledError):
        second()


def test_an_error_behind_the_pass_reaches_the_caller():
    with closing(Crew(2)) as crew, pytest.raises(ZeroDivisionError):
        crew.behind(divmod, 1, 0)
        crew.catch_up()


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ("he_normal", {"kernel": "800x700", "dtype": "float32"}),
        ("glorot_uniform", {"width": 128, "batch": 4000}),
        ("he", {"trials": 3, "dropout": 0.1}),
        ("he", {"kernel": "3x3x32x32", "batch": 32}),
    ],
)
def test_one_run_on_several_cores_has_the_figures_of_one_core(monkeypatch, scheme, options):
    figures = []
    for cores in (1, 3):
        monkeypatch.setattr(machine, "cores", lambda cores=cores: cores)
        assert Experiment.parse(scheme, depth=2, **options).budget().crew == cores
        figures.append(initx.propagate(scheme, depth=2, **options).runs[0].figures)
    for key, values in figures[0].items():
        np.testing.assert_allclose(figures[1][key], values, rtol=1e-5, err_msg=key)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "40x40", "norm": "batch", "dropout": 0.2},
        {"kernel": "3x2x3x4", "spatial": 4, "dtype": "float16", "activation": "tanh"},
        {"arch": "transformer", "width": 8, "tokens": 5, "residual": "scaled"},
    ],
    ids=str,
)
def test_a_scheme_in_a_stack_has_the_figures_that_it_has_alone(monkeypatch, options):
    monkeypatch.setattr(machine, "cores", lambda: 1)
    schemes, options = ["he", "torch.default", "normal:std=1e200", "zeros"], options | {"batch": 4}
    assert Experiment.parse(schemes, depth=3, **options).budget().copies == 4
    together = initx.propagate(schemes, depth=3, **options).to_dict()["runs"]
    alone = [initx.propagate(one, depth=3, **options).to_dict()["runs"][0] for one in schemes]
    assert together == alone


@pytest.mark.parametrize("shape", [(256, 64, 64), (64, 256, 64), (255, 64, 64), (900, 200, 300)])
def test_a_product_in_parts_is_the_product(shape):
    rng, (rows, inner, columns) = np.random.default_rng(0), shape
    a, b = rng.normal(size=(3, inner, rows)).mT, rng.normal(size=(3, inner, columns))
    with closing(Crew(2)) as crew:
        np.testing.assert_allclose(crew.product(a, b), a @ b, atol=1e-11)
        np.testing.assert_allclose(crew.product(a[0], b[0]), a[0] @ b[0], atol=1e-11)


def test_an_ensemble_in_several_processes_is_that_of_one(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(16, 8))
    experiment = Experiment.parse(
        ["he:gain=1.2345678901", "orthogonal"], input=rows, depth=3, trials=40
    )
    expected = running.propagate(experiment).to_dict()
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setattr(memory, "_LONG_LAYERS", 0)
    here, shares, simulate = [], [], running.simulate
    monkeypatch.setattr(
        running, "simulate", lambda *given: here.extend(given[1]) or simulate(*given)
    )
    assert running.propagate(experiment, progress=shares.append).to_dict() == expected
    assert 0 < len(here) < 80 and max(shares) == 1
