"""The race of starts, held against loops that are written by hand."""

import copy
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest

import initx

torch = pytest.importorskip("torch")
import torch_models as models  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional as fn  # noqa: E402

EXAMPLE = Path(__file__).parents[4] / "examples" / "deep_mlp.py"
RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=(24, 32))
X = np.float32(RNG.normal(size=(3, 8))[Y] + RNG.normal(size=(24, 32, 8)) / 2)
BATCHES = list(zip(torch.tensor(X), torch.tensor(Y), strict=True))
STEP = {"data": BATCHES[:16], "loss": fn.cross_entropy}


def mlp(depth=2, init=None):
    return models.mlp([8, *[32] * depth, 3], init)[0]


def raced(model, rate=None, steps=30, **options):
    optimizer = rate and torch.optim.SGD(model.parameters(), rate)
    return initx.check(model, optimizer=optimizer, race=True, steps=steps, **STEP | options)


def starts(report):
    return {start.name: start for start in report.race.starts}


def severities(report):
    return {finding.code: finding.severity for finding in report.runs[0].findings}


def trained(model, optimizer, batches):
    losses = []
    for x, y in batches:
        optimizer.zero_grad()
        (loss := fn.cross_entropy(model(x), y)).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def accuracy(model):
    """After training, on batches that no race has seen."""
    trained(model, torch.optim.SGD(model.parameters(), 0.05), BATCHES[:16] * 4)
    return np.mean([(model(x).argmax(1) == y).float().mean() for x, y in BATCHES[16:]])


def test_each_start_trains_as_the_users_loop_would_after_the_code_that_is_printed():
    model = mlp()
    before, state = copy.deepcopy(model), torch.get_rng_state()
    report = raced(model, 0.1, steps=20, fix=False)
    assert all(map(torch.equal, model.parameters(), before.parameters()))
    assert torch.equal(state, torch.get_rng_state())
    assert set(starts(report)) == {"own", "gain", "isometric", "gpt2", "lsuv"}
    assert (report.race.batches, report.race.held_out, report.race.optimizer) == (12, 4, "SGD")
    for start in report.race.starts:
        torch.manual_seed(1)
        exec(start.code, {"model": (twin := copy.deepcopy(model))})
        batches = (BATCHES[:12] * 2)[: len(start.losses)]
        losses = trained(twin, torch.optim.SGD(twin.parameters(), 0.1), batches)
        assert start.losses == pytest.approx(losses, rel=1e-4)
        if start.seeds == 1 and start.outcome != "dropped":
            held_out = [fn.cross_entropy(twin(x), y).item() for x, y in BATCHES[12:16]]
            assert start.loss == pytest.approx(np.mean(held_out), rel=1e-4)
    assert any(start.seeds == 1 and start.outcome != "dropped" for start in report.race.starts)


def test_a_start_that_hardly_learns_is_an_error_and_the_winner_mends_it():
    model = mlp(depth=6)
    assert initx.check(model, fix=False, **STEP).ok
    report = raced(model, 0.05)
    assert severities(report)["slow_start"] == "error" and not report.ok
    assert report.fix.code == report.race.starts[0].code
    exec(report.fix.code, {"model": (mended := copy.deepcopy(model))})
    assert accuracy(model) < 0.6 and accuracy(mended) > 0.9


def test_starts_that_are_alike_show_no_clear_difference_after_more_seeds():
    report = raced(mlp(init=models.he), 0.1, init=["he_normal", "zeros"])
    own, he, zeros = map(starts(report).get, ("own", "he_normal", "zeros"))
    assert "no clear difference" in report.race.verdict and report.ok and not report.fix
    assert (own.seeds, he.seeds, zeros.seeds) == (3, 3, 1) and own.spread > 0
    assert (zeros.outcome, len(zeros.losses), len(own.losses)) == ("dropped", 12, 30)


def test_no_start_loses_for_want_of_a_rate():
    """Before a norm, weights ten times as large need ten times the rate, and are no worse."""
    model = models.mlp([8, 32, 32, 3], models.normal(1), norm=nn.LayerNorm)[0]
    model[-1].reset_parameters()
    report = raced(model, init="gain")
    assert starts(report)["own"].lr == 0.01 and "slow_start" not in severities(report)


def test_where_no_start_learns_it_says_so_and_blames_none():
    report = raced(mlp(), 1e-7, steps=5)
    assert "No start learns" in report.race.verdict and "slow_start" not in severities(report)


def test_a_drift_that_does_no_harm_is_no_error():
    """Adam makes up for a gradient that is small throughout."""
    model = mlp(depth=8, init=models.normal(0.1))
    assert severities(initx.check(model, fix=False, **STEP))["vanishing"] == "error"
    report = raced(model, steps=100, init="gain", fix=False)
    assert severities(report)["vanishing"] == "warning" and "did no harm" in str(report)
    assert not raced(model, steps=100, init="zeros", fix=False).ok  # which is no yardstick


