"""Every row recorded from the real frameworks, against both the stated figures and our draws."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from initx.engine.errors import InputError
from initx.engine.frameworks.description import describe, sample

REFERENCE = Path(__file__).parents[2] / "reference"


def each_row(name):
    rows = json.loads((REFERENCE / f"{name}.json").read_text())
    keys = ("framework", "name", "nonlinearity", "param", "kwargs", "shape")
    ids = ["-".join(str(row[key]) for key in keys if row.get(key)) for row in rows]
    return pytest.mark.parametrize("row", rows, ids=ids)


def as_call(name, keywords):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in keywords.items())})"


@each_row("fans")
def test_fans_are_the_frameworks_own(row):
    name = "kaiming_normal" if row["framework"] == "torch" else "he_normal"
    scheme = as_call(f"{row['framework']}.{name}", row["kwargs"])
    if "error" in row:
        with pytest.raises(InputError, match="cannot fill"):
            describe(scheme, row["shape"])
    else:
        document = describe(scheme, row["shape"]).to_dict()
        assert (document["fan_in"], document["fan_out"]) == (row["fan_in"], row["fan_out"])


@each_row("gains")
def test_gains_are_pytorchs(row):
    name, param = row["nonlinearity"], row["param"]
    calculated = f"torch.orthogonal(gain=torch.nn.init.calculate_gain({name!r}, {param}))"
    # kaiming passes its own `a`, so calculate_gain's default slope must be spelt out.
    kaiming = f"torch.kaiming_normal:nonlinearity={name},a={0.01 if param is None else param}"
    for scheme in (calculated, kaiming):
        if "error" in row:
            with pytest.raises(InputError, match=f"no gain for the nonlinearity '{name}'"):
                describe(scheme, "100x100")
        else:
            assert describe(scheme, "100x100").to_dict()["std"] == pytest.approx(row["gain"] / 10)


def scheme_of(row):
    return as_call(f"{row['framework']}.{row['name']}", row["kwargs"])


@each_row("initializers")
def test_stated_figures_match_the_frameworks_draws(row):
    if "error" in row or row["name"] == "STFT":
        with pytest.raises(InputError, match="filter bank" if row["name"] == "STFT" else "."):
            describe(scheme_of(row), row["shape"])
        return
    stated = describe(scheme_of(row), row["shape"]).to_dict()
    assert stated["std"] == pytest.approx(row["std"], rel=3e-3)
    assert stated["mean"] == pytest.approx(row["mean"], abs=5 * row["std"] / math.sqrt(row["n"]))
    for end, seen, sign in (("low", row["min"], -1), ("high", row["max"], 1)):
        if stated[end] is None:
            assert sign * (seen - row["mean"]) > 4 * row["std"]
            continue
        gap = sign * (stated[end] - seen)
        assert gap >= -1e-5 * abs(seen)  # the rows hold six digits
        # Two million draws come close to a bound, unless it is far out in a tail.
        if (
            abs(stated[end] - row["mean"]) < 3.1 * row["std"]
            or stated["distribution"] == "identity"
        ):
            assert gap <= 1e-3 * row["std"]


@each_row("initializers")
def test_our_draws_match_the_frameworks_draws(row):
    scheme, shape = scheme_of(row), row["shape"]
    if "error" in row or row["name"] == "STFT":
        with pytest.raises(InputError):
            sample(scheme, shape)
        return
    description = describe(scheme, shape)
    first = sample(scheme, shape, seed=0)
    assert list(first.shape) == shape
    # A small kernel is drawn many times, as it was for the row. An orthogonal one has its std
    # exactly, so few draws will do.
    weights, rng = description.recipe.weights, np.random.default_rng(1)
    wanted = 40_000 if "orthogonal" in weights.name else 1_000_000 if weights.random else 1
    more = [weights.draw(rng, description.kernel.keras_shape) for _ in range(wanted // first.size)]
    values = np.concatenate([array.ravel() for array in (first, *more)])

    error = math.sqrt(1 / values.size + 1 / row["n"])
    mean, std = values.mean(), values.std()
    assert std == pytest.approx(row["std"], rel=3e-3)
    assert mean == pytest.approx(row["mean"], abs=5 * row["std"] * error)
    assert np.mean(values == 0) == pytest.approx(row["zero_fraction"], abs=1e-5)
    low, high = weights.bounds
    assert low <= values.min() <= values.max() <= high
    if row["kurtosis"] is not None:
        squares = np.square((values - mean) / std)
        fourths = squares * squares
        tolerance = 5 * fourths.std() * error
        assert fourths.mean() - 3 == pytest.approx(row["kurtosis"], abs=tolerance)
