"""Sound models pass, and broken ones fail at the right layer for the right reason."""

import math
import re
import subprocess
import sys
from functools import partial
from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn = torch.nn
models = import_module("torch_models")
mlp, he, normal, changed = models.mlp, models.he, models.normal, models.changed
codes, finding = models.codes, models.finding

check = partial(initx.check, fix=False)


def _with_input(built, inputs):
    return built[0], inputs


def _small_norm_scales():
    model, inputs = models.encoder(4)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.02)
    return model, inputs


def _all_faint():
    model, inputs = models.encoder(3)
    for parameter in model.parameters():
        if parameter.ndim > 1:
            nn.init.normal_(parameter, std=1e-4)
    return model, inputs


def _behind_a_skip():
    body, inputs = mlp([32] * 13)
    return models.Wired(lambda net, x: x - net.body(x), body=body), inputs


SOUND = {
    "He MLP": lambda: mlp([64] * 51, he),
    "He conv net": lambda: models.convnet(30, he),
    "shallow default MLP": lambda: mlp([784, 256, 128, 64, 10]),
    "shallow default conv net": lambda: models.convnet(5),
    "default autoencoder": lambda: mlp([784, 128, 64, 12, 3, 12, 64, 128, 784]),
    "Glorot tanh MLP": lambda: mlp([64] * 31, nn.init.xavier_normal_, nn.Tanh),
    "two sigmoid layers": lambda: mlp([100, 30, 30, 10], activation=nn.Sigmoid),
    "28 batch norms": lambda: mlp([64] * 30, norm=nn.BatchNorm1d),
    "tiny weights before norms": lambda: mlp([64] * 6, normal(0.002), norm=nn.BatchNorm1d),
    "raw pixels": lambda: _with_input(mlp([64, 64, 64, 10]), torch.rand(8, 64) * 255),
    "one example": lambda: _with_input(mlp([8, 64, 64, 1]), torch.randn(1, 8)),
    "zero head": lambda: changed(mlp([64] * 4, he), "4.weight", torch.Tensor.zero_),
    "tiny head": lambda: changed(mlp([64] * 4, he), "4.weight", lambda p: p.mul_(1e-3)),
    "ResNet": lambda: models.resnet(16),
    "U-Net without norms": models.unet,
    "LSTM": lambda: models.recurrent(nn.LSTM),
    "GRU": lambda: models.recurrent(nn.GRU),
    "GRU written as a loop": models.unrolled_gru,
    "GPT": models.language_model,
    "GPT with tied weights": lambda: models.language_model(tied=True, own_loss=True),
    "low-rank adapter": models.adapted,
}

