import csv

import numpy as np
import pytest

import initx

RACE = ["train", "--init", "he", "--init", "naive-large:gain=1e6", "--depth", 6, "--width", 24]
RACE += ["--steps", 40, "--classes", 2, "--lr", 0.01]


def test_the_table_and_the_curves_tell_each_schemes_outcome(cli):
    finished = cli(*RACE, "--plot", "--ascii", "--check")
    assert (finished.status, finished.err, finished.out.isascii()) == (1, "", True)
    rows = [line.split() for line in finished.out.splitlines()]
    assert ["he", "stable", "trains"] in [row[:3] for row in rows]
    assert ["naive-large:gain=1e6", "exploding", "fails", "diverged", "diverged", "-"] in rows
    assert finished.out.count("^B diverged") == finished.out.count("Loss by step") == 2


def test_the_document_is_that_of_propagate_with_the_training_and_loads_again(cli, tmp_path):
    finished = cli(*RACE, "--format", "json")
    document = finished.json
    assert (finished.status, document["command"], document["chance"]) == (0, "train", 0.5)
    assert document["baseline_accuracy"] > 0.95
    (tmp_path / "race.json").write_text(finished.out)
    loaded = initx.load(tmp_path / "race.json")
    assert (loaded.to_dict(), loaded.ok) == (document, False)

    trainings = [run.pop("training") for run in document["runs"]]
    assert [training.to_dict() for training in loaded.trainings] == trainings
    same = ["propagate", *RACE[1:9], "--batch", 64, "--dtype", "float32", "--format", "json"]
    assert document["runs"] == cli(*same).json["runs"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "adam 0.0001, adam 0.001, adam 0.003, sgd 0.001, sgd 0.01"),
        ("--optimizer SGD", "sgd 0.001, sgd 0.01"),
        ("--lr 0.1 --lr 1e-1", "adam 0.1, sgd 0.1"),
    ],
)
def test_the_flags_narrow_or_replace_the_attempts(cli, flags, expected):
    out = cli(*RACE[:3], "--depth", 1, "--steps", 1, *flags.split(), "--format", "csv").out
    rows = csv.DictReader(out.splitlines())
    assert ", ".join(f"{row['optimizer']} {row['lr']}" for row in rows) == expected


def test_it_races_on_the_users_pictures_and_names(cli, tmp_path):
    rng = np.random.default_rng(0)
    channel = rng.integers(2, size=60)
    np.save(tmp_path / "x.npy", rng.random((60, 3, 5, 5)) + np.eye(3)[channel, :, None, None])
    (tmp_path / "y.txt").write_text("\n".join(np.array(["red", "green"])[channel]))
    files = ["--input", tmp_path / "x.npy", "--labels", tmp_path / "y.txt"]
    network = ["--kernel", "8x3x3x3", "--layout", "torch", "--depth", 2, "--init", "mirrored"]
    flags = ["--steps", 30, "--optimizer", "adam", "--lr", 0.03, "--format", "json"]
    assert cli("train", *files, *network, *flags).json["runs"][0]["training"]["accuracy"] == 1
