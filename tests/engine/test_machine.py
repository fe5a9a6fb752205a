import math
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import initx
from initx.engine import machine

CONTAINERS = {
    "version 2": ("0::/", {"cpu.max": "150000 100000", "memory.max": "512"}, (1.5, 512)),
    "no limit": ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (math.inf, math.inf)),
    "a job whose parent is tighter": (
        "0::/job/step",
        {"job/memory.max": "100", "job/step/memory.max": "900", "job/step/cpu.max": "4 1"},
        (4, 100),
    ),
    "version 1, under the host's path": (
        "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
        {
            "memory/memory.limit_in_bytes": "256",
            "cpu,cpuacct/cpu.cfs_quota_us": "50000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
        (0.5, 256),
    ),
    "version 1 without a quota": (
        "1:cpu:/",
        {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
        (math.inf, math.inf),
    ),
}


@pytest.mark.parametrize(("groups", "files", "limits"), CONTAINERS.values(), ids=CONTAINERS)
def test_a_control_group_s_limits_are_read(tmp_path, groups, files, limits):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.container_limits(tmp_path) == limits


def test_a_system_without_control_groups_has_no_limits(tmp_path):
    assert machine.container_limits(tmp_path) == (math.inf, math.inf)


def test_a_small_container_runs_the_default_and_refuses_what_would_get_it_killed(monkeypatch):
    monkeypatch.setattr(machine, "container_limits", lambda: (0.5, 200e6))
    assert machine.cores() == 1
    assert initx.propagate("he").ok
    with pytest.raises(initx.InputError, match="limit of 160 MB"):
        initx.propagate("he", width=4096)


def test_windows_knows_its_memory(monkeypatch):
    psutil = pytest.importorskip("psutil")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**9))
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setitem(sys.modules, "resource", None)
        assert machine.available_memory() == 0.8e9


@pytest.mark.parametrize(("own", "spins"), [({}, "1000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)])
def test_a_users_model_gets_brief_spins_unless_they_chose_otherwise(tmp_path, own, spins):
    (tmp_path / "net.py").write_text("import os; raise ValueError(os.getenv('GOMP_SPINCOUNT'))")
    command = [sys.executable, "-m", "initx", "check", "net.py:build"]
    clean = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    done = subprocess.run(command, cwd=tmp_path, env=clean | own, capture_output=True, text=True)
    assert f"ValueError: {spins}" in done.stderr
