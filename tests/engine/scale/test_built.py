import weakref
from functools import partial

import numpy as np
import pytest

import initx

torch = pytest.importorskip("torch")
from models.widths import MLP, VARIANTS, Transformer, build, culprit  # noqa: E402
from torch import nn  # noqa: E402

scale = partial(initx.scale, widths=(32, 64, 128))


def plain(width):
    layers = nn.Linear(8, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 3)
    return nn.Sequential(*layers), torch.linspace(-2, 2, 48).cos().reshape(6, 8)


CASES = [(MLP, name) for name in VARIANTS if "attention" not in name]
CASES += [(Transformer, name) for name in ("µP, zero head, AdamW", "standard", "1/√d attention")]


@pytest.mark.parametrize(("kind", "variant"), CASES, ids=lambda x: getattr(x, "__name__", x))
def test_mup_passes_and_each_broken_rule_is_blamed_at_its_own_layer(kind, variant):
    result = scale(partial(build, kind, VARIANTS[variant], batch=4 if kind is Transformer else 0))
    found, expected = [(f.name, f.rule) for f in result.findings], culprit(kind, variant)
    assert (found[:1] if variant == "standard" else found) == [expected] * bool(expected)
    if "zero head" in variant:  # nothing behind it has a gradient until it has moved
        assert (result.layers[0].step, result.layers[-1].step) == (2, 1)


def test_the_figures_are_those_of_the_same_steps_taken_by_hand():
    class Net(nn.Module):
        def __init__(self, width):
            super().__init__()
            torch.manual_seed(width)
            self.a, self.b, self.width = nn.Linear(8, width), nn.Linear(width, 2), width

        def forward(self, x):
            return (self.b(self.a(x).relu_()).reshape(-1) / self.width - 1).square().mean()

    def made(width):
        return (model := Net(width)), plain(1)[1], torch.optim.SGD(model.parameters(), 0.5)

    model, x, optimizer = made(64)
    outputs, owns, hidden = [], [], model.a(x).relu().detach()
    for _ in range(4):
        outputs.append(model.b(model.a(x).relu()).detach() / 64)
        owns.append(model.b(hidden).detach() / 64)
        optimizer.zero_grad()
        model(x).backward()
        optimizer.step()
    expected = outputs[0], outputs[1] - outputs[0], owns[1] - owns[0], outputs[3]
    measured = [values[1] for values in scale(made).layers[1].figures.values()]
    assert measured == pytest.approx([float(v.square().mean().sqrt()) for v in expected], rel=1e-4)


def test_dropout_is_no_update_even_inside_fused_attention():
    def encoder(width):
        block = nn.TransformerEncoderLayer(width, 2, width, dropout=0.5, batch_first=True)
        return nn.Sequential(nn.Linear(4, width), block), torch.randn(2, 4, 4)

    result = scale(encoder, lr=1e-6)
    assert {"1.self_attn", "1.self_attn.logits"} < {layer.name for layer in result.layers}
    for layer in result.layers:
        assert (
            max(layer.figures["update"] + layer.figures["own_update"], key=lambda x: x or 0) < 0.01
        )


def test_one_model_is_alive_at_a_time_and_the_callers_generator_is_left_alone():
    alive, before = weakref.WeakSet(), torch.get_rng_state()

    def counted(depth=1, *, width):
        assert not alive
        model, x = plain(width)
        alive.update([model, model[2].weight.untyped_storage()])
        return model, x

    assert scale(counted, trials=2).findings[0].name == "2"
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("builder", "options", "words"),
    [
        (plain, {"widths": (64, 128, 64)}, "three or more different widths"),
        (lambda: plain(8), {}, "a function that takes the width"),
        (lambda width: plain(8), {}, "ignores the width"),
        (plain, {"widths": (8, 16, 10**6)}, "width 1,000,000 needs about 19,\\d\\d\\d"),
        (plain, {"widths": (8, 10**6, 10**7)}, "width 10,000,000 needs about"),
        (lambda width: np.empty(2**57), {}, "width 32 does not fit in memory"),
        (lambda width: torch.empty(2**57), {}, "width 32 does not fit in memory"),
        (lambda width: 1 / 0, {}, "your code failed at width 32"),
        (lambda width: (*plain(width), "adam"), {}, "must be a torch.optim.Optimizer"),
        (partial(build, MLP, VARIANTS["µP"]), {"lr": 1}, "returns its own optimizer"),
        (lambda w: (*plain(w), torch.optim.SGD(plain(w)[0].parameters())), {}, "changed no layer"),
        (plain, {"depth": 3}, "--depth belongs to the simulated network"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_scaled_gets_one_line(builder, options, words):
    with pytest.raises(initx.InputError, match=words):
        scale(builder, **options)
