"""A fix never costs what was learned, and changes exactly what its report says."""

import math
from functools import cache
from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn, models, learned = torch.nn, import_module("torch_models"), import_module("models.trained")


@cache
def _trained(name, regime):
    return learned.train(learned.MODELS[name], learned.REGIMES[regime], steps=250)


def trained(name, regime="fast Adam"):
    return learned.reloaded(learned.MODELS[name], _trained(name, regime))


def changed_by(report, model):
    before = {name: value.clone() for name, value in model.state_dict().items()}
    exec(report.fix.code, {"model": model})
    return {name for name, now in model.state_dict().items() if not now.equal(before[name])}


@pytest.mark.parametrize(
    ("name", "regime"),
    [
        ("narrow", "SGD"),
        ("shallow", "slow Adam"),
        ("deep", "fast Adam"),
        ("tables", "fast Adam"),
        ("he, no biases", "SGD"),
        ("tanh, no biases", "fast Adam"),
        ("std 1", "fast Adam"),
    ],
)
def test_no_fix_lowers_a_trained_models_accuracy_whatever_it_is_checked_on(name, regime):
    for data, batch in learned.batches().items():
        model = trained(name, regime)
        before, report = learned.accuracy(model), initx.check(model, batch)
        exec((report.fix and report.fix.code) or "", {"model": model})
        assert learned.accuracy(model) >= before > 0.3, report
        assert report.ok or data != "own" or name == "std 1", report


def test_on_an_unscaled_input_not_even_weights_that_pass_for_fresh_are_redrawn():
    model, inputs = models.mlp([64, 8, 10], None, nn.Tanh)
    nn.init.normal_(model[2].weight, std=1.5)
    assert initx.check(model, 3 * inputs).fix.code
    fix = initx.check(model, 50 * inputs).fix
    assert fix.code is None and "Scale it to about 1" in fix.reason


def test_a_withheld_fix_says_why_and_comes_once_the_weights_are_declared_fresh():
    model, batch = trained("shallow"), learned.batches()["own"]
    model[0].weight.data *= 1e6
    fix = initx.check(model, batch).fix
    assert fix.code is None and "may be trained, as" in fix.reason and "--fresh" in fix.reason
    assert initx.check(model, batch, fresh="*").fix.ok


def test_weights_that_might_show_no_training_are_rescaled_and_keep_their_answers():
    model, inputs = (
        learned.mlp(*[64] * 6, 10, bias=False, init=nn.init.normal_),
        torch.randn(32, 64),
    )
    before = model(inputs)
    exec(initx.check(model, inputs).fix.code, {"model": model})
    after = model(inputs)
    assert after.std() < 2 and torch.allclose(after / after.std(), before / before.std(), atol=1e-4)


@cache
def _normed():
    return learned.train(learned.HELD_OUT["batch norm"], learned.REGIMES["fast Adam"], steps=100)


@pytest.mark.parametrize("spoilt", [slice(None), slice(1)])
@pytest.mark.parametrize("name", ["12.weight", "1.running_var"])
def test_garbage_in_a_trained_model_is_all_that_changes_buffers_included(name, spoilt):
    model = learned.reloaded(learned.HELD_OUT["batch norm"], _normed())
    model.state_dict()[name].view(-1)[spoilt] = math.nan
    report = initx.check(model, learned.batches()["own"])
    assert changed_by(report, model) == set(report.to_dict()["fix"]["changes"]) == {name}
    assert spoilt.stop is None or learned.accuracy(model) > 0.9


def test_running_statistics_of_raw_memory_are_reset_and_reported_unless_they_are_kept():
    model, inputs = models.raw_memory(models.resnet(2))
    model[1].norm1.reset_running_stats()
    model[1].norm1.running_var += 1
    report = initx.check(model, inputs, keep="1.norm1.running_*")
    assert changed_by(report, model) == set(report.fix.changes)
    assert (model[1].norm1.running_var == 2).all() and (model[2].norm1.running_var == 1).all()


def test_code_that_would_change_more_than_it_says_is_not_offered():
    """Two parameters share their memory, so neither can be drawn alone."""
    model, inputs = models.mlp([32] * 4, models.he)
    model[2].weight.data.fill_(0.1)
    model.twin = nn.Identity()
    model.twin.weight = nn.Parameter(model[2].weight.data)
    fix = initx.check(model, inputs).fix
    assert fix.code is None and "changed 'twin.weight' as well" in fix.reason


def test_the_rows_that_training_reached_are_not_taken_for_added_ones():
    model = trained("tables")
    assert model.level.weight[:5].std() > 3 * model.level.weight[5:].std()
    assert not initx.check(model, learned.batches()["own"]).runs[0].findings


def test_diff_offers_no_redraw_for_a_trained_b_however_it_is_given(tmp_path):
    build, model = learned.MODELS["shallow"], trained("shallow")
    torch.save(model.state_dict(), tmp_path / "b.pt")
    for b in model, tmp_path / "b.pt", lambda: learned.reloaded(build, model):
        fix = initx.diff(build, b).fix
        assert fix.code is None and "--fresh" in fix.reason
    assert initx.diff(build, model, fresh="*").fix.code
    assert initx.diff(model, build).fix.code


def test_large_weights_without_biases_are_never_redrawn_for_the_mere_lack_of_a_sign():
    def build():
        return learned.mlp(64, 64, 64, 64, 10, activation=nn.Tanh, bias=False, init=nn.init.normal_)

    original = learned.train(build, learned.REGIMES["slow Adam"], 100)
    model, batch = learned.reloaded(build, original), learned.batches()["own"]
    answers = model(batch).argmax(1)
    exec(initx.check(model, batch).fix.code or "", {"model": model})
    assert model(batch).argmax(1).equal(answers)
    assert initx.diff(learned.mlp(64, 64, 64, 64, 10, bias=False), original).fix.code is None


def test_a_head_that_was_trained_alone_protects_the_untouched_layers_that_it_rests_on():
    def build():
        return learned.mlp(64, *[128] * 5, 10, bias=False)

    model = learned.train(build, lambda every: torch.optim.Adam(list(every)[-1:], 0.1), 200)
    model = learned.reloaded(build, model)
    fix = initx.check(model, learned.batches()["own"]).fix
    assert learned.accuracy(model) > 0.5 and not (fix and fix.code)
