import gc
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from initx.cli.main import run

os.environ["KERAS_BACKEND"] = "jax"
# What JAX compiles here runs once, so optimizing it would take most of the time.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
# The tests run side by side, and a library's own threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
threadpool_limits(1)  # numpy has read the environment already

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    """A full collection would go through every object of four frameworks, for half a second."""
    gc.freeze()


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("INITX_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"no skip is allowed: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=_refuse)


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Finished(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def assert_reference():
    """Asserts that values are those of a row of theory.json, within that row's tolerance."""
    rows = json.loads((Path(__file__).parent / "reference" / "theory.json").read_text())

    def check(id, measured):
        (row,) = (row for row in rows if row["id"] == id)
        ((kind, tolerance),) = row["tolerance"].items()
        measured, expected = np.asarray(measured), np.asarray(row["value"])
        assert measured.shape == expected.shape
        errors = {
            "abs": lambda: np.abs(measured - expected),
            "rel": lambda: np.abs(measured / expected - 1),
            "factor": lambda: np.maximum(measured / expected, expected / measured),
        }
        assert (errors[kind]() <= tolerance).all(), (measured, expected)

    return check