# The code, the module or tensor that it names (None for any), and words of its cause.
BROKEN = {
    "20 default convolutions": (lambda: models.convnet(20), "input_collapse", None, "too small"),
    "std 1": (lambda: mlp([64] * 9, normal(1)), "exploding", "4", "too large"),
    "std 10 until overflow": (lambda: mlp([64] * 25, normal(10)), "overflow", None, "too large"),
    "std 0.01": (lambda: mlp([64] * 7, normal(0.01)), "vanishing", "2", "too small"),
    "std 1e-4 until underflow": (
        lambda: mlp([64] * 19, normal(1e-4)),
        "underflow",
        None,
        "float32",
    ),
    "sigmoids": (lambda: mlp([64] * 9, None, nn.Sigmoid), "gradient_vanishing", None, "0.25"),
    "chaotic tanh": (
        lambda: mlp([64] * 13, normal(1), nn.Tanh),
        "gradient_exploding",
        None,
        "too large",
    ),
    "80 batch norms": (
        lambda: mlp([32] * 81, norm=nn.BatchNorm1d),
        *("gradient_exploding", None, "skip connections"),
    ),
    "ResNet without norms": (lambda: models.resnet(20, nn.Identity), "exploding", None, "branch"),
    "deep net behind a skip": (_behind_a_skip, "gradient_vanishing", None, "too small"),
    "norm scales of 0.02": (_small_norm_scales, "gradient_vanishing", None, "start at one"),
    "all weights at 1e-4": (_all_faint, "gradient_vanishing", None, "12 of 12 matrices"),
    "chaotic RNN": (
        lambda: models.recurrent(nn.RNN, normal(1)),
        "gradient_exploding",
        "core.weight_hh_l0",
        "Start it orthogonal",
    ),
    "head at std 1": (lambda: models.language_model(1, blocks=1), "initial_loss", "head", "5.30"),
    "tied head at std 1": (
        lambda: models.language_model(1, tied=True, blocks=1),
        "initial_loss",
        "head",
        "sure of wrong answers",
    ),
    "adapter of two zeros": (lambda: models.adapted(zero_both=True), "dead", "down", "neither"),
    "raw memory": (lambda: models.raw_memory(models.resnet(2)), "uninitialized", None, "to_empty"),
    "raw memory of zeros": (lambda: mlp([8] * 4, nn.init.zeros_), "uninitialized", None, "zero"),
    "constant weights": (
        lambda: mlp([32] * 4, partial(nn.init.constant_, val=0.03)),
        *("symmetric", "0.weight", "0.0300 throughout"),
    ),
    "zero first scale of a branch": (
        lambda: changed(models.resnet(3), "2.norm1.weight", torch.Tensor.zero_),
        *("dead", "2.norm1", "Start it at one"),
    ),
}

