import json
from pathlib import Path

import numpy as np
import pytest

import initx
from initx.engine.network.precision import FORMATS

ROWS = json.loads((Path(__file__).parents[2] / "reference" / "precision.json").read_text())


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['std']}-{row['dtype']}")
def test_a_format_runs_out_at_the_layer_where_pytorch_does(row):
    code = "overflow" if row["overflow_layer"] else "underflow"
    layer = row[f"{code}_layer"]
    options = {"seed": row["seed"], "dtype": row["dtype"], "depth": layer + 5}
    (run,) = initx.propagate(f"normal:std={row['std']}", **options).runs
    (found,) = (finding.layer for finding in run.findings if finding.code == code)
    # Whether one last value survives a layer depends on how the BLAS rounds subnormal sums.
    assert abs(found - layer) <= ((row["dtype"], code) != ("float64", "overflow"))


@pytest.mark.parametrize("name", FORMATS)
def test_rounding_and_limits_are_pytorchs(name):
    torch = pytest.importorskip("torch")
    rng, dtype, format = np.random.default_rng(0), getattr(torch, name), FORMATS[name]
    with np.errstate(all="ignore"):
        values = (rng.standard_normal(50_000) * 10 ** rng.uniform(-46, 39, 50_000)).astype("f4")
        values = np.append(values, np.float32([1 + 2**-8, 1 + 3 * 2**-8, np.inf, np.nan]))
        ours = format.store(values)
    np.testing.assert_array_equal(ours, torch.from_numpy(values).to(dtype).double())
    info = torch.finfo(dtype)
    assert (format.largest, format.smallest_normal) == (info.max, info.tiny)
    assert format.smallest == info.tiny * info.eps


def test_bfloat16_accumulates_in_float32():
    """In bfloat16 itself, 16,384 ones sum to 256."""
    options = {"kernel": "16384x2", "depth": 1, "dtype": "bfloat16", "input": np.ones((2, 16384))}
    assert initx.propagate("ones", **options).runs[0].at("activation_mean", 1) == 16384


def test_the_backward_pass_has_limits_of_its_own():
    options = {"activation": "tanh", "dtype": "float16", "loss": "random", "depth": 30}
    (run,) = initx.propagate("normal:std=1.5", **options).runs
    assert "gradient_overflow" in [finding.code for finding in run.findings]
    assert run.at("activation_std", 30) == pytest.approx(0.96, abs=0.02)

    options |= {"activation": "sigmoid"}
    (run,) = initx.propagate("glorot_uniform", **options).runs
    (layer,) = (finding.layer for finding in run.findings if finding.code == "gradient_underflow")
    assert run.at("gradient_rms", layer) == 0 < run.at("gradient_rms", layer + 1)
