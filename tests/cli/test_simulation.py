import csv
import io

import numpy as np
import pytest

import initx


def test_the_default_table_fits_a_screen_with_the_summary_and_the_findings(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    finished = cli("propagate")
    lines = finished.out.splitlines()
    assert (finished.status, finished.err) == (0, "")
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "naive-small vanishing 0.0463 → 2.67e-63 0.00390 → 1.40e-65" in [
        " ".join(line.split()) for line in lines
    ]
    assert "double_penalty" in finished.out
    assert len(cli("propagate", "--all-layers").out.splitlines()) > len(lines) + 3 * 51


@pytest.mark.parametrize("command", ["propagate", "histogram", "tune"])
def test_json_is_what_the_python_api_returns(cli, command):
    finished = cli(command, "--init", "he", "--depth", 3, "--width", 8, "--format", "json")
    assert finished.json == getattr(initx, command)(["he"], depth=3, width=8).to_dict()


def test_json_has_the_documented_keys_and_null_for_what_is_not_finite(cli):
    flags = "--init", "naive-large:gain=1e100", "--depth", 4, "--trials", 2, "--format", "json"
    document = cli("propagate", *flags).json
    (run,) = document["runs"]
    assert document["schema"] == 1
    assert run["resolved"].startswith("keras.random_normal:stddev=1.5")
    assert set(run) >= {"scheme", "seed", "verdict", "ok", "findings", "failing_fraction"}
    assert set(run["findings"][0]) == {
        "code",
        "severity",
        "layer",
        "message",
        "effect",
        "cause",
        "remarks",
        "drift",
    }
    assert set(run["layers"][0]) >= {"predicted_gradient_std", "activation_std_p05"}
    assert run["layers"][4]["activation_std"] is run["layers"][0]["weight_std"] is None


def test_no_init_means_the_three_presets_with_their_offsets(cli):
    schemes = ["naive-small", "naive-large:seed_offset=1", "he:seed_offset=2"]
    spelt = [word for scheme in schemes for word in ("--init", scheme)]
    assert cli("propagate", *spelt).out == cli("propagate").out


def test_csv_is_the_layers_with_a_scheme_column_at_full_precision(cli):
    options = ["propagate", "--init", "normal:mean=0,std=0.2", "--depth", 2, "--format"]
    rows = list(csv.DictReader(io.StringIO(cli(*options, "csv").out)))
    assert {row.pop("scheme") for row in rows} == {"normal:mean=0,std=0.2"}
    numbers = [{key: float(text) if text else None for key, text in row.items()} for row in rows]
    assert numbers == cli(*options, "json").json["runs"][0]["layers"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("--check", 1), ("--init he --check", 0), ("--init naive-small", 0)],
)
def test_check_exits_1_only_when_a_run_has_an_error(cli, arguments, status):
    assert cli("propagate", *arguments.split()).status == status


def test_plot_prints_labelled_charts(cli):
    out = cli("propagate", "--plot").out
    assert all(
        text in out for text in ("Activation std", "Gradient std", "1e+40┤", "B naive-large")
    )
    assert cli("propagate", "--plot", "--ascii").out.isascii()


def test_trials_show_the_band_and_the_share_that_fails(cli):
    out = cli("propagate", "--init", "naive-small", "--trials", 3).out
    assert all(text in out for text in ("5% of seeds", "95% of seeds", "100% fail"))


def test_a_histogram_shows_each_scheme_on_its_own_axis(cli):
    out = cli("histogram", "--layer", 30, "--of", "gradient").out
    assert "gradient at layer 30" in out
    assert out.count(", std ") == 3
    rows = list(csv.DictReader(io.StringIO(cli("histogram", "--bins", 5, "--format", "csv").out)))
    assert sum(int(row["count"]) for row in rows[:5]) + int(rows[0]["zeros"]) == 256 * 64


def test_tune_prints_before_after_the_arguments_and_the_code(cli):
    out = cli("tune", "--init", "glorot_uniform", "--depth", 20).out
    parts = ["Before", "vanishing", "After", "--init he_normal", "# keras", "# torch"]
    assert [out.index(part) for part in parts] == sorted(out.index(part) for part in parts)


@pytest.mark.parametrize("options", ["--depth 1", "--width 1", "--batch 1", "--init normal:std=0"])
def test_the_smallest_networks_work_in_every_form(cli, options):
    for form in ("--all-layers --plot", "--format csv", "--format json"):
        assert cli("propagate", "--depth", 3, *options.split(), *form.split()).status == 0


def test_a_files_name_is_never_obeyed_by_the_terminal(cli, tmp_path):
    np.save(path := tmp_path / "[b]\x1b[2J.npy", np.eye(3))
    for form in ("table", "csv", "json"):
        finished = cli("propagate", "--input", path, "--depth", 1, "--format", form)
        assert finished.status == 0
        assert "\x1b" not in finished.out + finished.err