def test_frozen_kept_and_loaded_parameters_stay_as_they_are(tmp_path):
    torch.save(nn.Linear(32, 32).state_dict(), tmp_path / "layer.pt")

    def build():
        model = mlp(depth=4)
        model[0].requires_grad_(False)
        model[2].load_state_dict(torch.load(tmp_path / "layer.pt"))
        return model

    report = raced(build, steps=5, init=["gain", "lsuv", "he", everything], keep="4", fix=False)
    for start in report.race.starts:
        before = copy.deepcopy(model := build())
        exec(start.code, {"model": model})
        same = [
            torch.equal(a.weight, b.weight) for a, b in zip(model[::2], before[::2], strict=True)
        ]
        assert same[:4] == [True, True, True, start.name == "own"]


def everything(model):
    for parameter in model.parameters():
        parameter.normal_(0, 0.25)


def test_a_function_in_a_file_is_a_start(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(EXAMPLE.read_text())
    Path("mine.py").write_text(
        "import torch\ndef init(model):\n"
        "    for layer in model[::2]: torch.nn.init.kaiming_normal_(layer.weight)"
    )
    done = cli(
        "check", "model.py:build", "--init", "mine.py:init", "--steps", 30, "--format", "json"
    )
    race = done.json["race"]
    assert done.status == 1 and [x["name"] for x in race["starts"]] == ["mine.py:init", "own"]
    assert "from mine import init" in done.json["fix"]["code"]
    assert race["steps"] == len(race["starts"][0]["losses"]) == 30
    Path("saved.json").write_text(done.out)
    assert initx.load("saved.json").to_dict() == json.loads(done.out)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"data": None, "loss": None, "inputs": X[0]}, "needs real data"),
        ({"data": None, "inputs": BATCHES[0]}, "needs real data"),
        ({"data": list(X), "loss": None}, "needs a loss"),
        ({"data": BATCHES[:3]}, "4 or more batches"),
        ({"steps": 2}, "the steps of a race"),
        ({"init": "isometrik"}, "isometric"),
        ({"init": "nowhere.py:init"}, "no file"),
        ({"init": lambda model: None}, "define it with def"),
        ({"init": ["he"] * 33}, "limit of 32"),
    ],
)
def test_a_race_that_cannot_be_run_is_refused_with_its_cause(options, said):
    with pytest.raises(initx.InputError, match=re.escape(said)):
        raced(mlp(), **options)


def test_the_line_that_slipped_is_raced_too_and_a_chart_marks_a_loss_above_it(cli):
    flags = "--init", "isometric", "--steps", 60, "--plot"
    printed = cli("check", f"{EXAMPLE}:build", *flags).out
    assert "+ nn.init.normal_(layer.weight, std=0.18)" in printed and "▲own" in printed


@pytest.mark.parametrize("means", [[100.0, 100, 100], [50.0, -40, -10]])
def test_a_head_that_starts_at_the_targets_mean_keeps_that_in_every_start(means):
    (model := mlp(depth=10))[-1].bias.data = torch.tensor(means)
    data = [(x, x[:, :3] + torch.tensor(means)) for x, _ in BATCHES]
    for start in raced(model, 0.01, steps=5, data=data, loss=fn.mse_loss, fix=False).race.starts:
        exec(start.code, {"model": model})
        assert model[-1].bias.tolist() == means


@pytest.mark.parametrize("options", [{"init": "zeros"}, {"init": "gain", "ignore": "slow_start"}])
def test_an_error_gets_its_fix_whatever_is_raced_or_ignored(options):
    report = raced(model := mlp(depth=10), 0.02, **options)
    exec(report.fix.code, {"model": model})
    assert not report.ok and accuracy(model) > 0.9


@pytest.mark.parametrize(
    ("batches", "steps", "held_out"), [(16, 100, 4), (160, 160, 20), (None, 400, 50)]
)
def test_a_race_goes_on_while_there_is_fresh_data_up_to_a_limit(batches, steps, held_out):
    data = itertools.islice(itertools.cycle(BATCHES), batches)
    race = raced(mlp(0), 0.1, steps=None, data=data, init="own").race
    assert (race.steps, race.held_out) == (steps, held_out)


def narrow_head(model):
    model[-1].bfloat16()


def nothing(model):
    pass


def test_a_function_that_breaks_the_model_or_changes_nothing_gets_a_note():
    notes = " ".join(raced(mlp(), 0.1, steps=5, init=[narrow_head, nothing], fix=False).notes)
    assert "From 'narrow_head', your code failed" in notes and "changed nothing" in notes


def test_a_start_that_diverges_comes_last():
    report = raced(mlp(), 0.1, steps=5, init="normal:std=1e18", fix=False)
    assert [(x.outcome, x.loss is None) for x in report.race.starts] == [
        ("best", False),
        ("diverged", True),
    ]
