"""A fix changes as little as it can, keeps off what it must, and is held against training."""

import itertools
import math
from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn, models, pairs = torch.nn, import_module("torch_models"), import_module("models.pairs")
touched = models.touched


def test_every_zeroed_norm_scale_is_reset_and_nothing_else():
    model, ids = models.language_model(blocks=2)
    scales = [name for name, _ in model.named_parameters() if "norm" in name and "weight" in name]
    for name in scales:
        nn.init.zeros_(model.get_parameter(name))
    assert touched(initx.check(model, ids), model) == scales


def test_one_nan_is_the_only_value_that_changes():
    model, inputs = models.changed(
        models.mlp([32] * 4, models.he), "2.weight", lambda p: p[3, 4].fill_(math.nan)
    )
    before = model[2].weight.clone()
    assert touched(initx.check(model, inputs), model) == ["2.weight"]
    assert (model[2].weight != before).sum() == 1 and model[2].weight.isfinite().all()


def test_kept_parameters_stay_whatever_name_they_are_kept_by():
    model, inputs = models.mlp([32] * 10)
    changed = touched(initx.check(model, inputs, keep=["0", "2.w*"]), model)
    assert changed and not {"0.weight", "2.weight"} & set(changed)
    report = initx.check(*models.language_model(1, tied=True, blocks=1), keep="head.weight")
    assert not report.ok and report.fix.code is None
    with pytest.raises(initx.InputError, match="matches no parameter"):
        initx.check(model, inputs, keep="encoder.*")


def test_a_loud_fresh_head_on_a_trained_body_is_all_that_changes():
    body = pairs._trained_decoder(96)
    body.head = nn.Linear(64, 10)
    nn.init.normal_(body.head.weight, std=2)
    report = initx.check(body, ids := pairs._text(96)["tokens"])
    assert [finding.name for finding in report.runs[0].findings] == ["head"]
    answers = body(ids)
    assert touched(report, body) == ["head.weight", "head.bias"]
    assert body(ids).argmax(-1).equal(answers.argmax(-1)) and body(ids).std() < 1


def test_a_fix_that_passes_the_check_but_trains_worse_is_not_offered():
    """The targets are in the thousands, so the loud matrix is just what this model needs."""
    body, inputs = models.mlp([32] * 5, models.he)
    body[4].weight.data *= 1000
    targets = body(inputs).detach()
    model = models.Wired(lambda net, x: (net.body(x) - targets).square().mean(), body=body)
    fix = initx.check(model, inputs).fix
    assert (
        fix.code is None and "Change only 'body.4.weight': that trained to a loss of" in fix.reason
    )


def test_steps_are_those_of_pytorchs_adam():
    body, inputs = models.mlp([16] * 4, models.he)
    model = models.Wired(lambda net, x: net.body(x).square().mean(), body=body)
    document = initx.check(model, inputs, steps=40).to_dict()
    start = [parameter.detach().clone() for parameter in model.parameters()]
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(40):
        optimizer.zero_grad()
        (loss := model(inputs)).backward()
        losses.append(loss.item())
        optimizer.step()
    assert document["runs"][0]["training"]["losses"] == pytest.approx(losses, rel=1e-4)
    for row, now, then in zip(document["parameters"], model.parameters(), start, strict=True):
        change = (now - then).norm().item()
        assert row["update_ratio"] == pytest.approx(
            change / (then.norm().item() or change), rel=1e-3
        )


@pytest.mark.parametrize(("init", "outcome"), [(models.he, "trains"), (nn.init.zeros_, "fails")])
def test_without_a_loss_a_model_trains_if_it_learns_a_label_for_each_example(init, outcome):
    report = initx.check(*models.mlp([32, 64, 64, 10], init), steps=60, fix=False)
    assert report.training["outcome"] == outcome


def test_a_final_softmax_trains_as_its_logits_do():
    body, inputs = models.mlp([16, 32, 10], models.he)
    plain, ended = (
        initx.check(model, inputs, steps=5, fix=False).training["losses"]
        for model in (body, nn.Sequential(body, nn.Softmax(1)))
    )
    assert ended == pytest.approx(plain, rel=1e-5)


def test_every_recurrent_matrix_of_a_chaotic_stack_is_mended():
    """One alone would end the alarm over so few steps, and leave the other layer chaotic."""
    model = nn.LSTM(32, 64, 2, batch_first=True)
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    report = initx.check(model, torch.randn(4, 24, 32))
    assert touched(report, model) == ["weight_hh_l0", "weight_hh_l1"]


def test_norm_scales_that_a_loop_drew_like_weights_are_set_to_one():
    model, ids = models.language_model(own_loss=True, blocks=2)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.02)
    scales = [name for name, _ in model.named_parameters() if "norm" in name and "weight" in name]
    report = initx.check(model, ids)
    assert report.fix.training.after < report.fix.training.before - 1
    assert models.codes(report) == {"norm_scale"} and report.fix.before.errors
    assert touched(report, model) == scales


def test_an_adapter_that_starts_loud_is_silenced_and_gives_the_trained_loss_back():
    model, inputs = pairs.lora_zero(False)
    trained = model(**inputs)["loss"].item()
    for block in model.blocks:
        nn.init.normal_(block.attention.qkv.lora_b.weight)
    assert "--fresh" in initx.check(model, inputs).fix.reason
    report = initx.check(model, inputs, fresh="*.lora_?")
    assert all("lora_b" in name for name in touched(report, model))
    assert model(**inputs)["loss"].item() == pytest.approx(trained)


def test_running_out_of_memory_in_training_is_no_verdict_on_a_fix():
    body, inputs = models.mlp([16] * 6, models.normal(2))
    calls = itertools.count()

    def forward(net, x):
        return torch.empty(1 << 60) if next(calls) > 10 else net.body(x)

    report = initx.check(models.Wired(forward, body=body), inputs)
    assert not report.ok and report.fix.code is None and "out of memory" in report.fix.reason
