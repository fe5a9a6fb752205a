import json
import random
import shlex
from pathlib import Path

import numpy as np
import pytest

import initx
from initx.engine.experiments.examples import EXAMPLES
from initx.tui import keys, simulations


def test_the_catalogue_previews_a_scheme_until_it_loses_the_focus(explore):
    screen = explore(depth=30).press("1 down down down")
    assert screen.row("◆ glorot_uniform", "vanishing")
    assert "Glorot and Bengio 2010" in screen.text
    assert screen.row("limit", "0.2165")
    assert "◆" not in screen.press("esc").text


def test_the_catalogue_filters_switches_framework_and_adds_with_arguments(explore):
    screen = explore(depth=5).press("1 F")
    assert screen.row("[torch]")
    assert "xavier" not in screen.press("/").type("sparse").press("enter").text
    screen.press("e").type(",std=0.5").press("enter")
    assert screen.row("D torch.sparse:sparsity=")
    assert screen.session.scheme.arguments["std"] == 0.5


def test_single_keys_are_off_while_typing(explore):
    screen = explore(depth=5).press("1 /").type("qx")
    assert "nothing matches" in screen.text
    assert (screen.ended, screen.session.count) == (False, 3)


def test_a_shape_is_worked_out_as_it_is_typed_and_applied_by_enter(explore):
    screen = explore("he_uniform", depth=3).press("2 enter").type("5x5x3x6")
    assert screen.row("fan_in", "25·3 = 75")
    assert screen.row("fan_out", "25·6 = 150")
    assert screen.row("limit", "0.2828")
    assert screen.row("initx", "64×64")
    assert "fan_in    1·64 = 64" in screen.press("esc").text
    assert screen.press("enter").type("5x5x3x6").press("enter").row("initx", "5×5×3×6 on 16×16")


def test_the_kernel_pane_shows_the_true_fans(explore):
    screen = explore("lecun_uniform", size=(80, 24), depth=3).press("2 enter")
    screen.type("3x3x64x1 kind=depthwise")
    assert screen.row("fan_in", "576")
    assert screen.row("true fans", "9 / 9")


@pytest.mark.parametrize(
    ("opening", "text", "message"),
    [
        ("2 enter", "64x", "not a shape"),
        ("2 enter", "99999x99999", "limit"),
        ("n enter", "1e9", "past the limit"),
        ("n down enter", "rellu", "did you mean relu"),
        ("e ctrl+u", "[bold]he[/]", "'[bold]he[/]'"),
        (":", "-1", "at least 0"),
    ],
)
def test_a_bad_value_gets_a_message_in_place_and_changes_nothing(explore, opening, text, message):
    screen = explore(size=(100, 30), depth=3)
    before = screen.session.experiment
    assert message in " ".join(screen.press(opening).type(text).press("enter").text.split())
    assert screen.desk.target.field.text == text
    assert screen.session.experiment == before


def test_the_network_changes_without_leaving_and_the_command_reproduces_it(explore, cli):
    screen = explore().press("n 7 enter down right right down down left down right esc r + c")
    (command,) = screen.copied
    assert command in screen.text.replace("\n", "")
    document = cli(*shlex.split(command)[1:], "--format", "json").json
    settings = [document["experiment"][key] for key in ("depth", "activation", "batch", "loss")]
    assert settings == [7, "tanh", 128, "random"]
    assert document["experiment"]["seed"] != 1
    shown = screen.session.finished_report()
    assert [run["layers"] for run in document["runs"]] == [run.rows() for run in shown.runs]


def test_a_nudge_recomputes_only_that_scheme_and_undo_recomputes_none(explore, monkeypatch):
    screen, simulated, propagate = explore(depth=5), [], simulations.propagate
    assert "running" not in screen.text

    def recording(experiment, *rest):
        simulated.extend(map(str, experiment.schemes))
        return propagate(experiment, *rest)

    monkeypatch.setattr(simulations, "propagate", recording)
    assert screen.press("+").row("A naive-small:gain=1.044")
    assert screen.press("u").row("A naive-small ")
    assert simulated == ["naive-small:gain=1.044"]