ONE_BAD_PARAMETER = {
    "large": ("6.weight", lambda p: p.mul_(1e3), "exploding", "6"),
    "small": ("6.weight", lambda p: p.mul_(1e-4), "vanishing", "6"),
    "large first": ("0.weight", lambda p: p.mul_(1e3), "exploding", "0"),
    "small first": ("0.weight", lambda p: p.mul_(1e-4), "vanishing", "0"),
    "zero before a ReLU": ("6.weight", torch.Tensor.zero_, "dead", "6"),
    "one row repeated": ("6.weight", lambda p: p.copy_(p[0].clone()), "symmetric", "6.weight"),
    "negative bias": ("6.bias", lambda p: p.fill_(-20), "dead", "7"),
    "mostly negative bias": ("6.bias", lambda p: p[:56].fill_(-4), "dead_units", "7"),
    "one nan": ("6.weight", lambda p: p[0, :1].fill_(math.nan), "uninitialized", "6.weight"),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes(name):
    report = check(*SOUND[name]())
    assert report.ok, report


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_model_fails_with_its_cause_and_its_fix_mends_it_under_another_seed(name):
    build, code, module, words = BROKEN[name]
    model, inputs = build()
    report = initx.check(model, inputs)
    assert code in codes(report), report
    assert module in (None, finding(report, code).name)
    assert words in finding(report, code).message

    fix = report.to_dict()["fix"]
    if name == "80 batch norms":
        assert (fix["ok"], fix["code"], fix["after"]) == (False, None, None)
        assert "No redraw is offered" in fix["reason"]
        return
    assert fix["ok"] and fix["before"]["errors"] and not fix["after"]["errors"]
    assert len(fix["code"].splitlines()) < 20 + 2 * (name == "raw memory")  # with buffers
    torch.manual_seed(99)
    exec(fix["code"], {"model": model})
    report = check(model, inputs)
    assert report.ok, report


@pytest.mark.parametrize("name", ONE_BAD_PARAMETER)
def test_one_bad_parameter_is_named_and_is_all_that_the_fix_touches(name):
    parameter, change, code, module = ONE_BAD_PARAMETER[name]
    model, inputs = changed(mlp([64] * 9, he), parameter, change)
    report = initx.check(model, inputs)
    assert finding(report, code).name == module
    assert models.touched(report, model) == [parameter]


def test_one_layer_of_raw_memory_is_reset_and_the_rest_is_kept():
    model, ids = models.language_model()
    models.raw_memory((model.blocks[1].mlp[0], None))
    touched = models.touched(initx.check(model, ids), model)
    assert touched == ["blocks.1.mlp.0.weight", "blocks.1.mlp.0.bias"]


def test_a_somewhat_confident_head_is_only_a_warning():
    # Logits of std 3.2 among 200 classes: about 4 nats above a uniform guess.
    report = check(*models.language_model(0.4))
    assert report.ok and codes(report, "warning") == {"initial_loss"}


def test_a_flat_activation_curve_does_not_hide_a_dead_net():
    report = check(*models.convnet(30))
    run = report.runs[0]
    assert 0.3 < run.at("activation_std", 60) / run.at("activation_std", 20) < 3
    assert run.at("input_variation", 60) < 1e-6
    assert codes(report) == {"input_collapse", "gradient_vanishing"}
    # A default layer has a sixth of He's variance.
    cause = finding(report, "input_collapse").cause
    given, needed = re.findall(r"(?:is|=) (0\.\d+)", cause.evidence)
    assert (float(given) / float(needed)) ** 2 == pytest.approx(1 / 6, rel=0.1)


def test_a_zero_last_scale_earns_only_a_note():
    report = check(*models.resnet(8, zero_last=True))
    still = [row for row in report.parameters if row["gradient_std"] == 0]
    assert len(still) == 8 * 6  # both convolutions and the first norm of each block
    assert codes(report, "note") == {"no_gradient"} and report.ok and not codes(report, "warning")


def test_mode_decides_whether_a_deep_batch_norm_resnet_explodes():
    model, inputs = models.resnet(24)
    assert check(model, inputs).ok
    report = check(model, inputs, mode="eval")
    assert report.runs[0].verdict == "exploding"
    assert "eval mode" in finding(report, "exploding").message


def test_cloned_layers_are_duplicates_and_tied_weights_are_not():
    report = check(*models.encoder(6))
    assert report.ok and codes(report, "warning") == {"duplicate_weights"}
    assert finding(report, "duplicate_weights").name == "layers.1.self_attn.in_proj_weight"
    assert not check(*models.language_model(tied=True)).runs[0].findings


@pytest.mark.parametrize("own_loss", [True, False])
def test_the_first_loss_is_the_real_cross_entropy(own_loss):
    model, ids = models.language_model(1, own_loss=own_loss, blocks=1)
    logits = model(ids)[0] if own_loss else model(ids)
    log_p = logits.detach().log_softmax(-1)
    expected = -(log_p.gather(2, ids.roll(-1, 1)[..., None]) if own_loss else log_p).mean()
    loss = check(model, ids).to_dict()["loss"]
    assert loss["cross_entropy"] == pytest.approx(float(expected), rel=1e-5)
    assert (loss["classes"], loss["estimated"]) == (200, not own_loss)


def test_an_unused_parameter_warns_and_a_detached_output_fails():
    parts = {"used": nn.Linear(4, 4), "spare": nn.Linear(4, 4)}
    report = check(models.Wired(lambda net, x: net.used(x), **parts), torch.randn(8, 4))
    assert report.ok and finding(report, "no_gradient").name == "spare.weight"
    report = check(models.Wired(lambda net, x: net.used(x).detach(), **parts), torch.randn(8, 4))
    assert codes(report) == {"no_gradient"}


def test_outliers_saturation_and_dead_units_are_warnings():
    spiked = changed(mlp([64] * 3, he), "0.weight", lambda p: p[0, :1].fill_(4))
    assert codes(check(*spiked), "warning") == {"outliers"}
    assert "saturated" in codes(check(*mlp([64] * 3, normal(1), nn.Tanh)), "warning")
    mostly_off = changed(mlp([64] * 3, he), "0.bias", lambda p: p[:56].fill_(-9))
    message = finding(check(*mostly_off), "dead_units").message
    assert "88%" in message and "'0.bias' has a mean of -7.88" in message


def test_a_nan_in_the_gradient_alone_is_found():
    model = models.Wired(lambda net, x: net.a(x).relu().sqrt() * 0 + 1, a=nn.Linear(8, 8))
    assert "gradient_overflow" in codes(check(model, torch.randn(8, 8)))


def test_a_constant_filter_that_is_frozen_or_depthwise_is_not_symmetric():
    blur, mean = nn.Conv2d(8, 8, 3, groups=8), nn.Conv2d(8, 8, 1).requires_grad_(False)
    nn.init.constant_(blur.weight, 1 / 9)
    nn.init.constant_(mean.weight, 1 / 8)
    report = check(nn.Sequential(nn.Conv2d(3, 8, 3), blur, mean), torch.randn(4, 3, 8, 8))
    assert report.ok, report


def test_the_fix_leaves_frozen_weights_alone():
    model, inputs = mlp([32] * 11)
    frozen = model[0].requires_grad_(False).weight.clone()
    exec(initx.check(model, inputs).fix.code, {"model": model})
    assert model[0].weight.equal(frozen) and check(model, inputs).ok


def test_a_failed_assertion_shows_the_findings_and_the_fix():
    text = repr(initx.check(*mlp([32] * 6, normal(1))))
    assert text.startswith("Sequential: exploding\n  error exploding: ")
    assert "torch.nn.init.kaiming_normal_" in text


def _raw_pixels(activation):
    layers = [layer for _ in range(3) for layer in (nn.Linear(64, 64), activation())]
    return nn.Sequential(*layers, nn.Linear(64, 10)), 255 * torch.rand(16, 64)


def _dropped():
    model, inputs = mlp([128] * 31, he)
    dropouts = ([m, nn.Dropout(0.5)] if isinstance(m, nn.ReLU) else [m] for m in model)
    return nn.Sequential(*(module for pair in dropouts for module in pair)), inputs


def _dropped_by_a_function():
    def forward(net, x):
        for module in net.body:
            x = nn.functional.dropout(module(x)) if isinstance(module, nn.ReLU) else module(x)
        return x

    body, inputs = mlp([128] * 21, he)
    return models.Wired(forward, body=body), inputs


def _loud_input_to_attention():
    """It divides its scores by √d itself, out of sight."""
    model = models.Wired(lambda net, x: net.a(*[6 * x] * 3)[0], a=nn.MultiheadAttention(32, 4))
    return model, torch.randn(10, 4, 32)


def _hot_recurrence():
    model = nn.RNN(16, 64, nonlinearity="relu", batch_first=True)
    nn.init.normal_(model.weight_hh_l0, std=0.4)
    return model, torch.randn(4, 40, 16)


def _silenced():
    return changed(models.convnet(4), "2.bias", lambda p: p.fill_(-0.8))


def _chance_bias():
    """Once the signal has vanished, any bias decides which units are on."""
    model, inputs = mlp([16] * 3)
    model[0].weight.data /= 1000
    model[0].bias.data = torch.tensor([-0.2] * 15 + [0.1])
    return model, inputs


def _prior():
    head = nn.Linear(64, 80)
    nn.init.normal_(head.weight, std=0.01)
    nn.init.constant_(head.bias, -5)
    return nn.Sequential(head, nn.Sigmoid()), torch.randn(16, 64)


def _flat_by_bias():
    model, inputs = mlp([64] * 10, nn.init.xavier_normal_, nn.Tanh)
    for layer in model[::2]:
        nn.init.constant_(layer.bias, 5)
    return model, inputs


def _looped_sums():
    def forward(net, x):
        for block in net.blocks:
            x = x + block(x.relu())
        return x

    blocks = nn.ModuleList(nn.Linear(64, 64) for _ in range(30))
    for block in blocks:
        nn.init.kaiming_normal_(block.weight)
    return models.Wired(forward, blocks=blocks), torch.randn(16, 64)


@pytest.mark.parametrize(
    ("build", "said", "unsaid"),
    [
        (partial(_raw_pixels, nn.Tanh), "Scale it to about 1", "The weights are too"),
        (_dropped, "relu with dropout 0.5 needs √(1/128)", "does not explain"),
        (_dropped_by_a_function, "relu with dropout 0.5 needs √(1/128)", "does not explain"),
        (_loud_input_to_attention, "from an input of size 6.0", "lack the factor"),
        (_silenced, "The bias '2.bias' has a mean of -0.800", "too small"),
        (_chance_bias, "of the units at", "Start it at zero"),
        (_hot_recurrence, "recurrent matrix 'weight_hh_l0'", "does not explain"),
        (_prior, "A bias holds the values", "Scale the weights"),
        (_flat_by_bias, "biases of size 5.00", "Try another gain"),
        (_looped_sums, "'add(blocks.29)'", "'add()'"),
    ],
)
def test_a_cause_is_named_and_its_lookalike_is_not(build, said, unsaid):
    told = str(check(*build()))
    assert said in told
    assert unsaid not in told


def test_equal_matrices_that_were_never_drawn_are_no_duplicates():
    ramps = nn.ParameterList(torch.arange(1.0, 17).log().repeat(8, 1) for _ in range(2))
    model = models.Wired(lambda net, x: x * net.ramps[0] * net.ramps[1], ramps=ramps)
    assert "duplicate_weights" not in str(check(model, torch.randn(4, 8, 16)))


def test_the_scale_of_weight_normalized_layers_is_their_cause_and_their_gain_is_mended():
    model, inputs = mlp([64] * 13, normal(0.02))
    for layer in model[::2]:
        nn.utils.parametrizations.weight_norm(layer)
    report = initx.check(model, inputs)
    cause = finding(report, "vanishing").cause
    assert cause.reason == "The weights are too small for relu."
    exec(report.fix.code, {"model": model})
    assert float(model[4].weight.detach().std()) == pytest.approx(math.sqrt(2 / 64), rel=0.02)


@pytest.mark.parametrize(("gain", "scale", "blamed"), [(10, 100, "0"), (100, 10, "2")])
def test_of_two_causes_the_one_that_explains_more_is_named(gain, scale, blamed):
    model = nn.Sequential(nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
    nn.init.constant_(model[0].weight, scale)
    nn.init.normal_(model[2].weight, std=gain * math.sqrt(2 / 64))
    cause = finding(check(model, torch.randn(16, 64)), "exploding").cause
    assert (cause.blamed, cause.explains) == (f"{blamed}.weight", pytest.approx(2, abs=0.05))


def test_a_mistake_in_the_code_gets_no_redraw_though_its_finding_has_a_remark():
    def forward(net, x):
        for layer in net.layers:
            x = net.norm(layer(x.sum(1, keepdim=True).expand_as(x)).mT).mT
        return x

    layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(5))
    model = models.Wired(forward, layers=layers, norm=nn.BatchNorm1d(8))
    report = initx.check(model, torch.randn(4, 32, 8), mode="eval")
    found = finding(report, "exploding")
    assert found.cause.in_code and "eval mode" in found.remarks[0]
    assert report.fix.code is None and report.fix.reason.endswith(found.cause.remedy)


def test_a_signal_that_overflows_in_a_residual_stream_is_explained():
    model, inputs = models.resnet(12, nn.Identity)
    for parameter in model.parameters():
        parameter.data *= 1e3
    assert "too large" in finding(check(model, inputs), "overflow").cause.reason


def test_an_underflow_is_explained_where_subnormal_numbers_are_flushed_to_zero():
    program = (
        "import torch, initx; torch.set_flush_denormal(True); "
        "layers = [torch.nn.Linear(8, 8, bias=False) for _ in range(12)]; "
        "[layer.weight.data.mul_(1e-5) for layer in layers]; "
        "print(initx.check(torch.nn.Sequential(*layers), torch.randn(4, 8), fix=False))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "underflow: The weights are too small" in done.stdout, done.stderr
