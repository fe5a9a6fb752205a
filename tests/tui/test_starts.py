"""Other starts for a user's own model: `a` and `R`."""

import threading
from contextlib import ExitStack

import pytest

from initx.engine.check.check import bench_of

torch = pytest.importorskip("torch")
import torch_models as models  # noqa: E402


@pytest.fixture
def opened(explore):
    with ExitStack() as resources:

        def start(real=True, size=(120, 40)):
            torch.manual_seed(0)
            model, x = models.mlp([8, *[32] * 6, 3])
            labels = torch.randint(3, (16, 32))
            data = list(zip(x[labels] + torch.randn(16, 32, 8) / 2, labels, strict=True))
            step = {"data": data, "loss": torch.nn.functional.cross_entropy}
            step["optimizer"] = torch.optim.SGD(model.parameters(), 0.05)
            bench = bench_of(resources, model, **step if real else {"inputs": x}, fix=real)
            return explore(report=bench.checked(lambda share, race: None), live=bench, size=size)

        yield start


def test_a_scheme_is_drawn_over_the_models_own_and_then_raced(opened):
    screen = opened(size=(80, 24))
    before = screen.text
    screen.press("a").type("normal:std=3").press("enter")
    assert "normal:std=3" in screen.words and screen.text != before
    stds = screen.session.rivals.trace_of("normal:std=3").result["activation_std"]
    assert stds[-1] > 1e5
    screen.press("R")
    assert "diverged" in screen.row("normal:std") and "clearly beats" in screen.words
    screen.press("y")
    assert screen.copied == [screen.session.comparison.report.race.starts[0].code]
    assert "slow_start" in screen.press("esc").words
    assert "normal:std=3" not in screen.press("x").words


def test_escape_stops_a_race_and_keeps_the_result_as_it_was(opened):
    screen, began, left = opened(), threading.Event(), threading.Event()
    report, bench = screen.session.comparison.report, screen.session.rivals.live
    raced = bench.raced
    bench.raced = lambda *given: began.set() or (left.wait(60) and raced(*given))
    job = screen.press("R").session.rivals.race
    began.wait(60)
    screen.press("esc")
    left.set()
    job.thread.join(60)
    assert job.result is None and screen.session.comparison.report is report


def test_what_cannot_be_done_is_said_and_ends_nothing(opened, explore):
    screen = opened(real=False)
    assert "needs real data" in screen.press("R").words
    assert "scheme '[b]zzz'" in screen.press("esc a").type("[b]zzz").press("enter").words
    saved = explore(report=screen.session.comparison.report.to_dict())
    assert "holds no model" in saved.press("R").words and "holds no model" in saved.press("a").words
