"""Whether a parameter can learn is shown by its own gradient, after a step or two if need be."""

from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn, models = torch.nn, import_module("torch_models")
Wired, codes, finding = models.Wired, models.codes, models.finding


def _denoiser():
    """A zero head, and a faint term of the loss that reads the data itself."""

    def loss(net, x):
        noise = torch.randn_like(x)
        guess = net.body(x + noise)
        return ((guess - noise).square() + 1e-6 * (x - guess).square()).mean()

    body, inputs = models.changed(models.mlp([32] * 3, models.he), "2.weight", torch.Tensor.zero_)
    return Wired(loss, body=body), inputs


def _zero_bigram():
    def loss(net, ids):
        return nn.functional.cross_entropy(net.table[ids].flatten(0, 1), ids.roll(1, 1).flatten())

    return Wired(loss, table=nn.Parameter(torch.zeros(20, 20))), torch.randint(20, (4, 8))


def _zero_scale_before_a_gate():
    def block(net, x):
        y = net.norm(net.inner(x))
        return (x + y * net.excite(net.squeeze(y).relu()).sigmoid()).relu()

    parts = {name: nn.Linear(16, 16) for name in ("inner", "squeeze", "excite")}
    model = Wired(block, norm=nn.BatchNorm1d(16), **parts)
    nn.init.zeros_(model.norm.weight)
    return nn.Sequential(nn.Linear(16, 16), model, nn.Linear(16, 4)), torch.randn(8, 16)


def _tiny_layer_scales():
    """The head reads a class token, which hears of the input only through scales of 1e-6."""

    def forward(net, x):
        x = torch.cat([net.token.expand(len(x), 1, -1), net.embed(x)], 1)
        for attention, scale in zip(net.attentions, net.scales, strict=True):
            x = x + scale * attention(x, x, x)[0]
        return net.head(x[:, 0])

    model = Wired(
        forward,
        token=nn.Parameter(torch.randn(16)),
        embed=nn.Linear(16, 16),
        attentions=nn.ModuleList(nn.MultiheadAttention(16, 2, batch_first=True) for _ in range(4)),
        scales=nn.ParameterList(torch.full((16,), 1e-6) for _ in range(4)),
        head=nn.Linear(16, 4),
    )
    return model, torch.randn(8, 6, 16)


def _small_table_before_an_lstm():
    """As Keras starts them."""
    table, core = nn.Embedding(50, 32), nn.LSTM(32, 96, batch_first=True, bias=False)
    nn.init.uniform_(table.weight, -0.05, 0.05)
    model = Wired(
        lambda net, ids: net.head(net.core(net.table(ids))[0][:, -1]),
        table=table,
        core=core,
        head=nn.Linear(96, 4, bias=False),
    )
    return model, torch.randint(50, (8, 12))


def _separate_projections():
    """As in WavLM, which hands over an empty tensor for the fused weight."""

    def attend(net, x):
        weights = {f"{name}_proj_weight": getattr(net, name).weight for name in "qkv"}
        return nn.functional.multi_head_attention_forward(
            *(x, x, x, 32, 2, torch.empty(0), None, None, None, False, 0.0, net.out.weight, None),
            use_separate_proj_weight=True,
            **weights,
        )[0]

    parts = {name: nn.Linear(32, 32, bias=False) for name in ("q", "k", "v", "out")}
    return Wired(attend, **parts), torch.randn(12, 4, 32)


@pytest.mark.parametrize(
    "build",
    [
        _denoiser,
        _zero_bigram,
        _zero_scale_before_a_gate,
        _tiny_layer_scales,
        _small_table_before_an_lstm,
        _separate_projections,
    ],
)
def test_a_start_that_learns_gets_no_alarm(build):
    report = initx.check(*build(), strict=True)
    assert report.ok, report


