"""Mistakes that people have reported are named at the culprit, and mended without harm."""

import re
from functools import cache, partial
from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
pairs, models = import_module("models.pairs"), import_module("torch_models")

IN_THE_CODE = {
    "attention": "√64",
    "router_top1": "dividing a single chosen weight",
    "graph": "number of terms",
    "half": "epsilon",
    "overwritten_dt": "Leave it out at",
}


def alarms_at(report, pattern):
    alarms = [finding for finding in report.runs[0].findings if finding.severity != "note"]
    return {finding.code for finding in alarms if re.search(pattern, finding.name)}


@pytest.mark.parametrize("name", pairs.CASES)
def test_a_broken_model_has_an_alarm_that_the_mended_one_lacks_and_its_fix_does_no_harm(name):
    build, culprit, trained = pairs.CASES[name]
    broken = cache(partial(build, True))
    report, mended = initx.check(lambda: broken()), initx.check(lambda: build(False), fix=False)
    assert alarms_at(report, culprit) - alarms_at(mended, culprit), report
    assert mended.ok, mended
    if name in IN_THE_CODE:
        assert report.fix.code is None and IN_THE_CODE[name] in report.fix.reason
        return
    model, _ = broken()
    before = {key: value.clone() for key, value in model.named_parameters()}
    exec(report.fix.code, {"model": model})
    changed = [key for key, value in model.named_parameters() if not value.equal(before[key])]
    assert changed and not [key for key in changed if trained and re.search(trained, key)]
    if name in pairs.TRAINED_ROWS:
        key, rows = pairs.TRAINED_ROWS[name]
        assert model.get_parameter(key)[:rows].equal(before[key][:rows])
        assert 0.5 < model.get_parameter(key)[rows:].std() / before[key][:rows].std() < 2


def test_six_default_layers_learn_under_sgd_only_after_the_fix():
    def accuracy(code):
        torch.manual_seed(1)
        model, centres = pairs.shallow_default(True)[0], torch.randn(10, 64)
        exec(code, {"model": model})
        for _ in range(150):
            labels = torch.randint(10, (64,))
            logits = model((centres[labels] + torch.randn(64, 64)) / 2**0.5)
            loss = torch.nn.functional.cross_entropy(logits, labels)
            for p, g in zip(
                model.parameters(), torch.autograd.grad(loss, model.parameters()), strict=True
            ):
                p.data -= 0.01 * g
        return (logits.argmax(1) == labels).float().mean()

    build = partial(pairs.shallow_default, True)
    report = initx.check(build)
    assert report.ok and not initx.check(build, strict=True, fix=False).ok
    assert accuracy("") < 0.3 and accuracy(report.fix.code) > 0.8
