import json
import random
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from textual import events

import initx
from initx.engine.experiments.options import OPTIONS
from initx.engine.results.histogram import TENSORS
from initx.tui import keys
from initx.tui.state import simulations
from initx.tui.wording import FORM

SMALL = 80, 24


def test_the_catalogue_previews_a_scheme_until_it_loses_the_focus(explore):
    screen = explore(depth=30).press("1 down down down")
    assert screen.row("◆ glorot_uniform", "vanishing")
    assert "Glorot and Bengio 2010" in screen.words
    assert screen.row("limit", "0.2165")
    assert screen.row("scheme", "◆ glorot_uniform")
    assert "▸" not in screen.text

    assert screen.press("n 5 enter esc").row("depth 5 ")
    assert [series.run.depth for series in screen.session.series()] == [5] * 4

    text = screen.press("esc down").text
    assert ("◆" in text, text.count("▸")) == (False, 1)
    assert screen.row("▸ B naive-large") and screen.row("scheme    B naive-large")


def test_the_catalogue_filters_switches_framework_and_adds_with_arguments(explore):
    screen = explore(size=SMALL, depth=5).press("1 F")
    assert screen.row("[torch]")
    assert "nothing matches" in screen.type("/qx").text
    assert (screen.app.is_running, screen.session.count) == (True, 3)
    assert "xavier" not in screen.press("esc").type("/sparse").press("enter").text
    screen.type("e,std=0.5").press("enter")
    assert screen.row("D torch.sparse:sparsity=")
    assert screen.session.selected_scheme.arguments["std"] == 0.5


def test_a_digit_begins_a_shape_which_is_worked_out_as_it_is_typed(explore):
    screen = explore(["he_uniform", "he"], depth=3).type("25x5x3x6")
    assert screen.session.count == 2
    assert screen.row("fan_in", "25·3 = 75")
    assert screen.row("fan_out", "25·6 = 150")
    assert screen.row("limit", "0.2828")
    assert screen.row("initx", "64×64")
    assert screen.press("esc").row("fan_in", "1·64 = 64")
    assert screen.press("enter").type("5x5x3x6").press("enter").row("initx", "5×5×3×6 on 16×16")
    assert "That also changed the batch from 256 to 16." in screen.text
    assert screen.press("F").row("shape", "6x3x5x5")


def test_the_kernel_pane_shows_the_true_fans_of_a_pasted_or_a_common_shape(explore):
    screen = (
        explore("lecun_uniform", SMALL, depth=3).press("2").paste("\n3x3x64x1\nkind=depthwise\n")
    )
    assert screen.row("fan_in", "576")
    assert screen.row("true fans", "9 / 9")
    assert screen.press("esc down down enter").row("initx", "784×256")


def test_a_bad_value_gets_a_message_in_place_and_changes_nothing(explore):
    screen = explore("he", SMALL, depth=3)
    before = screen.session.experiment
    for opening, text, message in [
        ("2 enter", "64x", "not a shape"),
        ("2 enter", "99999x99999", "limit"),
        ("n enter", "1e9", "past the limit"),
        ("n down e ctrl+u", "rellu", "did you mean relu"),
        ("e ctrl+u", "[bold]he[/]", "'[bold]he[/]'"),
        (":", "-1", "at least 0"),
    ]:
        assert message in screen.press(opening).type(text).press("enter").words
        assert screen.app.focused.value == text
        assert screen.press("esc esc").session.experiment == before


def test_the_network_changes_without_leaving_and_the_command_reproduces_it(explore, cli):
    screen = explore(size=SMALL, depth=2).press(
        "n 7 enter down right right up up up up up up up right up left esc r + c"
    )
    (command,) = screen.copied
    assert command in screen.words
    shown = screen.session.finished_report()
    screen.close()  # it has taken over stdout
    document = cli(*shlex.split(command)[1:], "--format", "json").json
    settings = [document["experiment"][key] for key in ("depth", "activation", "batch", "loss")]
    assert settings == [7, "tanh", 128, "random"]
    assert document["experiment"]["seed"] != 1
    assert [run["layers"] for run in document["runs"]] == [run.rows() for run in shown.runs]


def test_the_form_has_lists_takes_arguments_and_says_what_sizes_replace(explore):
    screen = explore("he", SMALL, depth=3).press("n down enter pagedown pageup")
    assert all(name in screen.text for name in ("leaky_relu", "tanh", "sigmoid"))
    # One letter, since the list forgets a search after a pause, which a busy machine can make.
    assert screen.press("t enter").row("initx", "tanh")
    screen.press("e ctrl+u").type("leaky_relu:slope=0.2").press("enter")
    assert screen.row("initx", "leaky_relu:slope=0.2")
    assert screen.click("float64 ▼").click("bfloat16").session.experiment.dtype == "bfloat16"
    screen.click("sizes").type("32,16,8").press("enter")
    assert screen.row("initx", "32 → 16 → 8")
    assert "That also changed the depth from 3 to 2." in screen.words


def test_a_long_command_is_broken_between_its_words(explore):
    screen = explore([f"he:gain=1.{n}2345678" for n in range(6)], SMALL, depth=2).press("c")
    assert screen.copied[0] in screen.words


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
    screen = explore(size=SMALL)
    assert "2.67e-63" in screen.text
    screen.press("2").type("2048x2048").press("enter esc")
    stale = screen.session.jobs
    assert "2.67e-63" in screen.until("running…")
    assert "running…" not in screen.press("u").text
    for job in stale:
        job.thread.join(60)
    assert not any(job.done or job.thread.is_alive() for job in stale)


