import numpy as np
import pytest

import initx
from initx.engine.experiments.experiment import Experiment


@pytest.mark.parametrize(
    "sizes",
    ["784,512,10", "[784, 512, 10]", "784-512-10", "784 → 512 → 10", np.array([784, 512, 10])],
)
def test_sizes_may_be_written_as_people_write_them(sizes):
    experiment = Experiment.parse("he", sizes=sizes)
    assert [kernel.shape for kernel in experiment.network.kernels] == [(784, 512), (512, 10)]
    assert (experiment.input_shape, experiment.output_shape) == ((256, 784), (256, 10))
    assert experiment.command() == "initx propagate --init he --sizes 784,512,10"
    assert Experiment.from_dict(experiment.to_dict()) == experiment


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sizes": "784"}, "the input's width and then"),
        ({"sizes": "1,024,512"}, "the input's width and then"),
        ({"sizes": "8,0,4"}, "at least 1"),
        ({"sizes": "8,-4"}, "at least 1"),
        ({"sizes": "8,4", "depth": 3}, "leave those out"),
        ({"sizes": "8,4", "width": 8}, "leave those out"),
        ({"sizes": "8,8", "arch": "transformer"}, "keeps its width"),
        ({"sizes": "8,8,1", "norm": "layer"}, "width of 2 or more"),
        ({"sizes": "8,8,8,100000,100000"}, "past the limit"),
    ],
)
def test_bad_sizes_are_refused_with_their_cause(options, words):
    with pytest.raises(initx.InputError, match=words):
        Experiment.parse("he", **options)


def test_sizes_and_a_uniform_shape_replace_each_other():
    experiment = Experiment.parse("he", width=8, depth=9).changed(sizes="5,6,7")
    assert experiment.network.widths == (5, 6, 7)
    assert experiment.changed(input=np.ones((2, 3))).network.widths == (3, 6, 7)
    assert experiment.changed(width=4, depth=1).network.widths == (4, 4)


def test_equal_sizes_are_the_uniform_network():
    runs = [
        initx.propagate("he", **o).to_dict()["runs"] for o in ({"sizes": [64] * 15}, {"depth": 14})
    ]
    assert runs[0] == runs[1]


@pytest.mark.parametrize("residual", ["none", "scaled"])
def test_the_theory_follows_each_layers_own_fans(residual):
    options = {"sizes": "784,512,512,128,300", "loss": "random", "trials": 3, "batch": 64}
    (run,) = initx.propagate("glorot_normal", activation="tanh", residual=residual, **options).runs
    for key in ("activation_std", "gradient_std"):
        np.testing.assert_allclose(run.figures[key], run.figures[f"predicted_{key}"], rtol=0.05)
