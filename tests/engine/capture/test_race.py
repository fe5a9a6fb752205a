"""The race of starts on a script."""

from contextlib import ExitStack

import pytest

from initx.engine.capture.run import Script
from initx.engine.errors import CancelledError, InputError

SLOW = """
    def he(model):
        for layer in model[::2]:
            nn.init.kaiming_normal_(layer.weight)

    model = nn.Sequential(*mlp(8), nn.ReLU(), *mlp(8), nn.ReLU(), *mlp())
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    open("runs", "a").write("x")
    train(model, optimizer)
"""


def test_the_own_start_repeats_the_scripts_losses_and_one_of_its_functions_wins(
    follow, script, tmp_path, monkeypatch
):
    monkeypatch.chdir(script(SLOW).parent)
    result = follow(SLOW, steps=40, init=["train.py:he"], fix=True)
    winner, own = result.race.starts
    seen = result.race.batches
    assert own.losses[:seen] == pytest.approx(result.history.loss[:seen], rel=1e-5) and seen == 30
    assert not result.ok and "from __main__ import he" in winner.code == result.fix.code
    assert (tmp_path / "runs").read_text() == "x"


def test_a_finding_of_a_later_step_can_be_ignored(follow):
    body = "model = mlp(); train(model, torch.optim.SGD(model.parameters(), 50))"
    codes = {x.code for x in follow(body).runs[0].findings}
    result = follow(body, ignore=sorted(codes))
    assert "large_update" in codes and result.ok
    assert {(x.code, x.severity) for x in result.runs[0].findings} == {(x, "note") for x in codes}


def test_rivals_with_a_loss_each_cannot_be_raced(follow):
    body = """
        made, critic = mlp(8), mlp(1)
        optimizers = [torch.optim.Adam(net.parameters()) for net in (made, critic)]
        while True:
            real, fake = batch()[0], made(torch.randn(32, 8))
            optimizers[1].zero_grad()
            (critic(fake.detach()) - critic(real)).mean().backward()
            optimizers[1].step()
            optimizers[0].zero_grad()
            (-critic(fake).mean()).backward()
            optimizers[0].step()
    """
    assert "ranks starts by one loss" in follow(body, race=True)


def test_a_script_that_stays_goes_on_answering_after_a_refusal_and_a_stop(script, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(script(SLOW).parent)

    def stop(share, race):
        raise CancelledError

    with ExitStack() as resources:
        live = Script(resources, ["train.py"], stays=True, fix=False)
        assert live.checked(lambda share, race: None).race is None
        with pytest.raises(InputError, match="nonsense"):
            live.figures("nonsense")
        with pytest.raises(CancelledError):
            live.raced([], stop)
        assert not live.figures("zeros")["activation_std"][1:].any()
