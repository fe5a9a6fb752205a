import math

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
