import subprocess
import sys

import pytest

PROGRAM = """
import os
from initx.cli import head_start
from initx.engine.experiment import Experiment
from initx.engine.propagate import propagate

head_start._LIFE_SECONDS = head_start._PATIENCE_SECONDS = 60
quick = Experiment.parse(depth=3)
with head_start.head_start(quick) as runs:
    pass
assert [run.to_dict() for run in runs] == propagate(quick).to_dict()["runs"]
assert runs[0].histograms["weight", 3].total == 64 * 64

head_start._PATIENCE_SECONDS = 0
with head_start.head_start(Experiment.parse(trials=10_000)) as runs:
    pass
assert runs == []
try:
    os.wait()
except ChildProcessError:
    print("no child")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gets a head start")
def test_a_quick_experiment_comes_back_whole_and_a_slow_one_leaves_no_process():
    """In a process of its own, since other tests leave threads in this one."""
    finished = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (finished.stdout, finished.stderr) == ("no child\n", "")