@pytest.mark.parametrize(("activation", "severity"), [(nn.ReLU, "error"), (nn.Tanh, "warning")])
def test_a_zero_on_the_only_path_is_an_error_only_if_it_never_moves(activation, severity):
    model, inputs = models.mlp([16] * 5, models.he, activation)
    nn.init.zeros_(model[2].weight)
    assert finding(initx.check(model, inputs, fix=False), "dead").severity == severity
    model(inputs).sum().backward()
    assert bool(model[2].weight.grad.any()) == (severity == "warning")


def test_zeros_throughout_are_an_error_though_random_biases_would_move_them():
    model, inputs = models.mlp([16] * 5, None, nn.Tanh)
    for layer in model[::2]:
        nn.init.zeros_(layer.weight)
    assert "dead" in codes(initx.check(model, inputs, fix=False))


def test_a_zero_that_cuts_a_trained_model_in_two_is_an_error():
    model, inputs = models.mlp([16] * 5)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), torch.arange(32) % 16).backward()
        optimizer.step()
    model[2].weight.data.zero_()
    assert "dead" in codes(initx.check(model, inputs, fix=False))


def test_first_weights_that_adam_cannot_move_are_named_though_no_layer_shows_it():
    """A stacked LSTM is one layer, and its second level hardly reads the first."""
    core = nn.LSTM(8, 8, 2, batch_first=True)
    core.weight_ih_l1.requires_grad_(False).mul_(1e-9)
    model = Wired(lambda net, x: net.head(net.core(x)[0] + x), core=core, head=nn.Linear(8, 4))
    found = finding(initx.check(model, torch.randn(8, 6, 8), fix=False), "no_gradient")
    assert (found.severity, found.name) == ("warning", "core.weight_ih_l0")


def test_a_frozen_stem_needs_no_gradient():
    model, inputs = models.mlp([32] * 13, models.he, nn.Sigmoid)
    assert "gradient_vanishing" in codes(initx.check(model, inputs, fix=False))
    model[:-3].requires_grad_(False)
    assert "gradient_vanishing" not in codes(initx.check(model, inputs, fix=False))


@pytest.mark.parametrize(("depth", "ok"), [(3, True), (16, False)])
def test_a_few_small_matrices_grow_back_under_adam_and_many_do_not(depth, ok):
    options = {"depth": depth, "width": 32}
    scheme = f"he:gain={10 ** (-4 / depth)}"  # four decades in all
    assert initx.propagate(scheme, **options).ok == ok
    if ok:
        assert initx.train(scheme, optimizer="adam", **options).ok


@pytest.mark.parametrize(
    ("code", "init", "factor"),
    [
        ("tiny_weights", models.normal(0.002), 1),
        ("off_centre", lambda weight: nn.init.uniform_(weight, 0, 0.3), 1),
        ("unscaled_input", models.he, 255),
    ],
)
def test_what_norms_hide_from_a_pass_is_a_warning(code, init, factor):
    model, inputs = models.mlp([32] * 5, init, norm=nn.LayerNorm)
    report = initx.check(model, factor * inputs, fix=False)
    assert report.ok and codes(report, "warning") == {code}


def test_an_input_that_the_model_scales_itself_is_no_fault():
    body, inputs = models.mlp([32] * 5, models.he)
    model = Wired(lambda net, x: net.body(x / 255), body=body)
    assert not initx.check(model, 255 * inputs).runs[0].findings


def test_a_lapse_in_measuring_costs_one_figure_and_is_not_blamed_on_the_user(monkeypatch):
    model, ids = models.language_model()
    whole = initx.check(model, ids).runs[0]
    softmaxes = "initx.engine.models.pytorch.recording.softmaxes"
    monkeypatch.setattr(f"{softmaxes}.score_rows", lambda scores: 1 / 0)
    report = initx.check(model, ids)
    assert whole.has("attention_entropy") and not report.runs[0].has("attention_entropy")
    assert report.ok and report.runs[0].at("activation_std", -1) == whole.at("activation_std", -1)
    assert ["a softmax" in note and "ZeroDivisionError" in note for note in report.notes] == [True]
