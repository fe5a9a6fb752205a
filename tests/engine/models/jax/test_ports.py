"""The same weights in PyTorch and in each library on JAX. The survey script runs all 48 pairs."""

import numpy as np
import pytest
from models import ports

import initx

for package in ("torch", "flax", "equinox", "keras"):
    pytest.importorskip(package)


@pytest.mark.parametrize(
    ("library", "name"),
    [
        ("equinox", "sound resnet"),
        ("nnx", "saturated attention"),
        ("linen", "zero layer"),
        ("keras", "sound lstm"),
    ],
)
def test_a_port_has_the_stds_the_loss_and_the_findings_of_pytorch(library, name):
    network = ports.network(name)
    reference = initx.check(*ports.in_torch(*network), fix=False)
    report = initx.check(*ports.PORTS[library](*network), fix=False)
    np.testing.assert_allclose(ports.figures(report), ports.figures(reference), rtol=1e-4)
    assert report.loss == pytest.approx(reference.loss, rel=1e-4)
    assert ports.alarms(report) == ports.alarms(reference)
    codes, expected = [code for code, _ in ports.alarms(report)], ports.NETWORKS[name]
    assert expected in codes if expected else not codes
    for ours, theirs in zip(report.recurrences, reference.recurrences, strict=True):
        assert ours["steps"] == theirs["steps"] == ports.TOKENS
        assert ours["decades_per_step"] == pytest.approx(theirs["decades_per_step"], abs=0.05)
