"""Real models. Each fix is run as printed, and the model is then compared afresh."""

from itertools import pairwise

import numpy as np
import pytest

import initx

torch = pytest.importorskip("torch")
nn = torch.nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(50, 16, padding_idx=0), nn.LSTM(16, 16)
        self.attention, self.head = nn.MultiheadAttention(16, 2), nn.Linear(16, 1)


def test_two_seeds_of_a_model_agree():
    torch.manual_seed(0)
    models = [Net() for _ in range(4)]
    assert all(initx.diff(a, b, strict=True).ok for a, b in pairwise(models))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_fix_gives_a_torch_model_the_start_of_another(dtype):
    torch.manual_seed(0)
    a, b = Net(), Net().to(dtype)
    with torch.no_grad():
        nn.init.uniform_(a.embed.weight, -0.05, 0.05)
        nn.init.orthogonal_(a.lstm.weight_hh_l0)
        a.lstm.bias_hh_l0[16:32] = 1
        nn.init.trunc_normal_(a.attention.in_proj_weight[:16], std=0.01, a=-0.02, b=0.02)
        nn.init.eye_(a.attention.out_proj.weight)
        a.head.bias.zero_()
    before, state = [p.clone() for p in b.parameters()], torch.get_rng_state()
    result = initx.diff(a, b)
    assert all(map(torch.equal, before, b.parameters())) and state.equal(torch.get_rng_state())
    assert sum(pair.differs for pair in result.pairs) == 6 and not result.fix.remaining
    exec(result.fix.code, {"model": b})
    assert initx.diff(a, b).ok
    assert not b.embed.weight[0].any()
    assert (b.lstm.bias_hh_l0 + b.lstm.bias_ih_l0)[16:32].mean().item() == pytest.approx(1, 0.15)


class Backwards(nn.Module):
    def __init__(self):
        super().__init__()
        self.late, self.early = nn.LazyLinear(16), nn.Linear(16, 16)
        nn.init.zeros_(self.early.weight)

    def forward(self, x):
        return self.late(self.early(x))


def test_inputs_give_the_order_of_use_and_the_shapes_of_lazy_layers():
    a = nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 16))
    nn.init.zeros_(a[0].weight)
    b = Backwards()
    result = initx.diff(a, (b, torch.randn(4, 16)))
    assert result.ok and result.pairs[0].b == "early.weight"
    assert isinstance(b.late, nn.LazyLinear)


def test_two_targets_keep_their_own_neighbours(tmp_path):
    for name, value in (("old", 0), ("new", 1)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "own_settings.py").write_text(f"VALUE = {value}")
        (tmp_path / name / "model.py").write_text(
            "import torch, own_settings\n"
            "def build():\n    return torch.nn.PReLU(4, init=own_settings.VALUE)"
        )
    result = initx.diff(f"{tmp_path}/old/model.py:build", f"{tmp_path}/new/model.py:build")
    assert [(pair.a_scheme, pair.b_scheme) for pair in result.pairs] == [("zeros", "ones")]


@pytest.mark.parametrize(
    ("b", "said"),
    [
        (np.ones(3), "B: diff takes a model"),
        (nn.ReLU(), "no parameters"),
        (nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2, device="meta")), "meta"),
    ],
)
def test_what_cannot_be_compared_is_refused(b, said):
    with pytest.raises(initx.InputError, match=said):
        initx.diff(nn.Linear(2, 2), b)


def test_a_lone_bias_has_a_sign_and_a_lone_orthogonal_weight_has_none():
    def layer(weight, bias):
        made = nn.Linear(1, 1)
        nn.init.constant_(made.weight, weight), nn.init.constant_(made.bias, bias)
        return made

    assert [pair.differs for pair in initx.diff(layer(1, -4.6), layer(-1, 4.6)).pairs] == [
        False,
        True,
    ]