def test_stale_work_is_cancelled_and_the_last_chart_stays_up(explore):
    screen = explore()
    assert "2.67e-63" in screen.text
    screen.press("n down down").type("2048").press("enter esc")
    stale = screen.session.jobs
    assert "2.67e-63" in screen.until("running…")
    assert "running…" not in screen.press("u").text
    for job in stale:
        job.thread.join(60)
    assert not any(job.done or job.thread.is_alive() for job in stale)


def test_a_comparison_holds_one_to_six_schemes(explore):
    screen = explore(depth=3).press("1 a down a down a down a")
    assert "up to 6 schemes" in screen.text
    assert "the last scheme stays" in screen.press("esc x x x x x x").text
    assert screen.session.count == 1


def test_tuning_adds_its_result_to_the_comparison(explore):
    screen = explore("glorot_uniform", depth=20).press("t")
    assert "--init he_normal" in screen.text
    assert screen.press("esc").row("B he_normal")


def test_the_code_is_shown_and_copied(explore):
    screen = explore("he_normal", depth=3).press("y 2")
    assert screen.copied == [
        initx.describe("he_normal", "64x64").code[k] for k in ("keras", "torch")
    ]
    assert "trunc_normal_" in screen.text


def test_the_menu_opens_each_example(explore):
    screen = explore(depth=2)
    for index, example in enumerate(EXAMPLES.values()):
        screen.press("m" + " down" * index + " enter")
        assert example.text[:60] in screen.draw()
        assert screen.session.count == len(example.init)


def test_saving_never_overwrites(explore, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda format: "initx")
    Path("initx.json").write_text("kept")
    screen = explore(depth=3)
    assert "running" not in screen.text
    assert "Saved initx-2.json" in screen.press("s").text
    assert Path("initx.json").read_text() == "kept"
    saved = json.loads(Path("initx-2.json").read_text())
    assert all(run.pop("histograms") for run in saved["runs"])
    assert saved == initx.propagate(depth=3).to_dict()


def test_a_folder_that_cannot_be_written_gets_a_message(explore, tmp_path):
    screen = explore(depth=3)
    assert "running" not in screen.text
    tmp_path.rmdir()
    assert "cannot save" in screen.press("s").text


def test_a_files_name_stays_text(explore):
    np.save("[red]\x1b[2J.npy", np.eye(4))
    screen = explore("he", input="[red]\x1b[2J.npy", depth=2)
    assert screen.row("initx", "[red]\\x1b[2J.npy")
    assert "\x1b" not in screen.press("c").text + screen.copied[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_random_walk_of_keys_and_sizes_never_fails(explore, seed):
    rng = random.Random(seed)
    bound = sorted({key for action in keys.ACTIONS for key in action.keys})
    pool = [
        *bound,
        *["escape", "enter", "down", "right"] * 6,
        *"x0.-:=,[é字",
        "backspace",
        "ctrl+u",
    ]
    texts = ["3x3x2x2", "he:gain=1e300", "nan", "zeros", "1x1", "\x1b[1m", "x" * 2000]
    screen = explore(width=8, depth=6, batch=4, ascii=seed == 0)
    for _ in range(1000):
        if (chance := rng.random()) < 0.03:
            screen.size = rng.choice([(1, 1), (20, 5), (80, 24), (200, 60)])
        elif chance < 0.06:
            screen.size = rng.randint(1, 170), rng.randint(1, 50)
        elif chance < 0.09:
            screen.desk.paste(rng.choice(texts))
        elif chance < 0.12:
            screen.desk.click(*map(rng.randrange, screen.size))
        else:
            screen.desk.press(rng.choice(pool))
        screen.desk.tick()
        screen.wait(0.002)
        assert all(row.isprintable() for row in screen.draw().split("\n"))
        assert not any(job.error for job in screen.session.jobs)
