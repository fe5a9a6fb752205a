"""What the code of each start does to a model."""

import copy
import math
from contextlib import ExitStack

import numpy as np
import pytest

import initx
from initx.engine.check.check import bench_of
from initx.engine.check.race.entries import read_entry
from initx.engine.check.race.field import Field
from initx.engine.check.repair.training import Trainer

torch = pytest.importorskip("torch")
import torch_models as models  # noqa: E402
from torch import nn  # noqa: E402


def codes(model, inputs, *names):
    with ExitStack() as undo:
        bench = bench_of(undo, model, inputs)
        field = Field(Trainer(bench._subject, 1, bench.examination, lambda: None), (), undo)
        return [field.entrant(read_entry(name)).code for name in names]


def started(name, model, inputs):
    exec(*codes(model, inputs, name), {"model": model})
    return model.requires_grad_(False)


def test_gain_is_hes_before_a_relu():
    model = started("gain", *models.mlp([100, 200, 300, 10]))
    stds = [layer.weight.std().item() for layer in model[:-1:2]]
    assert stds == pytest.approx([(2 / 100) ** 0.5, (2 / 200) ** 0.5], rel=0.02)


@pytest.mark.parametrize(
    "built", [lambda: models.mlp([6, *[16] * 12, 4]), lambda: models.convnet(9)]
)
def test_isometric_makes_a_deep_relu_stack_linear(built):
    model, x = built()
    stack = started("isometric", model, x)[:-1] if x.ndim > 2 else started("isometric", model, x)
    assert torch.allclose(stack(x - x.flip(0)), stack(x) - stack(x.flip(0)), atol=1e-4)
    assert 0.3 < stack(x).std() < 3


def test_isometric_is_orthogonal_where_nothing_mirrors():
    weight = started("isometric", *models.mlp([16] * 4, activation=nn.Tanh))[2].weight
    gram = weight @ weight.T
    assert torch.allclose(gram, gram[0, 0] * torch.eye(16), atol=1e-5)


def test_gpt2_divides_the_ends_of_branches_by_the_root_of_their_number():
    model, ids = models.language_model(blocks=4)
    (code,) = codes(model, ids, "gpt2")
    exec(code, {"model": model})
    stds = {n: p.std().item() for n, p in model.named_parameters() if p.ndim > 1}
    ends = [n for n in stds if n.endswith(("out.weight", "mlp.2.weight"))]
    assert len(ends) == 8
    assert stds == pytest.approx({n: 0.02 / (8**0.5 if n in ends else 1) for n in stds}, rel=0.1)
    assert "std=0.0071)" in code and "blocks." not in code  # roles, and no list of names


def test_lsuv_makes_up_for_what_padding_and_a_raw_input_do():
    layers = [x for n in range(8) for x in (nn.Conv2d(32 if n else 3, 32, 3, padding=1), nn.ReLU())]
    x = 100 + 50 * torch.randn(64, 3, 3, 3)
    model = started("lsuv", nn.Sequential(*layers), x)
    assert all(0.5 < model[: end + 1](x).std() < 2 for end in range(0, 16, 2))


SCHEMES = (
    *("he_normal", "he_uniform", "glorot_uniform", "lecun_normal", "torch.default", "orthogonal"),
    *("normal:mean=0.1,std=0.02", "truncated_normal", "constant:value=0.3", "identity"),
    "sparse:sparsity=0.5",
)


def assert_drawn_as(scheme, weights, layout):
    expected = initx.sample(scheme, weights.shape, layout=layout)
    shares = [0.02, 0.1, 0.3, 0.7, 0.9, 0.98]
    leeway = 0.1 * expected.std() + 1e-6
    assert np.quantile(weights, shares) == pytest.approx(np.quantile(expected, shares), abs=leeway)
    assert math.isclose(weights.std(), expected.std(), rel_tol=0.03, abs_tol=1e-6), scheme


def test_a_scheme_of_the_catalogue_draws_what_the_simulation_would():
    model, x = models.mlp([100, 200, 10])
    for scheme, code in zip(SCHEMES, codes(model, x, *SCHEMES), strict=True):
        exec(code, {"model": (twin := copy.deepcopy(model))})
        assert_drawn_as(scheme, twin[0].weight.detach().numpy(), "torch")


def test_so_it_does_in_the_code_for_other_frameworks():
    keras = pytest.importorskip("keras")
    layer = keras.layers.Dense(200, "relu", kernel_initializer="zeros")
    model, x = keras.Sequential([keras.Input((100,)), layer]), np.eye(100, dtype="float32")[:4]
    np.random.seed(0)
    for scheme, code in zip(SCHEMES, codes(model, x, *SCHEMES), strict=True):
        exec(code, {"model": model})
        assert_drawn_as(scheme, layer.get_weights()[0], "keras")


def test_dirac_passes_a_convolutions_input_through():
    x = torch.randn(2, 4, 5, 5)
    assert torch.allclose(started("dirac", nn.Conv2d(4, 4, 3, padding=1), x)(x), x)