def test_a_comparison_holds_one_to_six_schemes_and_a_pasted_one_is_added(explore):
    screen = explore(size=SMALL, depth=3).press("1 a down a down a down a")
    assert "up to 6 schemes" in screen.text
    assert "the last scheme stays" in screen.press("esc x x x x x x").text
    assert screen.session.count == 1
    assert screen.paste("orthogonal:gain=2\n").press("enter").row("▸ B orthogonal:gain=2")


def test_the_row_that_tuning_adds_is_judged_on_the_seeds_that_confirmed_it(explore):
    screen = explore("glorot_uniform", depth=20, batch=16).press("t")
    tuning = initx.tune("glorot_uniform", depth=20, batch=16)
    assert f"--init {tuning.scheme}" in screen.text
    assert screen.press("esc").row(f"B {tuning.scheme}", "stable", " of 12")
    assert screen.session.series()[1].run.rows() == tuning.runs[-1].rows()


def test_the_code_is_shown_and_copied(explore):
    screen = explore("he_normal", depth=3).press("y 2")
    code = initx.describe("he_normal", "64x64").code
    assert screen.copied == [code["keras"], code["torch"]]
    assert "trunc_normal_" in screen.text


def test_the_previewed_scheme_goes_on_to_the_kernel(explore):
    screen = explore(size=SMALL, depth=3).press("1 down down down 2").type("5x5x3x6")
    assert screen.row("◆ glorot_uniform") and screen.row("limit", "0.1633")
    assert "◆" not in screen.press("esc esc").text


def test_the_form_is_grouped_and_keeps_the_verdicts_in_view(explore):
    assert sorted(name for group in FORM.values() for name in group) == sorted(OPTIONS)
    screen = explore(size=SMALL).press("n")
    assert screen.row("Stack", "Each layer", "Data and seeds")
    assert screen.row("Network", "A vanishing", "B exploding", "C stable")
    assert (
        screen.press("1 enter").row("Network", "C stable")
        and "Dismiss" not in screen.press("down enter").text
    )


def test_a_note_that_judges_by_relu_is_left_out_under_another_activation(explore):
    for activation, told in (("relu", True), ("sigmoid", False)):
        screen = explore("lecun_normal:gain=10", depth=3, activation=activation)
        assert ("too large for a deep" in screen.pane("1 Initializer")) == told
        screen.close()


def test_saving_never_overwrites_and_a_folder_that_is_gone_gets_a_message(
    explore, monkeypatch, tmp_path
):
    monkeypatch.setattr("initx.tui.state.saved.time", SimpleNamespace(strftime=lambda _: "initx"))
    Path("initx.json").write_text("kept")
    screen = explore(depth=3)
    assert "running" not in screen.text
    assert "Saved initx-2.json" in screen.press("s").text
    assert Path("initx.json").read_text() == "kept"
    saved = json.loads(Path("initx-2.json").read_text())
    for run in initx.load("initx-2.json").runs:
        assert {tensor for tensor, _ in run.histograms} == set(TENSORS)
    assert all(run.pop("histograms") for run in saved["runs"])
    assert saved == initx.propagate(depth=3).to_dict()
    for path in tmp_path.iterdir():
        path.unlink()
    tmp_path.rmdir()
    assert "cannot save" in screen.press("s").text


def test_a_files_name_stays_text(explore):
    np.save("[red]\x1b[2J.npy", np.eye(4))
    screen = explore("he", input="[red]\x1b[2J.npy", depth=2)
    assert screen.row("initx", "[red]\\x1b[2J.npy")
    assert "\x1b" not in screen.press("n").text + screen.press("esc c").text + screen.copied[0]


def walk(screen, seed, steps):
    """Random keys, sizes, pastes and clicks, in bursts. Any exception fails the test."""
    rng = random.Random(seed)
    actions = [action for scope, own in keys.SCOPES.items() if scope != "app" for action in own]
    bound = {key for action in actions for group in action.calls for key in group.split(",")}
    pool = [
        *sorted(bound - {"q", "P"}),
        *["escape", "enter", "down"] * 6,
        *"x0.-:=[é字",
        "backspace",
    ]
    texts = ["3x3x2x2", "he:gain=1e300", "nan", "zeros", "1x1", "\x1b[1m", "x" * 2000]
    for _ in range(steps):
        if (chance := rng.random()) < 0.15:
            screen.resize(
                rng.choice([(1, 1), (20, 5), SMALL, (rng.randint(1, 170), rng.randint(1, 50))])
            )
        elif chance < 0.25:
            screen.paste(rng.choice(texts))
        elif chance < 0.4:
            x, y = map(rng.randrange, screen.app.size)
            kinds = events.MouseDown, events.MouseUp, events.MouseScrollDown
            screen.send(*(kind(None, x, y, 0, 0, 1, False, False, False) for kind in kinds))
        else:
            screen.type(rng.choices(pool, k=6))
        assert all(row.replace("\xa0", " ").isprintable() for row in screen.draw().split("\n"))
        assert not any(job.error for job in screen.session.jobs)


@pytest.mark.parametrize("subject", ["simulation", "model", "scale"])
def test_a_random_walk_never_fails(explore, subject):
    model = Path(__file__).parents[1] / "release" / "4b80b18" / "check_broken.json"
    options = {
        "simulation": lambda: {"width": 8, "depth": 6, "batch": 4},
        "model": lambda: {"report": initx.load(model)},
        "scale": lambda: {"report": initx.scale(widths=(8, 16, 32))},
    }
    walk(explore(size=SMALL, **options[subject]()), seed=0, steps=12)
